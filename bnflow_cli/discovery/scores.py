"""The held-out log-likelihood of a node given any set of parents."""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.discovery.mixtures import LinearFits, MixtureNetworks, Regressions
from bnflow_cli.discovery.orders import NodeSet
from bnflow_cli.discovery.problem import DECAY_TIMES_ROWS, normal_scores
from bnflow_cli.models.bases import LOG_ROOT_TWO_PI
from bnflow_cli.progress import Advance
from bnflow_cli.training.schedules import Cosine
from bnflow_cli.training.update import Trainable, Update

SCORING_BATCH = 128
POOL_SIZE = 1_024  # the parent sets on which each node trains in a round
# A quarter of the rows is held out. A small table does that up to four times over, to score on enough rows.
FOLDS = 4
ENOUGH_HELD_OUT = 1_400
MOST_HELD_OUT = 3_000


def as_masks(sets: Sequence[NodeSet], size: int) -> Tensor:
    """Return the sets as a boolean matrix [sets, columns]."""
    return torch.tensor([[column in parents for column in range(size)] for parents in sets])


class ParentScorer(Trainable):
    """A network for each node and each fold, which trains on the rows outside the fold and scores on those in it."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.count, self.size = rows.shape
        self.rows = normal_scores(rows)[torch.randperm(self.count)]
        self.rows -= self.rows.mean(0)
        self.fold_rows = min(self.count // FOLDS, MOST_HELD_OUT)
        self.folds = min(FOLDS, math.ceil(ENOUGH_HELD_OUT / self.fold_rows))
        held_out = self.rows[: self.folds * self.fold_rows]
        self.held_out = _inputs_and_targets(held_out.unflatten(0, (self.folds, -1)))
        self.regressions = Regressions(*self.rows.unbind(1))
        self.batch_size = SCORING_BATCH if self.folds == 1 else SCORING_BATCH // 2
        self.networks = MixtureNetworks(self.size, self.folds)

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Give each row another of the pool's sets, and return its NLL, summed over the folds."""
        first = int(torch.randint(POOL_SIZE - self.batch_size, ()))
        fits = LinearFits(*(field[..., first : first + self.batch_size] for field in self.pool))
        return -self.networks(*_inputs_and_targets(batch.values), fits).sum((0, 1))

    def learn(self, pool: Tensor, updates: int, first_rate: float, advance: Advance) -> None:
        """Train on the parent sets in `pool`, which is [nodes, POOL_SIZE, columns]. This comes before any scoring."""
        self.pool = self.regressions.of_every_node(pool)
        self.cache: list[dict[NodeSet, float]] = [{} for _ in range(self.size)]
        update = Update(self, DECAY_TIMES_ROWS / self.count)
        fold_ends = self.fold_rows * torch.arange(1, self.folds + 1)[:, None]
        for rate in torch.tensor(Cosine(first_rate, 1).rates(0, updates), dtype=torch.float32):
            past_fold = torch.randint(self.count - self.fold_rows, (self.folds, self.batch_size))
            update(Batch(self.rows[(fold_ends + past_fold) % self.count]), rate)
            advance()

    def scores(self, node: int, sets: Sequence[NodeSet]) -> list[float]:
        """Return the node's log-likelihood under each set, in nats a row, less a constant."""
        cache = self.cache[node]
        new = [parents for parents in sets if parents not in cache]
        if new:
            cache.update(zip(new, self._new_scores(node, new), strict=True))
        return [cache[parents] for parents in sets]

    @torch.inference_mode()
    def _new_scores(self, node: int, sets: Sequence[NodeSet]) -> list[float]:
        """A score is the regression's, plus what the network adds to that on the held-out rows."""
        fits = self.regressions.of_node(node, as_masks(sets, self.size))
        inputs, targets = self.held_out
        z = (targets[:, node, None] - fits.slopes @ inputs) / fits.log_sd.exp()
        linear_scores = -0.5 * z.square().mean((0, 2)) - fits.log_sd[:, 0] - LOG_ROOT_TWO_PI
        scores = []
        for linear, fit in zip(linear_scores.tolist(), map(LinearFits, *fits), strict=True):
            nonlinear = self.networks.of_one_set(node, inputs, targets, fit).mean().item()
            # The regression has few parameters, so all the rows can score it, with less noise.
            scores.append(max(0.0, nonlinear - linear) - fit.log_sd.item())
        return scores


def _inputs_and_targets(rows: Tensor) -> tuple[Tensor, ...]:
    """Turn [folds, rows, 2, columns] into two tensors [folds, columns, rows]."""
    return rows.permute(2, 0, 3, 1).contiguous().unbind()
