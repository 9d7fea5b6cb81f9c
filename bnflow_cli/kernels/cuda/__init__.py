"""The fused operations in Triton. `launch` is the entry point."""
