"""Roots that the graph leaves unconnected but the data shows to be dependent, as confounders often are.

A small model of its own gives their joint distribution. They share hidden causes and are not each other's, so setting
one from outside hides its natural value and leaves the others as they were.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import torch
from torch import Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.kernels.cells import from_normal, to_normal
from bnflow_cli.models.bases import Normal
from bnflow_cli.models.conditionals import Conditionals, Edges


@dataclass(frozen=True)
class WithJointRoots:
    """A graph's conditionals, in which the roots at `places` follow their own model."""

    graph: Conditionals
    roots: Conditionals
    places: list[int]

    @property
    def base(self) -> Normal:
        """The distribution of the noise."""
        return self.graph.base

    @cached_property
    def edges(self) -> Edges:
        """Evidence passes between any two of the roots."""
        return [*self.graph.edges, *permutations(self.places, 2)]

    def _with_roots(self, evidence: Batch, noise: Tensor) -> tuple[Batch, Batch, Tensor]:
        """Return the evidence with the roots drawn, the part of it that bears on them, and their natural values."""
        own = evidence.map(lambda field: field[:, self.places])
        is_set = torch.zeros_like(own.values, dtype=torch.bool) if own.weights is None else own.weights == 0
        natural = replace(own, values=own.values.masked_fill(is_set, torch.nan))
        if own.low is not None and own.high is not None:
            natural.low = own.low.masked_fill(is_set, -torch.inf)
            natural.high = own.high.masked_fill(is_set, torch.inf)
        own_noise = from_normal(to_normal(noise[:, self.places], self.base.DEGREES), self.roots.base.DEGREES)
        drawn = self.roots.draw(natural, own_noise.to(noise))
        values = evidence.values.clone()
        values[:, self.places] = torch.where(is_set, own.values, drawn)
        return replace(evidence, values=values), natural, drawn

    def draw(self, evidence: Batch, noise: Tensor) -> Tensor:
        """Do as `Conditionals.draw` does."""
        return self.graph.draw(self._with_roots(evidence, noise)[0], noise)

    def weighted_draw(self, evidence: Batch, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Do as `Conditionals.weighted_draw` does."""
        with_roots, natural, drawn = self._with_roots(evidence, noise)
        x = self.graph.draw(with_roots, noise)
        log_weights = self.graph.log_weights(evidence, x)
        log_weights[:, self.places] = self.roots.log_weights(natural, drawn)
        return x, log_weights


Drawable = Conditionals | WithJointRoots
