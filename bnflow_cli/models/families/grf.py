"""The graphical residual flow (Mouton & Kroon 2023, section 3).

Each block is x + W2 h(W1 x + b1) + b2. The matrices are masked so that output i depends only on node i
and its parents, then scaled to a spectral norm of at most c < 1. The block is therefore invertible and its
Jacobian triangular, with a diagonal in closed form.

    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build(Wiring(((), (0,), (0, 1))), MODELS["grf"].resolve({"blocks": 3})).eval()
    >>> x = torch.randn(5, 3)
    >>> torch.allclose(flow.inverse(flow(x)[0]), x, atol=1e-5)
    True
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bnflow_cli.kernels import roots
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models import masks
from bnflow_cli.models.budget import Options, choose_size
from bnflow_cli.models.dense_blocks import Block, DenseBlocks
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import Owners, parameter_count
from bnflow_cli.models.stack import ResidualStack
from bnflow_cli.models.wiring import Wiring

WIDTH = 100
DEEP_WIDTH = 40


def graph_units(wiring: Wiring, width: int) -> list[Unit]:
    sets = masks.deal(masks.block_sets(wiring), width)
    outputs = masks.supersets(sets, masks.families(wiring))
    return [
        Unit(reads, (reads[0], *(i for i in writes if i != reads[0])))
        for reads, writes in zip(sets, outputs, strict=True)
    ]


def build(wiring: Wiring, options: Options) -> Flow:
    activation, limit, depth = options["activation"], options["lipschitz"], options["hidden_layers"]

    def layout(width: int) -> Layout:
        return Layout(wiring.generations, graph_units(wiring, width), wiring.context, activation, limit=limit)

    def hidden(width: int) -> list[masks.Set]:
        return masks.deal(masks.block_sets(wiring), width)

    def deep_masks(width: int) -> list[Tensor]:
        return masks.layer_masks(wiring.size + wiring.context, hidden(width), depth, masks.families(wiring))

    if depth == 1:
        blocks, width = choose_size(options, wiring, lambda width: layout(width).tables.length, WIDTH)
        return ResidualStack(wiring, layout(width), blocks, options["backend"])
    blocks, width = choose_size(options, wiring, lambda width: parameter_count(deep_masks(width)) + 1, DEEP_WIDTH)
    return DeepGrf(wiring, DenseBlocks(deep_masks(width), blocks, activation, limit), hidden(width))


class DeepGrf(Flow):
    """Blocks with several hidden layers."""

    inverses = ("newton", "banach", "exact")

    def __init__(self, wiring: Wiring, blocks: DenseBlocks, hidden: Sequence[masks.Set]) -> None:
        super().__init__(wiring)
        self.blocks, self.owners = blocks, Owners(hidden, wiring.size)

    def _step(self, block: Block, context: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        y, slopes = self.blocks.apply_block(block, x, context)
        tangent, *matrices = self.owners(block.matrices)
        for slope, matrix in zip(slopes, matrices, strict=True):
            tangent = F.linear(tangent * slope, matrix)
        return y, 1 + tangent

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        log_diag = torch.zeros_like(x)
        for block in self.blocks():
            x, diagonal = self._step(block, context, x)
            log_diag = log_diag + diagonal.log()
        return x, log_diag

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: roots.Iteration | None = None) -> Tensor:
        for block in reversed(self.blocks()):
            y = roots.invert(partial(self._step, block, context), y, self.wiring.generations, iteration)
        return y
