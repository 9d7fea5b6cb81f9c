"""Density estimation, in which a flow takes the rows to its base distribution."""

from dataclasses import replace
from typing import cast

from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch, weighted_sum
from bnflow_cli.data.columns import Columns
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.centres import Centres
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Factorised, Flow
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.training.objectives.base import Objective, TermsVjp
from bnflow_cli.training.objectives.imputer import Imputer
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.slopes import Terms


class Density(Objective):
    """The negative log-likelihood of a flow."""

    def __init__(self, flow: Flow) -> None:
        super().__init__()
        self.flow = flow

    def terms(self, batch: Batch, generator: Generator | None) -> Terms:
        """Return each node's term of the log-density."""
        return (self.flow.log_prob(batch.values),)

    def terms_vjp(self, batch: Batch, generator: Generator | None) -> TermsVjp | None:
        """Return the same, with the flow's pullback."""
        found = self.flow.log_prob_vjp(batch.values)
        if found is None:
            return None
        log_probs, pullback = found
        return (log_probs,), lambda by_log_probs: pullback(by_log_probs)[0].view(-1)

    def loss(self, terms: Terms, weights: Tensor | None) -> Tensor:
        """Return each row's negative log-likelihood."""
        return -weighted_sum(terms[0], weights)

    def log_prob(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's exact log-density."""
        return weighted_sum(self.flow.log_prob(batch.values), batch.weights)

    def sample(self, count: int, generator: Generator) -> Tensor:
        """Invert the flow on noise from its base."""
        noise = self.flow.base.sample(count, self.flow.wiring.size, generator, generator.device)
        return self.flow.inverse(noise, None)

    def inversion_case(self, rows: Tensor, generator: Generator | None = None) -> tuple[Flow, Tensor, Tensor | None]:
        """The flow takes the rows themselves."""
        return self.flow, rows, None


class IncompleteDensity(Density):
    """The same loss from rows with missing values, by stochastic EM."""

    def __init__(self, flow: Factorised) -> None:
        super().__init__(flow)
        self.imputer = Imputer(flow)

    def epoch_batch(self, batch: Batch, generator: Generator | None) -> Batch:
        """Draw the missing values anew, given the rest of their rows."""
        return self.imputer.completed(super().epoch_batch(batch, generator), generator)

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Outside training, an incomplete row counts by the density of its known cells.

        Validating on complete rows alone would favour the very bias that dropping rows brings.
        """
        incomplete = None if self.training else batch.values.isnan().any(1)
        if incomplete is None or not incomplete.any():
            return super().row_losses(batch, generator)
        losses = super().row_losses(replace(batch, values=batch.values.nan_to_num(0.0)), generator)
        return losses.index_put((incomplete,), -self.imputer.log_prob(batch[incomplete], generator))


def build(settings: Settings, spec: Spec, structure: Dag, columns: Columns) -> tuple[Density, Options]:
    """Build the settings' flow on every column."""
    wiring = replace(Wiring.of(structure, columns.names), levels=columns.level_counts)
    flow, options = settings.entry.build(wiring, settings.options)
    if isinstance(flow, Factorised) and any(column.coarse for column in columns.columns):
        flow.read_centres(Centres(columns))
    if settings.entry.mixed:
        return IncompleteDensity(cast(Factorised, flow)), options
    return Density(cast(Flow, flow)), options
