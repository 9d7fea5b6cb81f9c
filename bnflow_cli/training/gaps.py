"""Density estimation from rows with empty cells, by stochastic EM."""

import math

import torch
from torch import Tensor

from bnflow_cli.models.evidence import components, log_weights, propose
from bnflow_cli.models.flow import Factorised
from bnflow_cli.training.density import Density

PROPOSALS_PER_EPOCH = 4
VALIDATION_PROPOSALS = 32


class DensityWithGaps(Density):
    flow: Factorised

    def __init__(self, flow: Factorised) -> None:
        super().__init__(flow)
        self.drawn: Tensor | None = None
        self.labels: Tensor | None = None

    def _pieces(self, count: int, copies: int) -> list[slice]:
        size = max(1, self.chunk_rows * 100 // (copies * self.flow.wiring.size))
        return [slice(first, first + size) for first in range(0, count, size)]

    @torch.no_grad()
    def epoch_rows(self, rows: Tensor) -> Tensor:
        """Draw the empty cells given the rest. The last draw competes with new proposals, which makes this a
        Markov chain on the exact conditional, however few the proposals."""
        gappy = rows.isnan().any(1)
        if not gappy.any():
            return rows
        partial = rows[gappy]
        known = ~partial.isnan()
        if self.drawn is None or self.labels is None:
            self.drawn, self.labels = propose(self.flow, partial, 1)[0], components(self.flow, ~known, known)
        for piece in self._pieces(len(partial), PROPOSALS_PER_EPOCH):
            current = torch.where(known[piece], partial[piece], self.drawn[piece])
            draws = torch.cat([current[None], propose(self.flow, partial[piece], PROPOSALS_PER_EPOCH)])
            weights = log_weights(self.flow, draws, known[piece], self.labels[piece])
            winners = (weights - torch.empty_like(weights).exponential_().log()).argmax(0).gather(1, self.labels[piece])
            winning = draws.gather(0, winners[None])[0]
            self.drawn[piece] = torch.where(winning.isfinite(), winning, current)
        return rows.index_put((gappy,), self.drawn)

    def loss(self, rows: Tensor) -> Tensor:
        """Outside training, a row with gaps counts by the density of its known cells. Validating on whole rows
        alone would favour the very bias that dropping rows brings."""
        if self.training or not (gappy := rows.isnan().any(1)).any():
            return super().loss(rows)
        partial, losses = rows[gappy], []
        for piece in self._pieces(len(partial), VALIDATION_PROPOSALS):
            known, draws = ~partial[piece].isnan(), propose(self.flow, partial[piece], VALIDATION_PROPOSALS)
            weights = log_weights(self.flow, draws, known, components(self.flow, ~known, known))
            losses.append((math.log(VALIDATION_PROPOSALS) - weights.logsumexp(0)).sum(1))
        return super().loss(rows.nan_to_num(0.0)).index_put((gappy,), torch.cat(losses))
