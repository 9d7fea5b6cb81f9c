"""Mutual information between pairs of variables, by MINE (Belghazi et al. 2018)."""

import math

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.mlp import ShallowMlp
from bnflow_cli.models.randomness import seeded
from bnflow_cli.progress import progress
from bnflow_cli.training.loop import torch_threads
from bnflow_cli.training.update import Trainable, Update

PAIRS_AT_ONCE = 128
UNITS = 8
UPDATES = 300
BATCH = 224
RATE = 0.05
SHUFFLES = 8


def _normal_scores(values: Tensor) -> Tensor:
    """Information does not change under increasing maps, and normal margins suit one critic to all pairs."""
    return torch.special.ndtri((values.argsort(dim=0, stable=True).argsort(0) + 0.5) / len(values)).float()


class Critics(Trainable):
    """A critic for each pair of columns (2k, 2k + 1).

    It starts as the best one for a normal pair: the mean of the log-ratios p(a | b) / p(a) and p(b | a) / p(b).
    Small networks bend each conditional's mean and spread, and one more adds any function of the pair.
    """

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.correlation = (rows[:, 0::2] * rows[:, 1::2]).mean(0).clamp(-0.9999, 0.9999).repeat_interleave(2)
        self.partner = torch.arange(rows.shape[1]) ^ 1
        alone = [(partner,) for partner in self.partner.tolist()]
        pairs = [(k, k + 1) for k in range(0, rows.shape[1], 2)]
        self.conditional = ShallowMlp(len(alone), alone * 2, UNITS * len(alone), "tanh", "fused")
        self.joint = ShallowMlp(len(alone), pairs, UNITS * len(pairs), "elu", "fused")

    def forward(self, rows: Tensor) -> Tensor:
        """Return each critic's value at each row."""
        shift, log_precision = self.conditional(rows).chunk(2, dim=1)
        residual = (rows - self.correlation * rows[:, self.partner]) / (1 - self.correlation.square()).sqrt() - shift
        log_ratios = log_precision + (rows.square() - (residual * log_precision.exp()).square()) / 2
        return (log_ratios[:, 0::2] + log_ratios[:, 1::2]) / 2 + self.joint(rows)

    def bound(self, rows: Tensor, shuffles: int) -> Tensor:
        """Return Donsker and Varadhan's lower bound. Rolling one side of each pair makes the two independent."""
        apart = rows.repeat(shuffles + 1, 1, 1)
        for shift in range(1, shuffles + 1):
            apart[shift, :, 1::2] = rows[:, 1::2].roll(shift, 0)
        joint, independent = self(apart.flatten(0, 1)).tensor_split([len(rows)])
        return joint.mean(0) - independent.logsumexp(0) + math.log(len(independent))

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """The bound is of the batch as a whole, so there is a loss for each pair."""
        return -self.bound(batch.values, 1)


def _estimate(rows: Tensor) -> Tensor:
    """Return the information in each pair of columns. Half the rows train the critics, and half measure."""
    train, test = rows.chunk(2)
    critics = Critics(train)
    update = Update(critics)
    for rate in RATE * (1 - torch.arange(UPDATES) / UPDATES):
        update(Batch(train[torch.randperm(len(train))[:BATCH]]), rate)
    with torch.no_grad():
        return critics.bound(test, SHUFFLES).clamp(min=0)


def mutual_information(first: Tensor, second: Tensor) -> Tensor:
    """Return the information, in nats, between each column of `first` and each of `second`."""
    pairs = torch.cartesian_prod(torch.arange(first.shape[1]), torch.arange(second.shape[1]))
    found = []
    with seeded(0), torch_threads(1), progress("mutual information", len(pairs)) as advance, torch.enable_grad():
        order = torch.randperm(len(first))
        first_scores = _normal_scores(first[order])
        # Ties fall in an order of their own on each side, or they would look like dependence.
        second_order = torch.randperm(len(first))
        second_scores = _normal_scores(second[order][second_order])[second_order.argsort()]
        for chunk in pairs.split(PAIRS_AT_ONCE):
            side_by_side = torch.stack([first_scores[:, chunk[:, 0]], second_scores[:, chunk[:, 1]]], dim=2)
            found.append(_estimate(side_by_side.flatten(1)))
            advance(len(chunk))
    return torch.cat(found).view(first.shape[1], second.shape[1])
