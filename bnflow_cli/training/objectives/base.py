"""What the training loop and the commands ask of a model, whatever its task."""

from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.mlp import ShallowMlp
from bnflow_cli.models.stack import ResidualStack
from bnflow_cli.training.slopes import SlopeCache, Terms, differentiate
from bnflow_cli.training.update import Gradient, Trainable

# The terms, and a pullback from their gradients to that of every parameter, as one vector.
TermsVjp = tuple[Terms, Callable[..., Tensor]]


class Objective(Trainable):
    """A model with its loss. All rows and densities are in the model's units.

    The model gives the `terms` of its log-densities, cell by cell, and `loss` makes each row's loss of them.
    Autograd always differentiates `loss`, so that it is written once. Only the way from the terms back to the
    parameters has a second, faster form: on a small batch, autograd there would cost as much as the kernels.
    """

    decay_times_rows = 0.0
    # Whether it gives a cell its exact probability. If not, it needs finite cells, and sees noise across each.
    takes_cells = False

    @abstractmethod
    def terms(self, batch: Batch, generator: Generator | None) -> Terms:
        """Return the terms from which the loss is made."""

    @abstractmethod
    def terms_vjp(self, batch: Batch, generator: Generator | None) -> TermsVjp | None:
        """Return the same terms and their pullback, if every part of the model has one. Autograd is off."""

    @abstractmethod
    def loss(self, terms: Terms, weights: Tensor | None) -> Tensor:
        """Return each row's loss, given the weights of the batch's cells."""

    @abstractmethod
    def log_prob(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's log-density, or an estimate of it."""

    @abstractmethod
    def sample(self, count: int, generator: Generator) -> Tensor:
        """Draw new rows. One that could not be made holds NaN."""

    @abstractmethod
    def inversion_case(self, rows: Tensor, generator: Generator | None = None) -> tuple[Flow, Tensor, Tensor | None]:
        """Return the flow that an inversion study inverts, with its inputs and context for these rows."""

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's loss."""
        return self.loss(self.terms(batch, generator), batch.weights)

    def start_from(self, batch: Batch) -> None:
        """Move to a good start for training on these rows."""

    @property
    def warming_up(self) -> bool:
        """Whether the loss changes from one update to the next."""
        return False

    def direct_gradient(self, batch: Batch, generator: Generator | None, cache: SlopeCache) -> Gradient | None:
        """Differentiate the loss by its terms, and pull that back by hand."""

        def mean_loss(terms: Terms) -> Tensor:
            return self.loss(terms, batch.weights).mean()

        with torch.set_grad_enabled(False):
            found = self.terms_vjp(batch, generator)
            if found is None:
                return None
            terms, pullback = found
            if batch.weights is None and not self.warming_up:
                loss, slopes = cache.differentiate(mean_loss, terms)
            else:
                loss, slopes = differentiate(mean_loss, terms)
            return loss, pullback(*slopes)

    def sample_with_latents(self, count: int, generator: Generator) -> tuple[Tensor, Tensor | None]:
        """Draw new rows. Also return their latents in the spec's units, if those mean something to a user."""
        return self.sample(count, generator), None

    def measures(self, batch: Batch, generator: Generator | None = None) -> dict[str, Tensor]:
        """Return each row's figures for the run's report, by the name of their column."""
        return {"nll": -self.evaluate(self.log_prob, batch, generator)}

    def decay(self, rows: int) -> dict[Tensor, Tensor]:
        """Decay the weights out of the hidden units, and more so with fewer rows."""
        rates: dict[Tensor, Tensor] = {}
        for module in self.modules():
            if self.decay_times_rows and isinstance(module, ResidualStack | ShallowMlp):
                writes = module.layout.tables.writes
                rates[module.weights] = torch.zeros_like(module.weights)
                rates[module.weights][:, writes[0] : writes[-1]] = self.decay_times_rows / rows
        return rates
