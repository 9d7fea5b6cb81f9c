"""What the training loop and the commands ask of a model, whatever its task."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.mlp import ShallowMlp
from bnflow_cli.models.stack import ResidualStack
from bnflow_cli.training.update import Gradient, Trainable

Terms = Sequence[Tensor]
# The terms, and a pullback from their gradients to that of every parameter, as one vector.
TermsVjp = tuple[Terms, Callable[..., Tensor]]


class LinearLoss:
    """A mean loss that autograd has found to be linear in its terms."""

    def __init__(self, intercept: Tensor, slopes: Sequence[Tensor | None]) -> None:
        self.intercept = intercept.view(1)
        self.slopes = [None if slope is None else slope.contiguous() for slope in slopes]
        self.rows = [None if slope is None else slope.view(1, -1) for slope in self.slopes]

    def at(self, terms: Terms) -> tuple[Tensor, Sequence[Tensor | None]]:
        """Return the loss at these terms, and its slopes."""
        loss = self.intercept
        for row, term in zip(self.rows, terms, strict=True):
            if row is not None:
                loss = torch.addmv(loss, row, term.reshape(-1))
        return loss[0], self.slopes


class Objective(Trainable):
    """A model with its loss. All rows and densities are in the model's units.

    The model gives the `terms` of its log-densities, cell by cell, and `loss` makes each row's loss of them.
    Autograd always differentiates `loss`, so that it is written once. Only the way from the terms back to the
    parameters has a second, faster form: on a small batch, autograd there would cost as much as the kernels.
    """

    decay_times_rows = 0.0

    def __init__(self) -> None:
        super().__init__()
        self._linear_losses: dict[torch.Size, LinearLoss] = {}

    def train(self, mode: bool = True) -> Self:
        """Each epoch differentiates the loss anew, as it or the device may have changed."""
        self._linear_losses.clear()
        return super().train(mode)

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

    @property
    def warming_up(self) -> bool:
        """Whether the loss changes from one update to the next."""
        return False

    def direct_gradient(self, batch: Batch, generator: Generator | None = None) -> Gradient | None:
        """Differentiate the loss by its terms, and pull that back by hand."""
        with torch.set_grad_enabled(False):
            found = self.terms_vjp(batch, generator)
            if found is None:
                return None
            terms, pullback = found
            loss, by_terms = self._differentiate(terms, batch.weights)
            return loss, pullback(*by_terms)

    def _differentiate(self, terms: Terms, weights: Tensor | None) -> tuple[Tensor, Sequence[Tensor | None]]:
        """Return the mean loss and its gradient by each term.

        Even this much autograd is a quarter of a small update. But most losses are linear in their terms, and the
        slopes of such a loss serve for every later batch of that size.
        """
        repeats = weights is None and not self.warming_up
        size = terms[0].shape
        if repeats and size in self._linear_losses:
            return self._linear_losses[size].at(terms)
        with torch.enable_grad():
            leaves = [term.detach().requires_grad_() for term in terms]
            loss = self.loss(leaves, weights).mean()
            slopes = torch.autograd.grad(loss, leaves, create_graph=repeats, allow_unused=True)
        if repeats and not any(slope is not None and slope.requires_grad for slope in slopes):
            intercept = self.loss([torch.zeros_like(term) for term in terms], None).mean()
            self._linear_losses[size] = LinearLoss(intercept, slopes)
        return loss.detach(), [None if slope is None else slope.detach() for slope in slopes]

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
