"""Speed, as ratios of timings that take turns in one process."""
