"""Contractive residual blocks of any depth, in plain torch."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bnflow_cli.kernels.layout import SHARPENED
from bnflow_cli.kernels.reference import activate, spectral_factor, top_singular_vectors
from bnflow_cli.models.flow import with_context
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.randomness import Stochastic
from bnflow_cli.models.stack import INITIAL_SHARPNESS, OUTPUT_GAIN, POWER_NOISE


class DenseBlock(NamedTuple):
    """The bounded weights of one block's network g."""

    matrices: Sequence[Tensor]
    biases: Sequence[Tensor]
    activation: str
    sharpness: Tensor | None

    def __call__(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        """Return x + g(x), and the slopes of each hidden layer."""
        value = with_context(x, context)
        slopes = []
        for matrix, bias in zip(self.matrices[:-1], self.biases, strict=False):
            value, slope = activate(self.activation, F.linear(value, matrix, bias), self.sharpness)
            slopes.append(slope)
        return x + F.linear(value, self.matrices[-1], self.biases[-1]), slopes


class BoundedLayer(MaskedLayer, Stochastic):
    """A layer whose matrices' spectral norms, over the first `bounded` inputs, are at most `limit`."""

    vectors: Tensor

    def __init__(self, mask: Tensor, copies: int, gain: float, bounded: int, limit: float) -> None:
        super().__init__(mask, copies, gain)
        self.bounded = bounded
        self.limit = limit
        self.register_buffer("vectors", torch.zeros(copies, bounded))

    def train(self, mode: bool = True) -> Self:
        """Outside training the spectral norms are exact."""
        if self.training and not mode:
            self.vectors.copy_(top_singular_vectors(super().matrices()[..., : self.bounded]))
        return super().train(mode)

    def matrices(self) -> Tensor:
        """Return the dense matrices, scaled down to the limit."""
        nudge = POWER_NOISE * self.randn_like(self.vectors) if self.training else None
        bounded, free = super().matrices().tensor_split([self.bounded], dim=-1)
        return torch.cat([bounded * spectral_factor(bounded, self.vectors, self.limit, nudge), free], -1)


class DenseBlocks(nn.Module):
    """The parameters of several blocks that share their masks."""

    def __init__(self, masks: Sequence[Tensor], blocks: int, activation: str, limit: float) -> None:
        super().__init__()
        self.activation = activation
        self.layers = nn.ModuleList()
        for mask in masks:
            gain = OUTPUT_GAIN if mask is masks[-1] else 1.0
            # The weights from a context have no bearing on invertibility.
            bounded = len(masks[-1]) if mask is masks[0] else mask.shape[1]
            self.layers.append(BoundedLayer(mask, blocks, gain, bounded, limit))
        self.sharpness = nn.Parameter(torch.full((blocks,), INITIAL_SHARPNESS)) if activation in SHARPENED else None

    def forward(self) -> list[DenseBlock]:
        """Return each block, with its bound applied."""
        layers = [layer for layer in self.layers if isinstance(layer, BoundedLayer)]
        matrices = list(zip(*(layer.matrices() for layer in layers), strict=True))
        biases = zip(*(layer.bias for layer in layers), strict=True)
        sharpness = [None] * len(matrices) if self.sharpness is None else F.softplus(self.sharpness)
        return list(map(DenseBlock, matrices, biases, [self.activation] * len(matrices), sharpness))
