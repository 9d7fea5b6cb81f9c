"""The unknown values of training rows, under the model as it stands."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.conditionals import Conditionals
from bnflow_cli.models.evidence import CELLS_AT_ONCE, by_component, row_components

PROPOSALS_PER_EPOCH = 4


class Imputer:
    """Draws missing and censored values by importance sampling. It keeps its last draws."""

    def __init__(self, model: Conditionals) -> None:
        self.model = model
        self.last: tuple[Tensor, Tensor] | None = None  # the draws, and each cell's component

    def _propose(self, rows: Batch, count: int, generator: Generator | None) -> Tensor:
        noise = self.model.base.sample(count * len(rows), rows.values.shape[1], generator, rows.values.device)
        return self.model.draw(rows.repeat(count), noise)

    @torch.no_grad()
    def completed(self, batch: Batch, generator: Generator | None) -> Batch:
        """Return the training rows with their unknown values drawn.

        The last draw competes with new proposals, which makes this a Markov chain on the exact conditional,
        however few the proposals.
        """
        incomplete = batch.values.isnan().any(1)
        if not incomplete.any():
            return batch
        partial = batch[incomplete]
        if self.last is None:
            self.last = (self._propose(partial, 1, generator), row_components(self.model, partial))
        drawn, labels = self.last
        size = max(1, CELLS_AT_ONCE // (PROPOSALS_PER_EPOCH * drawn.shape[1]))
        for piece in (slice(first, first + size) for first in range(0, len(partial), size)):
            rows = partial[piece]
            draws = torch.cat([drawn[piece], self._propose(rows, PROPOSALS_PER_EPOCH, generator)])
            log_weights = self.model.log_weights(rows.repeat(1 + PROPOSALS_PER_EPOCH), draws)
            log_weights = by_component(log_weights, labels[piece])
            gumbel = -torch.empty_like(log_weights).exponential_(generator=generator).log()
            winners = (log_weights + gumbel).argmax(0).gather(1, labels[piece])
            winning = draws.view_as(log_weights).gather(0, winners[None])[0]
            drawn[piece] = torch.where(winning.isfinite(), winning, drawn[piece])
        return self._with_draws(batch, incomplete, drawn)

    def _with_draws(self, batch: Batch, incomplete: Tensor, drawn: Tensor) -> Batch:
        values = batch.values.index_put((incomplete,), drawn)
        if batch.low is None or batch.high is None:
            return replace(batch, values=values)
        # A value that no child reads keeps its whole interval, whose probability is exact.
        is_read = torch.zeros(values.shape[1], dtype=torch.bool, device=values.device)
        is_read[[parent for parent, _ in self.model.edges]] = True
        settled = batch.values[incomplete].isnan() & is_read
        low, high = (
            ends.index_put((incomplete,), torch.where(settled, drawn_ends, ends[incomplete]))
            for ends, drawn_ends in zip(batch.bounds(), self.model.with_cells(drawn).bounds(), strict=True)
        )
        return Batch(values, batch.weights, low, high)
