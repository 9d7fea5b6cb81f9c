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

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bnflow_cli.kernels import roots
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.models import masks
from bnflow_cli.models.budget import choose_size
from bnflow_cli.models.dense_blocks import DenseBlock, DenseBlocks
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import Owners, count_layer_parameters
from bnflow_cli.models.stack import USUAL_WIDTH, ResidualStack, graph_units
from bnflow_cli.models.wiring import Wiring

DEEP_WIDTH = 40


def build(wiring: Wiring, options: Options) -> Flow:
    """Build a GRF, on the kernels' stack if its blocks have one hidden layer."""
    activation = options["activation"]
    limit = options["lipschitz"]
    depth = options["hidden_layers"]

    def layout(width: int) -> Layout:
        return Layout(wiring.generations, graph_units(wiring, width), wiring.context, activation, limit=limit)

    if depth == 1:
        blocks, width = choose_size(options, wiring, lambda width: layout(width).tables.length, USUAL_WIDTH)
        return ResidualStack(wiring, layout(width), blocks, options["backend"])
    blocks, width = choose_size(
        options, wiring, lambda width: count_layer_parameters(masks.block_masks(wiring, width, depth)) + 1, DEEP_WIDTH
    )
    return DeepGrf(wiring, DenseBlocks(masks.block_masks(wiring, width, depth), blocks, activation, limit), width)


class DeepGrf(Flow):
    """A GRF whose blocks have several hidden layers."""

    inverses = ("newton", "banach", "exact")

    def __init__(self, wiring: Wiring, blocks: DenseBlocks, width: int) -> None:
        super().__init__(wiring)
        self.blocks = blocks
        self.owners = Owners(masks.block_sets(wiring, width), wiring.size)

    def _step(self, block: DenseBlock, context: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        y, slopes = block(x, context)
        tangent, *matrices = self.owners(block.matrices)
        for slope, matrix in zip(slopes, matrices, strict=True):
            tangent = F.linear(tangent * slope, matrix)
        return y, 1 + tangent

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run x through every block."""
        log_diag = torch.zeros_like(x)
        for block in self.blocks():
            x, diagonal = self._step(block, context, x)
            log_diag = log_diag + diagonal.log()
        return x, log_diag

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: roots.Iteration | None = None) -> Tensor:
        """Invert each block, from the last to the first."""
        for block in reversed(self.blocks()):
            y = roots.invert(partial(self._step, block, context), y, self.wiring.generations, iteration)
        return y
