"""What amortised inference and the VAEs share: a flow from noise to the latents z, given the observed x."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch, weighted_sum
from bnflow_cli.models.flow import Flow
from bnflow_cli.training.objectives.base import Objective, TermsVjp
from bnflow_cli.training.slopes import Terms

# What `joint_terms` returns, and a pullback from their gradients to those of z and then of the parameters.
JointVjp = tuple[Tensor, Tensor, Callable[[Tensor, Tensor], list[Tensor]]]


class Draw(NamedTuple):
    """The terms of one draw from the posterior for each row."""

    log_likelihood: Tensor  # each observed node's log-density given its parents
    log_prior: Tensor  # the same for each latent
    entropy: Tensor  # each latent's term of -log q(z | x)
    z: Tensor


def importance_log_weights(terms: Terms, weights: Tensor | None, kl_weights: Tensor | None = None) -> Tensor:
    """Return log p(z, x) - log q(z | x) for each draw, with weights for the observed cells and the latents."""
    log_likelihood, log_prior, entropy, _ = terms
    return weighted_sum(log_likelihood, weights) + weighted_sum(log_prior + entropy, kl_weights)


def log_mean_exp(values: Tensor) -> Tensor:
    """Return the log of the mean of the exponentials, down the first axis."""
    return values.logsumexp(0) - math.log(len(values))


class Variational(Objective):
    """A bound on log p(x), from draws of the latents."""

    training_samples = 1  # the draws for each row in the loss
    samples = 50  # and in the figures that are reported

    @property
    @abstractmethod
    def encoder(self) -> Flow:
        """The flow from noise to z."""

    @abstractmethod
    def joint_terms(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the observed nodes' terms of log p(z, x), and the latents'."""

    @abstractmethod
    def joint_vjp(self, z: Tensor, x: Tensor) -> JointVjp | None:
        """Return the same and their pullback, if there is one."""

    @abstractmethod
    def sample_jointly(self, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """Draw new latents, and the observed nodes that go with them."""

    def sample(self, count: int, generator: Generator) -> Tensor:
        """Draw new rows of the observed nodes."""
        return self.sample_jointly(count, generator)[1]

    def latent_units(self, z: Tensor) -> Tensor:
        """Return latents in the units in which they are reported."""
        return z

    def noise(self, x: Tensor, generator: Generator | None) -> Tensor:
        """Draw the encoder's input for each row."""
        encoder = self.encoder
        return encoder.base.sample(x.shape[0], encoder.wiring.size, generator, x.device)

    def posterior(self, x: Tensor, generator: Generator | None) -> Tensor:
        """Draw latents for each row."""
        return self.encoder(self.noise(x, generator), x)[0]

    def draw(self, x: Tensor, generator: Generator | None) -> Draw:
        """Draw latents for each row, and return their terms."""
        noise = self.noise(x, generator)
        z, log_diag = self.encoder(noise, x)
        return Draw(*self.joint_terms(z, x), log_diag - self.encoder.base.log_prob(noise), z)

    def terms(self, batch: Batch, generator: Generator | None) -> Terms:
        """Return a `Draw` for each of `training_samples` copies of the rows."""
        return self.draw(batch.repeat(self.training_samples).values, generator)

    def terms_vjp(self, batch: Batch, generator: Generator | None) -> TermsVjp | None:
        """A GPU replays the whole update, and would gain nothing from a pullback."""
        if batch.values.is_cuda:
            return None
        x = batch.repeat(self.training_samples).values
        encoder = self.encoder
        noise = self.noise(x, generator)
        encoded = encoder.vjp(noise, x)
        if encoded is None:
            return None
        z, log_diag, through_encoder = encoded
        joint = self.joint_vjp(z, x)
        if joint is None:
            return None
        log_likelihood, log_prior, through_joint = joint

        def pullback(by_likelihood: Tensor, by_prior: Tensor, by_entropy: Tensor, by_z: Tensor | None) -> Tensor:
            through_z, *by_parameters = through_joint(by_likelihood, by_prior)
            by_encoder, _, _ = through_encoder(through_z if by_z is None else through_z + by_z, by_entropy)
            return torch.cat([by_encoder.view(-1), *by_parameters])

        return Draw(log_likelihood, log_prior, log_diag - encoder.base.log_prob(noise), z), pullback

    def log_weights(self, batch: Batch, samples: int, generator: Generator | None) -> Tensor:
        """Return [samples, rows] importance log-weights. Many samples are drawn a few at a time."""
        at_once = max(1, self.chunk_rows // len(batch))
        parts = []
        for first in range(0, samples, at_once):
            copies = batch.repeat(min(at_once, samples - first))
            parts.append(importance_log_weights(self.draw(copies.values, generator), copies.weights))
        return torch.cat(parts).view(samples, -1)

    def log_prob(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return the importance-weighted estimate of each row's log p(x)."""
        return log_mean_exp(self.log_weights(batch, self.samples, generator))
