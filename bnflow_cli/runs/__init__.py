"""Runs: their settings, how one is made, the store, reports and speed benchmarks."""
