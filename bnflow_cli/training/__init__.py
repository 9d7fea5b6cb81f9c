"""What is minimised, and the one loop that minimises it."""
