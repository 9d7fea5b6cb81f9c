"""Density estimation, in which a flow takes the rows to its base distribution."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch, weighted_sum
from bnflow_cli.data.columns import Columns
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.conditionals import Conditionals
from bnflow_cli.models.entry import Options
from bnflow_cli.models.evidence import known_log_prob
from bnflow_cli.models.flow import Factorised, Flow
from bnflow_cli.models.joint_roots import Drawable, WithJointRoots
from bnflow_cli.models.tails import Tails
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.training.objectives.base import Objective, TermsVjp
from bnflow_cli.training.objectives.imputer import Imputer
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.slopes import Terms

STARTING_ROWS = 20_000
VALIDATION_DRAWS = (32,)
SCORING_DRAWS = (64, 1_024, 16_384)


@dataclass(frozen=True)
class Roots:
    """The model of some dependent roots, and where they are among the graph's nodes."""

    density: "FactorisedDensity"
    places: list[int]
    record: Mapping[str, object]  # what a run needs in order to build it again


def _to_parameters(found: tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]] | None) -> TermsVjp | None:
    if found is None:
        return None
    log_probs, pullback = found
    return (log_probs,), lambda by_log_probs: pullback(by_log_probs)[0].view(-1)


class Density(Objective):
    """The negative log-likelihood of a flow."""

    def __init__(self, flow: Flow, tails: Tails | None = None) -> None:
        super().__init__()
        self.flow = flow
        self.tails = tails
        self.roots: Roots | None = None

    def noise(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the flow's value and log-diagonal, on any straight tails. No training row lies on those."""
        return self.flow(x) if self.tails is None or self.training else self.tails.continued(self.flow, x)

    def terms(self, batch: Batch, generator: Generator | None) -> Terms:
        """Return each node's term of the log-density."""
        if self.tails is None:
            return (self.flow.log_prob(batch.values),)
        return (self.flow.base.log_prob(*self.noise(batch.values)),)

    def terms_vjp(self, batch: Batch, generator: Generator | None) -> TermsVjp | None:
        """Return the same, with the flow's pullback."""
        return _to_parameters(self.flow.log_prob_vjp(batch.values))

    def loss(self, terms: Terms, weights: Tensor | None) -> Tensor:
        """Return each row's negative log-likelihood."""
        return -weighted_sum(terms[0], weights)

    def log_prob(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's exact log-density."""
        return weighted_sum(self.terms(batch, generator)[0], batch.weights)

    def sample(self, count: int, generator: Generator) -> Tensor:
        """Invert the flow on noise from its base."""
        noise = self.flow.base.sample(count, self.flow.wiring.size, generator, generator.device)
        if self.roots is None:
            return self._inverse(noise)
        # A root's noise depends on its own value alone.
        places = self.roots.places
        roots = self.roots.density.conditionals.with_cells(self.roots.density.sample(count, generator), closed=True)
        x = torch.zeros_like(noise)
        x[:, places] = roots.dequantised(generator).values
        noise[:, places] = self.noise(x)[0][:, places]
        x = self._inverse(noise)
        x[:, places] = roots.values
        return x

    def _inverse(self, noise: Tensor) -> Tensor:
        return self.flow.inverse(noise, None) if self.tails is None else self.tails.inverse(self.flow, noise)

    def inversion_case(self, rows: Tensor, generator: Generator | None = None) -> tuple[Flow, Tensor, Tensor | None]:
        """The flow takes the rows themselves."""
        return self.flow, rows, None


class FactorisedDensity(Density):
    """The same loss with each cell's exact probability. Each epoch draws the unknown values anew (stochastic EM)."""

    def __init__(self, flow: Factorised, columns: Columns, tails: Tails | None = None) -> None:
        super().__init__(flow, tails)
        self.conditionals = Conditionals(flow, columns, tails)
        self.imputer = Imputer(self.conditionals)
        self.takes_cells = not columns.noisy

    @property
    def drawable(self) -> Drawable:
        """What samples and queries draw from."""
        if self.roots is None:
            return self.conditionals
        return WithJointRoots(self.conditionals, self.roots.density.conditionals, self.roots.places)

    def terms(self, batch: Batch, generator: Generator | None) -> Terms:
        """Return each node's term. Every value must be known."""
        return (self.conditionals.terms(batch),)

    def terms_vjp(self, batch: Batch, generator: Generator | None) -> TermsVjp | None:
        """Return the same, with the flow's pullback."""
        return _to_parameters(self.conditionals.terms_vjp(batch))

    def start_from(self, batch: Batch) -> None:
        """Let the flow see some of the rows."""
        rows = batch.values[:: math.ceil(len(batch) / STARTING_ROWS)]
        readings = torch.where(rows.isnan(), rows, self.conditionals.read(rows.nan_to_num(0.0)))
        self.conditionals.flow.start_from(rows, readings)

    def epoch_batch(self, batch: Batch, generator: Generator | None) -> Batch:
        """Draw the unknown values anew, given the rest of their rows, and work out what children read."""
        rows = self.imputer.completed(batch, generator)
        if rows.low is None and self.conditionals.flow.centres is None:
            return rows
        return replace(rows, readings=self.conditionals.read(rows.values))

    def _known_log_prob(self, batch: Batch, counts: Sequence[int], generator: Generator | None) -> Tensor:
        incomplete = batch.values.isnan().any(1)
        if not incomplete.any():
            return super().log_prob(batch, generator)
        log_probs = batch.values.new_empty(len(batch))
        log_probs[incomplete] = known_log_prob(self.conditionals, batch[incomplete], counts, generator)
        if not incomplete.all():
            log_probs[~incomplete] = super().log_prob(batch[~incomplete], generator)
        return log_probs

    def log_prob(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """An incomplete row counts by its known cells."""
        return self._known_log_prob(batch, SCORING_DRAWS, generator)

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """So it does in validation, where complete rows alone would favour the very bias that dropping rows brings."""
        if self.training or not batch.values.isnan().any():
            return super().row_losses(batch, generator)
        return -self._known_log_prob(batch, VALIDATION_DRAWS, generator)

    def sample(self, count: int, generator: Generator) -> Tensor:
        """Draw each node given its parents."""
        noise = self.flow.base.sample(count, self.flow.wiring.size, generator, generator.device)
        return self.drawable.draw(Batch(torch.full_like(noise, torch.nan)), noise)


def build(settings: Settings, spec: Spec, structure: Dag, columns: Columns) -> tuple[Density, Options]:
    """Build the settings' flow on every column."""
    wiring = replace(
        Wiring.of(structure, columns.names),
        levels=tuple(len(column.levels) * column.softmax for column in columns.columns),
        grades=tuple(column.grades for column in columns.columns),
        codes=frozenset(node for node, column in enumerate(columns.columns) if not column.ordered),
    )
    flow, options = settings.entry.build(wiring, settings.options)
    tails = Tails(columns) if settings.entry.stray_tails and options.get("tails") != "learned" else None
    if isinstance(flow, Factorised):
        return FactorisedDensity(flow, columns, tails), options
    return Density(cast(Flow, flow), tails), options
