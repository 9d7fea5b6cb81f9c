"""What both methods start from: the rows, and what is known of the graph beforehand."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bnflow_cli.data.traits import is_skewed_from

# An edge of the starting graph pays this share of the penalty, so that it stays where the data cannot tell.
START_SHARE = 0.5
DECAY_TIMES_ROWS = 0.7  # Adam's weight decay is this over the number of rows
NEAR_NORMAL = 0.85  # a column's least correlation with its normal quantiles; an exponential has 0.9
MOST_TIES = 0.03  # the largest share of the rows that may have one value


@dataclass(frozen=True)
class EdgeMasks:
    """The prior edges, as boolean matrices [child, parent]."""

    required: Tensor
    allowed: Tensor
    start: Tensor

    @property
    def penalty_shares(self) -> Tensor:
        """The share of the penalty that each edge pays."""
        return torch.where(self.start, START_SHARE, 1.0) * ~self.required


def normal_scores(rows: Tensor) -> Tensor:
    """Bring the columns near to standard normal, whatever their units, and return [rows, 2, columns].

    A column is z-scored, after a log if it is positive and skewed. That keeps additive noise additive, and so
    shows directions. One that is still far from normal, or full of ties, gives its ranks as normal quantiles
    instead. Children read the first copy. Densities are fitted to the second, where tied ranks are spread at random.
    """
    columns = rows.T.contiguous()
    ordered = columns.sort().values
    below = torch.searchsorted(ordered, columns).T
    up_to = torch.searchsorted(ordered, columns, right=True).T
    ties = up_to - below - 1
    ranks = (below + up_to).double() / 2
    spread_ranks = ranks + (torch.rand(rows.shape) - 0.5) * ties
    quantiles = torch.special.ndtri(torch.stack([ranks, spread_ranks], 1) / len(rows))

    scaled = rows / rows.abs().amax(0)  # squares of the raw values could overflow
    skewed = torch.tensor([is_skewed_from(column, 0.0) for column in columns.numpy()])
    scaled = torch.where(skewed, scaled.log(), scaled)
    z_scores = (scaled - scaled.mean(0)) / scaled.std(0)

    near_normal = (z_scores * quantiles[:, 0]).mean(0) > NEAR_NORMAL
    few_ties = ties.amax(0) <= MOST_TIES * len(rows)
    return torch.where(near_normal & few_ties, z_scores[:, None], quantiles).float()
