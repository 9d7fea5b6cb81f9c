"""A GRF that asks only for what invertibility needs.

A triangular block is invertible once its diagonal is positive. So in place of the spectral bound, each
node's own units may subtract at most DIAGONAL_LIMIT from its diagonal, and each block ends in a learned
positive scale per node.

    >>> import torch
    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build(Wiring(((), (0,), (0, 1))), MODELS["grf-plus"].resolve({"blocks": 3})).eval()
    >>> x = torch.randn(5, 3)
    >>> torch.allclose(flow.inverse(flow(x)[0]), x, atol=1e-5)
    True
"""

from bnflow_cli.kernels.layout import Layout
from bnflow_cli.models.bases import StudentT
from bnflow_cli.models.budget import choose_size
from bnflow_cli.models.entry import Options
from bnflow_cli.models.stack import USUAL_WIDTH, ResidualStack, diagonal_layout, graph_units
from bnflow_cli.models.wiring import Wiring


def build_stack(wiring: Wiring, options: Options) -> ResidualStack:
    """Build the blocks, on a normal base."""

    def layout(width: int) -> Layout:
        return diagonal_layout(wiring.generations, graph_units(wiring, width), wiring.context, options["activation"])

    blocks, width = choose_size(options, wiring, lambda width: layout(width).tables.length, USUAL_WIDTH)
    return ResidualStack(wiring, layout(width), blocks, options["backend"])


def build(wiring: Wiring, options: Options) -> ResidualStack:
    """Build `grf-plus`."""
    flow = build_stack(wiring, options)
    if not wiring.context:  # heavy tails guard against far-out rows, which a posterior's own noise never has
        flow.base = StudentT()
    return flow
