"""The masked residual block: a torch reference that defines it, and fused CPU and CUDA kernels."""
