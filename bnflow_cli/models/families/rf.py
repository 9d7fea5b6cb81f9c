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
from bnflow_cli.models.budget import Options, choose_size
from bnflow_cli.models.dense_blocks import Block, DenseBlocks
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import parameter_count
from bnflow_cli.models.wiring import Wiring

# The series always has this many terms, and after them goes on with probability 1/2 each time.
CERTAIN_TERMS = 2
# A block can at most double a distance, so a wide table needs narrow blocks more than it needs few wide ones.
WIDTH, FEWEST_BLOCKS = 24, 5
MOST_STEPS = 2_000
JACOBIAN_NUMBERS = 2**22  # the most to hold at once


def _pull_back(vectors: Tensor, matrices: Sequence[Tensor], slopes: Sequence[Tensor]) -> Tensor:
    """vectors @ J, where J is the Jacobian of the block's network."""
    for matrix, slope in zip(matrices[:0:-1], slopes[::-1], strict=True):
        vectors = (vectors @ matrix) * slope
    return vectors @ matrices[0]


def _jacobians(block: Block, slopes: Sequence[Tensor]) -> Tensor:
    """I + J for each row."""
    identity = torch.eye(len(block.matrices[-1])).to(slopes[0])
    return identity + _pull_back(identity, block.matrices, [slope[:, None] for slope in slopes])


def _roulette(matrices: Sequence[Tensor], slopes: Sequence[Tensor]) -> Tensor:
    """All blocks at once. The gradient comes from the Neumann series of (I + J)^-1, which keeps no graph."""
    probe = torch.randn(*slopes[0].shape[:2], matrices[0].shape[-1], device=slopes[0].device).sign().to(slopes[0])
    with torch.no_grad():
        power, neumann, series = probe, probe, torch.zeros_like(probe)
        for k in range(1, CERTAIN_TERMS + int(torch.empty(()).geometric_(0.5))):
            power, weight = -_pull_back(power, matrices, slopes), 2.0 ** max(0, k - CERTAIN_TERMS)
            neumann, series = neumann + weight * power, series - weight / k * power
    surrogate = _pull_back(neumann, matrices, slopes)
    return ((series + surrogate - surrogate.detach()) * probe).sum((0, 2))


class ResidualFlow(Flow):
    inverses = ("newton", "banach", "exact")
    capturable = False

    def __init__(self, wiring: Wiring, blocks: DenseBlocks, estimate: bool) -> None:
        super().__init__(wiring)
        self.blocks, self.estimate = blocks, estimate

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        blocks, slopes = self.blocks(), []
        for block in blocks:
            x, own = self.blocks.apply_block(block, x, None)
            slopes.append(own)
        if self.training and self.estimate:
            matrices = [torch.stack(layer) for layer in zip(*(block.matrices for block in blocks), strict=True)]
            log_det = _roulette(matrices, [torch.stack(layer) for layer in zip(*slopes, strict=True)])
        else:
            log_det = torch.stack([self._exact_log_det(*pair) for pair in zip(blocks, slopes, strict=True)]).sum(0)
        return x, (log_det / x.shape[1])[:, None].expand_as(x)

    def _piece_rows(self, block: Block) -> int:
        return max(1, JACOBIAN_NUMBERS // (self.wiring.size * max(block.matrices[0].shape)))

    def _exact_log_det(self, block: Block, slopes: Sequence[Tensor]) -> Tensor:
        pieces = zip(*(slope.split(self._piece_rows(block)) for slope in slopes), strict=True)
        return torch.cat([torch.linalg.slogdet(_jacobians(block, piece)).logabsdet for piece in pieces])

    def _with_diagonal(self, block: Block, newton: bool, x: Tensor) -> tuple[Tensor, Tensor]:
        y, slopes = self.blocks.apply_block(block, x, None)
        return y, _jacobians(block, slopes).diagonal(dim1=1, dim2=2) if newton else y

    def _solve(self, block: Block, y: Tensor) -> Tensor:
        """Newton's method on the whole Jacobian. Where a step gains too little, Banach's, which always gains."""
        x, tolerance = y, RESIDUAL_TOLERANCE * torch.finfo(y.dtype).eps / torch.finfo(torch.float32).eps
        for _ in range(MOST_STEPS):
            value, slopes = self.blocks.apply_block(block, x, None)
            residual = value - y
            newton = x - torch.linalg.solve(_jacobians(block, slopes), residual)
            close = residual.norm(dim=1) <= tolerance * (1 + x.norm(dim=1) + y.norm(dim=1))
            gains = (self.blocks.apply_block(block, newton, None)[0] - y).norm(dim=1) < 0.9 * residual.norm(dim=1)
            x = torch.where(gains[:, None], newton, x - residual)
            if close.all():
                break
        return torch.where(close[:, None], x, torch.nan)

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: roots.Iteration | None = None) -> Tensor:
        for block in reversed(self.blocks()):
            if iteration is None:
                y = torch.cat([self._solve(block, piece) for piece in y.split(self._piece_rows(block))])
            else:
                y = roots.iterate(partial(self._with_diagonal, block, iteration.newton), y, y, iteration)
        return y


def build(wiring: Wiring, options: Options) -> Flow:
    def full_masks(width: int) -> list[Tensor]:
        sizes = [wiring.size, *[width] * options["hidden_layers"], wiring.size]
        return [torch.ones(later, earlier, dtype=torch.bool) for earlier, later in pairwise(sizes)]

    blocks, width = choose_size(
        options, wiring, lambda width: parameter_count(full_masks(width)) + 1, WIDTH, fewest_blocks=FEWEST_BLOCKS
    )
    network = DenseBlocks(full_masks(width), blocks, options["activation"], options["lipschitz"])
    return ResidualFlow(wiring, network, estimate=options["determinant"] == "roulette")
