"""The residual flow of Chen et al. (2019): a GRF's blocks with no masks, and so with no graph.

Training estimates log det(I + J) = sum_k (-1)^(k+1) tr(J^k) / k by Russian roulette. Every reported figure
uses the exact determinant. No node has a term of its own, so each is given an equal share.

    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build(Wiring(((), ())), MODELS["rf"].resolve({"blocks": 2})).eval()
    >>> x = torch.randn(5, 2)
    >>> torch.allclose(flow.inverse(flow(x)[0]), x, atol=1e-5)
    True
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from bnflow_cli.kernels import roots
from bnflow_cli.kernels.tolerances import RESIDUAL_TOLERANCE
from bnflow_cli.models.budget import choose_size
from bnflow_cli.models.dense_blocks import DenseBlock, DenseBlocks
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import count_layer_parameters
from bnflow_cli.models.randomness import Stochastic
from bnflow_cli.models.wiring import Wiring

# The series always has this many terms, and after them goes on with probability 1/2 each time.
CERTAIN_TERMS = 2
# A block can at most double a distance, so a wide table needs narrow blocks more than it needs few wide ones.
USUAL_WIDTH = 24
FEWEST_BLOCKS = 5
MOST_STEPS = 2_000
JACOBIAN_NUMBERS = 2**22  # the most to hold at once


def _pull_back(vectors: Tensor, matrices: Sequence[Tensor], slopes: Sequence[Tensor]) -> Tensor:
    """Return vectors @ J, where J is the Jacobian of the block's network."""
    for matrix, slope in zip(matrices[:0:-1], slopes[::-1], strict=True):
        vectors = (vectors @ matrix) * slope
    return vectors @ matrices[0]


def _jacobians(block: DenseBlock, slopes: Sequence[Tensor]) -> Tensor:
    """Return I + J for each row."""
    identity = torch.eye(len(block.matrices[-1])).to(slopes[0])
    return identity + _pull_back(identity, block.matrices, [slope[:, None] for slope in slopes])


class ResidualFlow(Flow, Stochastic):
    """Dense residual blocks, whose determinant training may `estimate`."""

    inverses = ("newton", "banach", "exact")
    capturable = False

    def __init__(self, wiring: Wiring, blocks: DenseBlocks, estimate: bool) -> None:
        super().__init__(wiring)
        self.blocks = blocks
        self.estimate = estimate

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the value, and an equal share of the log-determinant for each node."""
        blocks = self.blocks()
        slopes = []
        for block in blocks:
            x, block_slopes = block(x)
            slopes.append(block_slopes)
        if self.training and self.estimate:
            matrices = [torch.stack(layer) for layer in zip(*(block.matrices for block in blocks), strict=True)]
            log_det = self._roulette(matrices, [torch.stack(layer) for layer in zip(*slopes, strict=True)])
        else:
            log_det = torch.stack(list(map(self._exact_log_det, blocks, slopes))).sum(0)
        return x, (log_det / x.shape[1])[:, None].expand_as(x)

    def _roulette(self, matrices: Sequence[Tensor], slopes: Sequence[Tensor]) -> Tensor:
        """Estimate all blocks at once. The gradient is the Neumann series of (I + J)^-1, which keeps no graph."""
        probe = self.randn_like(slopes[0].new_empty(*slopes[0].shape[:2], self.wiring.size)).sign()
        terms = CERTAIN_TERMS + int(torch.empty(()).geometric_(0.5, generator=self.generator))
        with torch.no_grad():
            power = neumann = probe
            series = torch.zeros_like(probe)
            for k in range(1, terms):
                power = -_pull_back(power, matrices, slopes)
                weight = 2.0 ** max(0, k - CERTAIN_TERMS)
                neumann = neumann + weight * power
                series = series - weight / k * power
        surrogate = _pull_back(neumann, matrices, slopes)
        return ((series + surrogate - surrogate.detach()) * probe).sum((0, 2))

    def _piece_rows(self, block: DenseBlock) -> int:
        return max(1, JACOBIAN_NUMBERS // (self.wiring.size * max(block.matrices[0].shape)))

    def _exact_log_det(self, block: DenseBlock, slopes: Sequence[Tensor]) -> Tensor:
        pieces = zip(*(slope.split(self._piece_rows(block)) for slope in slopes), strict=True)
        return torch.cat([torch.linalg.slogdet(_jacobians(block, piece)).logabsdet for piece in pieces])

    def _with_diagonal(self, block: DenseBlock, newton: bool, x: Tensor) -> tuple[Tensor, Tensor]:
        y, slopes = block(x)
        return y, _jacobians(block, slopes).diagonal(dim1=1, dim2=2) if newton else y

    def _solve(self, block: DenseBlock, y: Tensor) -> Tensor:
        """Use Newton's method on the whole Jacobian. Where a step gains too little, take Banach's, which must gain."""
        x = y
        tolerance = RESIDUAL_TOLERANCE * torch.finfo(y.dtype).eps / torch.finfo(torch.float32).eps
        for _ in range(MOST_STEPS):
            value, slopes = block(x)
            residual = value - y
            newton = x - torch.linalg.solve(_jacobians(block, slopes), residual)
            close = residual.norm(dim=1) <= tolerance * (1 + x.norm(dim=1) + y.norm(dim=1))
            gains = (block(newton)[0] - y).norm(dim=1) < 0.9 * residual.norm(dim=1)
            x = torch.where(gains[:, None], newton, x - residual)
            if close.all():
                break
        return torch.where(close[:, None], x, torch.nan)

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: roots.Iteration | None = None) -> Tensor:
        """Invert each block, from the last to the first."""
        for block in reversed(self.blocks()):
            if iteration is None:
                y = torch.cat([self._solve(block, piece) for piece in y.split(self._piece_rows(block))])
            else:
                y = roots.iterate(partial(self._with_diagonal, block, iteration.newton), y, y, iteration)
        return y


def build(wiring: Wiring, options: Options) -> Flow:
    """Build `rf`."""

    def full_masks(width: int) -> list[Tensor]:
        sizes = [wiring.size, *[width] * options["hidden_layers"], wiring.size]
        return [torch.ones(later, earlier, dtype=torch.bool) for earlier, later in pairwise(sizes)]

    blocks, width = choose_size(
        options,
        wiring,
        lambda width: count_layer_parameters(full_masks(width)) + 1,
        USUAL_WIDTH,
        fewest_blocks=FEWEST_BLOCKS,
    )
    network = DenseBlocks(full_masks(width), blocks, options["activation"], options["lipschitz"])
    return ResidualFlow(wiring, network, estimate=options["determinant"] == "roulette")
