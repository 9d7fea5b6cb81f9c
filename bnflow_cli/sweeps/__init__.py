"""Recipes, and the workers that run them."""
