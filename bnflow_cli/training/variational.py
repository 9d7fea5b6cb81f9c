"""What amortised inference and the VAEs share: a flow from noise to the latents z, given the observed x."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from bnflow_cli.models.flow import Flow
from bnflow_cli.training.objective import Objective


class Variational(Objective):
    # Draws for each row, in the figures that are reported.
    samples = 50

    @property
    @abstractmethod
    def encoder(self) -> Flow: ...

    @abstractmethod
    def log_joint(self, z: Tensor, x: Tensor) -> Tensor:
        """log p(z, x) for each row."""

    @abstractmethod
    def sample_jointly(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """New latents, and the observed nodes that go with them."""

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return self.sample_jointly(count, generator)[1]

    def noise(self, x: Tensor) -> Tensor:
        return self.encoder.base.sample(len(x), self.encoder.wiring.size, None, x.device)

    def posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """A draw for each row, and each latent's term of log q(z | x)."""
        noise = self.noise(x)
        z, log_diag = self.encoder(noise, x)
        return z, self.encoder.base.log_prob(noise) - log_diag

    def log_weights(self, rows: Tensor, samples: int) -> Tensor:
        """log p(z, x) - log q(z | x), as [samples, rows]. Many samples are drawn a few at a time."""
        at_once, parts = max(1, self.chunk_rows // len(rows)), []
        for first in range(0, samples, at_once):
            x = rows.repeat(min(at_once, samples - first), 1)
            z, log_q = self.posterior(x)
            parts.append((self.log_joint(z, x) - log_q.sum(1)).view(-1, len(rows)))
        return torch.cat(parts)

    def log_prob(self, rows: Tensor) -> Tensor:
        """The importance-weighted estimate of log p(x)."""
        return log_mean_exp(self.log_weights(rows, self.samples))


def log_mean_exp(values: Tensor) -> Tensor:
    return values[0] if len(values) == 1 else values.logsumexp(0) - math.log(len(values))
