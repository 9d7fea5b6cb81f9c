"""Choosing between the fused kernels and the reference."""

import torch
from torch import Tensor, nn


class Fusable(nn.Module):
    """A module that is written in plain torch, and that has fused kernels for some inputs."""

    backend = "reference"  # the one that was asked for
    kernel_on_cpu = True  # whether there is a kernel that is faster than plain torch
    kernel_on_cuda = False
    fewest_kernel_rows = 0

    def runs_fused(self, x: Tensor) -> bool:
        """Say whether these rows go through a kernel. Every operation picks its back end here."""
        has_kernel = self.kernel_on_cuda if x.is_cuda else self.kernel_on_cpu
        suits_kernel = x.dtype == torch.float32 and x.shape[0] >= self.fewest_kernel_rows
        return self.backend == "fused" and has_kernel and suits_kernel


def fusable_parts(model: nn.Module) -> list[Fusable]:
    """Return the parts of a model that were asked to use the kernels."""
    return [module for module in model.modules() if isinstance(module, Fusable) and module.backend == "fused"]


def backend_in_use(model: nn.Module, x: Tensor) -> str:
    """Return "fused" if any part of the model takes such rows through a kernel, and otherwise "reference"."""
    return "fused" if any(part.runs_fused(x) for part in fusable_parts(model)) else "reference"
