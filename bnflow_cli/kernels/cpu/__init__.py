"""The fused operations in numba. `launch` is the entry point."""
