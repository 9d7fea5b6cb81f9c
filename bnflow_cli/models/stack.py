"""A stack of masked residual blocks of one hidden layer, on the fused kernels or on their reference."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.backends import Fusable
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models import masks
from bnflow_cli.models.flow import Flow, or_empty
from bnflow_cli.models.randomness import Stochastic
from bnflow_cli.models.wiring import Wiring

# Masked matrices are often block diagonal. Without noise, power iteration's vector dies out on all
# blocks but one, and the others grow unchecked.
POWER_NOISE = 0.01
INITIAL_SHARPNESS = 0.5
OUTPUT_GAIN = 0.1  # a block starts near the identity
DIAGONAL_LIMIT = 0.97
USUAL_WIDTH = 100


def graph_units(wiring: Wiring, width: int) -> list[Unit]:
    """Return the hidden units of a block in which output i depends only on node i and its parents."""
    sets = masks.block_sets(wiring, width)
    units = []
    for reads, outputs in zip(sets, masks.supersets(sets, masks.families(wiring)), strict=True):
        owner = reads[0]
        units.append(Unit(reads, (owner, *(node for node in outputs if node != owner))))
    return units


def diagonal_layout(generations: Sequence[Sequence[int]], units: list[Unit], context: int, activation: str) -> Layout:
    """Return the layout of blocks that are bounded on their diagonal alone, and end in a scale for each node."""
    return Layout(generations, units, context, activation, "diagonal", DIAGONAL_LIMIT, scaled=True)


def initial_weights(layout: Layout, blocks: int) -> Tensor:
    """Draw uniform weights, scaled by the number of unmasked inputs that each unit or output has."""
    t = layout.tables
    incoming = slice(0, int(t.writes[0]))
    outgoing = slice(int(t.writes[0]), t.hidden_bias)
    bounds = np.zeros(t.length, np.float32)
    bounds[incoming] = np.diff(t.reads)[layout.unit_of_weight[incoming]] ** -0.5
    bounds[outgoing] = OUTPUT_GAIN * np.bincount(t.node[outgoing])[t.node[outgoing]] ** -0.5
    bounds[t.hidden_bias : t.output_bias] = 1
    weights = (2 * torch.rand(blocks, t.length) - 1) * torch.from_numpy(bounds)
    if t.sharpness:
        weights[:, t.sharpness] = INITIAL_SHARPNESS
    return weights


class ResidualStack(Flow, Fusable, Stochastic):
    """Each block is x <- s (x + W2 h(W1 [x, context] + b1) + b2), where s is 1 unless the layout has a scale."""

    kernel_on_cuda = True
    vectors: Tensor
    nudge: Tensor

    def __init__(self, wiring: Wiring, layout: Layout, blocks: int, backend: str) -> None:
        super().__init__(wiring)
        self.layout = layout
        self.backend = backend
        self.inverses = ("newton", "banach", "exact") if layout.bound == "spectral" else ("newton", "exact")
        self.weights = nn.Parameter(initial_weights(layout, blocks))
        self.register_buffer("vectors", torch.zeros(blocks, 2, wiring.size))
        self.register_buffer("nudge", POWER_NOISE * torch.randn_like(self.vectors), persistent=False)

    def train(self, mode: bool = True) -> Self:
        """Outside training the spectral norms are exact. Each return to training draws new noise."""
        if mode:
            self.nudge.normal_(std=POWER_NOISE, generator=self.generator)
        if self.training and not mode and self.layout.bound == "spectral":
            matrices = reference.matrices(self.layout, self.weights.detach())
            self.vectors.copy_(reference.top_singular_vectors(matrices[..., : self.wiring.size]))
        return super().train(mode)

    @torch.no_grad()
    def start_as_identity(self) -> None:
        """Set the weights out of the hidden units to 0."""
        tables = self.layout.tables
        self.weights[:, int(tables.writes[0]) : tables.hidden_bias] = 0

    def _state(self) -> tuple[Layout, Tensor, Tensor, Tensor | None]:
        return self.layout, self.weights, self.vectors, self.nudge if self.training else None

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run x through every block."""
        operations = fused if self.runs_fused(x) else reference
        return operations.residual_stack(*self._state(), x, or_empty(context, x))

    def vjp(self, x: Tensor, context: Tensor | None = None) -> fused.Vjp | None:
        """Return the kernels' values and pullback, where they run."""
        return fused.residual_stack_vjp(*self._state(), x, or_empty(context, x)) if self.runs_fused(x) else None

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Invert each block, from the last to the first."""
        operations = fused if self.runs_fused(y) else reference
        context = or_empty(context, y)
        return operations.residual_stack_inverse(self.layout, self.weights, self.vectors, y, context, iteration)
