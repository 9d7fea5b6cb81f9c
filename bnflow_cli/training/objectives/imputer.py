"""The missing values of training and validation rows, under the model as it stands."""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.evidence import component_log_weights, components, propose
from bnflow_cli.models.flow import Factorised

PROPOSALS_PER_EPOCH = 4
VALIDATION_PROPOSALS = 32
CELLS_AT_ONCE = 1_638_400


class Imputer:
    """Draws missing values by importance sampling. It keeps its last draws for the training rows."""

    def __init__(self, flow: Factorised) -> None:
        self.flow = flow
        self.last: tuple[Tensor, Tensor] | None = None  # the draws, and each cell's component

    def _pieces(self, rows: int, copies: int) -> list[slice]:
        size = max(1, CELLS_AT_ONCE // (copies * self.flow.wiring.size))
        return [slice(first, first + size) for first in range(0, rows, size)]

    def _components(self, batch: Batch) -> Tensor:
        return components(self.flow, batch.values.isnan(), batch.evidence_weights() > 0)

    @torch.no_grad()
    def completed(self, batch: Batch, generator: Generator | None) -> Batch:
        """Return the training rows with their missing values drawn.

        The last draw competes with new proposals, which makes this a Markov chain on the exact conditional,
        however few the proposals.
        """
        incomplete = batch.values.isnan().any(1)
        if not incomplete.any():
            return batch
        partial = batch[incomplete]
        if self.last is None:
            self.last = (propose(self.flow, partial.values, 1, generator)[0], self._components(partial))
        drawn, labels = self.last
        for piece in self._pieces(len(partial), PROPOSALS_PER_EPOCH):
            rows = partial[piece]
            current = torch.where(rows.values.isnan(), drawn[piece], rows.values)
            draws = torch.cat([current[None], propose(self.flow, rows.values, PROPOSALS_PER_EPOCH, generator)])
            log_weights = component_log_weights(self.flow, draws, rows.evidence_weights(), labels[piece])
            gumbel = -torch.empty_like(log_weights).exponential_(generator=generator).log()
            winners = (log_weights + gumbel).argmax(0).gather(1, labels[piece])
            winning = draws.gather(0, winners[None])[0]
            drawn[piece] = torch.where(winning.isfinite(), winning, current)
        return replace(batch, values=batch.values.index_put((incomplete,), drawn))

    def log_prob(self, batch: Batch, generator: Generator | None) -> Tensor:
        """Estimate the log-density of each row's known cells."""
        estimates = []
        for piece in self._pieces(len(batch), VALIDATION_PROPOSALS):
            rows = batch[piece]
            draws = propose(self.flow, rows.values, VALIDATION_PROPOSALS, generator)
            log_weights = component_log_weights(self.flow, draws, rows.evidence_weights(), self._components(rows))
            estimates.append((log_weights.logsumexp(0) - math.log(VALIDATION_PROPOSALS)).sum(1))
        return torch.cat(estimates)
