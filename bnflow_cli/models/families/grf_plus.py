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

from collections.abc import Sequence

from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models.bases import StudentT
from bnflow_cli.models.budget import Options, choose_size
from bnflow_cli.models.families.grf import WIDTH, graph_units
from bnflow_cli.models.stack import ResidualStack
from bnflow_cli.models.wiring import Wiring

DIAGONAL_LIMIT = 0.97


def plus_layout(generations: Sequence[Sequence[int]], units: Sequence[Unit], context: int, activation: str) -> Layout:
    return Layout(generations, units, context, activation, "diagonal", DIAGONAL_LIMIT, scaled=True)


def plus_stack(wiring: Wiring, options: Options) -> ResidualStack:
    def layout(width: int) -> Layout:
        return plus_layout(wiring.generations, graph_units(wiring, width), wiring.context, options["activation"])

    blocks, width = choose_size(options, wiring, lambda width: layout(width).tables.length, WIDTH)
    return ResidualStack(wiring, layout(width), blocks, options["backend"])


def build(wiring: Wiring, options: Options) -> ResidualStack:
    flow = plus_stack(wiring, options)
    if not wiring.context:  # heavy tails guard against far-out rows, which a posterior's own noise never has
        flow.base = StudentT()
    return flow
