"""A stack of masked residual blocks of one hidden layer, on the fused kernels or on their reference."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.wiring import Wiring

# Masked matrices are often block diagonal. Without noise, power iteration's vector dies out on all
# blocks but one, and the others grow unchecked.
POWER_NOISE = 0.01
INITIAL_SHARPNESS = 0.5
OUTPUT_GAIN = 0.1  # a block starts near the identity


def initial_weights(layout: Layout, blocks: int) -> Tensor:
    """Uniform, scaled by the number of unmasked inputs that each unit or output has."""
    t = layout.tables
    split, unit = int(t.writes[0]), layout.unit_of_weight
    bounds = np.zeros(t.length, np.float32)
    bounds[:split] = np.diff(t.reads)[unit[:split]] ** -0.5
    bounds[split : t.hidden_bias] = OUTPUT_GAIN * np.bincount(t.node[split:])[t.node[split:]] ** -0.5
    bounds[t.hidden_bias : t.output_bias] = 1
    weights = (2 * torch.rand(blocks, t.length) - 1) * torch.from_numpy(bounds)
    if t.sharpness:
        weights[:, t.sharpness] = INITIAL_SHARPNESS
    return weights


class ResidualStack(Flow):
    """x <- s (x + W2 h(W1 [x, context] + b1) + b2) for each block; s is 1 unless the layout has a scale."""

    vectors: Tensor
    nudge: Tensor

    def __init__(self, wiring: Wiring, layout: Layout, blocks: int, backend: str) -> None:
        super().__init__(wiring)
        self.layout, self.fused = layout, backend == "fused"
        self.inverses = ("newton", "banach", "exact") if layout.bound == "spectral" else ("newton", "exact")
        self.weights = nn.Parameter(initial_weights(layout, blocks))
        self.register_buffer("vectors", torch.zeros(blocks, 2, wiring.size))
        self.register_buffer("nudge", POWER_NOISE * torch.randn_like(self.vectors), persistent=False)

    def train(self, mode: bool = True) -> Self:
        """Outside training the spectral norms are exact. Each return to training draws new noise."""
        if mode:
            self.nudge.normal_(std=POWER_NOISE)
        if self.training and not mode and self.layout.bound == "spectral":
            matrices = reference.matrices(self.layout, self.weights.detach())
            self.vectors.copy_(reference.top_singular_vectors(matrices[..., : self.wiring.size]))
        return super().train(mode)

    def _operands(
        self, x: Tensor, context: Tensor | None
    ) -> tuple[Layout, Tensor, Tensor, Tensor | None, Tensor, Tensor]:
        nudge = self.nudge if self.training else None
        return (
            self.layout,
            self.weights,
            self.vectors,
            nudge,
            x,
            x.new_empty(len(x), 0) if context is None else context,
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return (fused if self.fused else reference).residual_stack(*self._operands(x, context))

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, fused.Pullback] | None:
        return fused.residual_stack_vjp(*self._operands(x, context)) if self.fused else None

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        invert = (fused if self.fused else reference).residual_stack_inverse
        return invert(self.layout, self.weights, self.vectors, y, y[:, :0] if context is None else context, iteration)
