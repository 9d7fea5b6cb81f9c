"""The masked residual block and its kin: a torch reference that defines each, and fused CPU and CUDA kernels."""
