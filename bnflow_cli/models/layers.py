"""Masked layers in plain torch, for the networks that the fused kernels do not cover."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bnflow_cli.models.masks import Inputs


class MaskedLayer(nn.Module):
    """Several copies of a matrix with one mask, and their biases. Only the unmasked weights are parameters."""

    places: Tensor

    def __init__(self, mask: Tensor, copies: int = 1, gain: float = 1.0) -> None:
        super().__init__()
        self.shape = mask.shape
        self.register_buffer("places", mask.flatten().nonzero()[:, 0], persistent=False)
        bounds = gain * mask.sum(1).clamp(min=1) ** -0.5
        self.values = nn.Parameter((2 * torch.rand(copies, len(self.places)) - 1) * bounds[mask.nonzero()[:, 0]])
        self.bias = nn.Parameter((2 * torch.rand(copies, len(mask)) - 1) * bounds)

    def matrices(self) -> Tensor:
        """Return each copy as a dense matrix."""
        dense = self.values.new_zeros(len(self.values), self.shape.numel())
        return dense.index_copy(1, self.places, self.values).view(len(self.values), *self.shape)

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the first copy's affine map."""
        return F.linear(inputs, self.matrices()[0], self.bias[0])

    def pullback(self, inputs: Tensor, by_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the flat gradient of the parameters, and that of the inputs, for a layer of one copy."""
        by_values = (by_outputs.T @ inputs).take(self.places)
        return torch.cat([by_values, by_outputs.sum(0)]), by_outputs @ self.matrices()[0]


def count_parameters(module: nn.Module) -> int:
    """Count a module's parameters."""
    return sum(parameter.numel() for parameter in module.parameters())


def count_layer_parameters(masks: Sequence[Tensor]) -> int:
    """Count the weights and biases of the layers with these masks."""
    return sum(int(mask.sum()) + len(mask) for mask in masks)


class Owners(nn.Module):
    """Picks out the weights between the units of one owner.

    Every path from input i to output i runs through units that i owns, so one tangent pass over those
    weights gives the Jacobian's whole diagonal, at any depth.
    """

    among_units: Tensor
    of_units: Tensor

    def __init__(self, hidden: Sequence[Inputs], size: int) -> None:
        super().__init__()
        owners = torch.tensor([members[0] for members in hidden])
        self.register_buffer("among_units", owners[:, None] == owners, persistent=False)
        self.register_buffer("of_units", owners[:, None] == torch.arange(size), persistent=False)

    def forward(self, matrices: Sequence[Tensor]) -> list[Tensor]:
        """Return each unit's weight from its owner for the first layer, and a thinner matrix for each other."""
        first, *middle, last = matrices
        from_owner = (first[..., : self.of_units.shape[1]] * self.of_units).sum(-1)
        return [from_owner, *(matrix * self.among_units for matrix in middle), last * self.of_units.T]
