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
from bnflow_cli.models.stack import INITIAL_SHARPNESS, OUTPUT_GAIN, POWER_NOISE


class Block(NamedTuple):
    matrices: Sequence[Tensor]
    biases: Sequence[Tensor]
    sharpness: Tensor | None


class BoundedLayer(MaskedLayer):
    """Its matrices' spectral norms over the first `bounded` inputs are at most `limit`."""

    vectors: Tensor

    def __init__(self, mask: Tensor, copies: int, gain: float, bounded: int, limit: float) -> None:
        super().__init__(mask, copies, gain)
        self.bounded, self.limit = bounded, limit
        self.register_buffer("vectors", torch.zeros(copies, bounded))

    def train(self, mode: bool = True) -> Self:
        if self.training and not mode:
            self.vectors.copy_(top_singular_vectors(super().matrices()[..., : self.bounded]))
        return super().train(mode)

    def matrices(self) -> Tensor:
        nudge = POWER_NOISE * torch.randn_like(self.vectors) if self.training else None
        bounded, free = super().matrices().tensor_split([self.bounded], dim=-1)
        return torch.cat([bounded * spectral_factor(bounded, self.vectors, self.limit, nudge), free], -1)


class DenseBlocks(nn.Module):
    def __init__(self, masks: Sequence[Tensor], blocks: int, activation: str, limit: float) -> None:
        super().__init__()
        self.activation, size = activation, len(masks[-1])
        self.layers = nn.ModuleList(
            BoundedLayer(mask, blocks, OUTPUT_GAIN if k == len(masks) - 1 else 1.0, mask.shape[1] if k else size, limit)
            for k, mask in enumerate(masks)
        )
        self.sharpness = nn.Parameter(torch.full((blocks,), INITIAL_SHARPNESS)) if activation in SHARPENED else None

    def forward(self) -> list[Block]:
        layers = [layer for layer in self.layers if isinstance(layer, BoundedLayer)]
        matrices = list(zip(*(layer.matrices() for layer in layers), strict=True))
        biases = zip(*(layer.bias for layer in layers), strict=True)
        sharpness = [None] * len(matrices) if self.sharpness is None else F.softplus(self.sharpness)
        return [Block(*parts) for parts in zip(matrices, biases, sharpness, strict=True)]

    def apply_block(self, block: Block, x: Tensor, context: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """x + g(x), and the slopes of each hidden layer."""
        value, slopes = with_context(x, context), []
        for matrix, bias in zip(block.matrices[:-1], block.biases, strict=False):
            value, slope = activate(self.activation, F.linear(value, matrix, bias), block.sharpness)
            slopes.append(slope)
        return x + F.linear(value, block.matrices[-1], block.biases[-1]), slopes
