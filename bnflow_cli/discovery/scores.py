"""The held-out log-likelihood of a node given any set of parents."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from bnflow_cli.discovery.mixtures import LOG_ROOT_TWO_PI, Lines, Mixtures, Regressions
from bnflow_cli.discovery.orders import Parents
from bnflow_cli.discovery.problem import DECAY, normal_scores
from bnflow_cli.training.objective import Trainable
from bnflow_cli.training.schedules import Cosine
from bnflow_cli.training.update import Update

BATCH, POOL = 128, 1_024
# A quarter of the rows is held out. A small table does that up to four times over, to score on enough rows.
FOLDS, ENOUGH_HELD_OUT, MOST_HELD_OUT = 4, 1_400, 3_000


def as_masks(sets: Sequence[Parents], size: int) -> Tensor:
    return torch.tensor([[column in parents for column in range(size)] for parents in sets])


class Scores(Trainable):
    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.count, self.size = rows.shape
        self.rows = normal_scores(rows)[torch.randperm(self.count)]
        self.rows -= self.rows.mean(0)
        self.fold_rows = min(self.count // FOLDS, MOST_HELD_OUT)
        self.folds = min(FOLDS, math.ceil(ENOUGH_HELD_OUT / self.fold_rows))
        held_out = self.rows[: self.folds * self.fold_rows].unflatten(0, (self.folds, -1))
        self.held_out = held_out.permute(2, 0, 3, 1).contiguous().unbind()
        self.regressions = Regressions(*self.rows.unbind(1))
        self.batch = BATCH if self.folds == 1 else BATCH // 2
        self.mixtures = Mixtures(self.size, self.folds)
        self.known: list[dict[Parents, float]] = [{} for _ in range(self.size)]

    def loss(self, rows: Tensor) -> Tensor:
        """`rows` is [folds, batch, 2, columns]. Each row is given another of the pool's sets."""
        first = int(torch.randint(POOL - self.batch, ()))
        lines = Lines(*(part[..., first : first + self.batch] for part in self.pool))
        return -self.mixtures(*rows.permute(2, 0, 3, 1).contiguous(), lines).sum((0, 1))

    def learn(self, pool: Tensor, updates: int, rate: float, advance: Callable[[], None]) -> None:
        """Train on the parent sets in `pool`, which is [nodes, POOL, columns]."""
        self.pool = self.regressions.of_every_node(pool)
        self.known = [{} for _ in range(self.size)]
        update = Update(self, DECAY / self.count)
        fold_ends = self.fold_rows * torch.arange(1, self.folds + 1)[:, None]
        for now in torch.tensor(Cosine(rate, 1).rates(0, updates), dtype=torch.float32):
            outside_fold = (
                fold_ends + torch.randint(self.count - self.fold_rows, (self.folds, self.batch))
            ) % self.count
            update(self.rows[outside_fold], now)
            advance()

    def of(self, node: int, sets: Sequence[Parents]) -> list[float]:
        """In nats a row, less a constant: the regression's, plus what the network adds on the held-out rows."""
        known = self.known[node]
        if new := [parents for parents in sets if parents not in known]:
            with torch.inference_mode():
                lines = self.regressions(node, as_masks(new, self.size))
                inputs, targets = self.held_out
                z = (targets[:, node, None] - lines.slopes @ inputs) / lines.log_sd.exp()
                linear = -0.5 * z.square().mean((0, 2)) - lines.log_sd[:, 0] - LOG_ROOT_TWO_PI
                for parents, floor, *line in zip(new, linear.tolist(), *lines, strict=True):
                    bent = self.mixtures.of_one_set(node, inputs, targets, Lines(*line)).mean().item()
                    # The regression has few parameters, so all the rows can score it, with less noise.
                    known[parents] = -line[2].item() + max(0.0, bent - floor)
        return [known[parents] for parents in sets]
