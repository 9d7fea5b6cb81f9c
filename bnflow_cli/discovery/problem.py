"""What both methods start from: the rows, and what is known of the graph beforehand."""

from dataclasses import dataclass
from typing import NoReturn

import torch
from torch import Tensor

from bnflow_cli.data.kinds import log_helps
from bnflow_cli.training.objective import Objective

# An edge of the starting graph pays this share of the penalty, so that it stays where the data cannot tell.
START_SHARE = 0.5
DECAY = 0.7  # weight decay, times the number of rows
# The least correlation with its normal quantiles (an exponential has 0.9), and the largest share of one value.
NEAR_NORMAL, MOST_TIES = 0.85, 0.03


@dataclass(frozen=True)
class Knowledge:
    required: Tensor
    allowed: Tensor
    start: Tensor

    @property
    def shares(self) -> Tensor:
        """The share of the penalty that each edge pays."""
        return torch.where(self.start, START_SHARE, 1.0) * ~self.required


def normal_scores(rows: Tensor) -> Tensor:
    """[rows, 2, columns]: the columns near to standard normal, whatever their units. Parents read the first copy.

    A column is z-scored, after a log if it is positive and skewed. That keeps additive noise additive, and so
    shows directions. One that is still far from normal, or full of ties, gives its ranks as normal quantiles
    instead. In the second copy, to which densities are fitted, tied ranks are spread out at random.
    """
    columns = rows.T.contiguous()
    ordered = columns.sort().values
    below, up_to = (torch.searchsorted(ordered, columns, right=right).T for right in (False, True))
    middle, ties = (below + up_to).double() / 2, up_to - below - 1
    spread = middle + (torch.rand(rows.shape) - 0.5) * ties
    ranked = torch.special.ndtri(torch.stack([middle, spread], 1) / len(rows))
    scaled = rows / rows.abs().amax(0)  # squares of the raw values could overflow
    skewed = torch.tensor([bool(own.min() > 0 and log_helps(own)) for own in columns.numpy()])
    scaled = torch.where(skewed, scaled.log(), scaled)
    scaled = (scaled - scaled.mean(0)) / scaled.std(0)
    plain = ((scaled * ranked[:, 0]).mean(0) > NEAR_NORMAL) & (ties.amax(0) <= MOST_TIES * len(rows))
    return torch.where(plain, scaled[:, None], ranked).float()


class Scorer(Objective):
    """A density that serves only to judge graphs."""

    def log_prob(self, rows: Tensor) -> Tensor:
        return -self.loss(rows)

    def sample(self, count: int, generator: torch.Generator) -> NoReturn:
        raise TypeError("to sample, train a model on the learned graph")

    def inversion_case(self, rows: Tensor) -> NoReturn:
        raise TypeError("to invert, train a model on the learned graph")
