"""Amortised inference, in which a flow learns the posterior of a spec's latents against the spec's true density.

The ELBO never leaves a mode that it has settled in, and Adam's first steps can throw a deep flow into a false one.
Training therefore starts on the tempered target p(z, x)^beta r(z)^(1 - beta), with beta rising geometrically to 1.
The reference r is an independent normal for each latent, with its prior's mean and sd, and so has a single mode.
"""

import math
from typing import cast

import numpy as np
import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.simulate import simulate
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.distributions import log_density
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.training.objectives.true_joint import ROWS_FOR_SCALING, TrueJoint
from bnflow_cli.training.objectives.variational import Variational, importance_log_weights
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.slopes import Terms

TEMPERED_UPDATES = 2_000


def first_beta(spec: Spec) -> float:
    """Return the power of the joint density at which latents shuffled among the rows cost about one nat each."""
    rows = simulate(spec, ROWS_FOR_SCALING, 0)
    matched = {node: rows[node].to_numpy() for node in spec.dag.nodes}
    generator = np.random.default_rng(0)
    shuffled = matched | {node: generator.permutation(matched[node]) for node in spec.dag.latents}
    with np.errstate(all="ignore"):
        costs = log_density(spec, matched) - log_density(spec, shuffled)
    size = len(spec.dag.latents)
    return size / max(size, float(np.median(costs[np.isfinite(costs)])))


class Inference(TrueJoint, Variational):
    """The ELBO of a flow against a known model."""

    samples = 20
    beta: Tensor

    def __init__(self, flow: Flow, spec: Spec, columns: Columns, raw: bool, tempering: int | None = None) -> None:
        super().__init__(spec, columns, raw)
        self.flow = flow
        self.tempered_updates = TEMPERED_UPDATES if tempering is None else tempering
        self.beta_growth: float | None = None
        # It changes in place, so that an update replayed from a CUDA graph advances it too.
        self.register_buffer("beta", torch.ones(()), persistent=False)

    @property
    def encoder(self) -> Flow:
        """The flow from noise to z."""
        return self.flow

    def begin_warmup(self, updates_per_epoch: int, epochs: int | None) -> int:
        """Temper the target, for no more than a quarter of the epochs."""
        updates = self.tempered_updates
        if epochs is not None:
            updates = min(updates, epochs // 4 * updates_per_epoch)
        if updates:
            first = first_beta(self.spec)
            self.beta.fill_(first)
            self.beta_growth = first ** (-1 / updates)
        return math.ceil(updates / updates_per_epoch)

    def end_warmup(self) -> None:
        """Aim at the true density."""
        self.beta_growth = None

    @property
    def warming_up(self) -> bool:
        """Whether the target is tempered."""
        return self.beta_growth is not None

    def loss(self, terms: Terms, weights: Tensor | None) -> Tensor:
        """Return the negative ELBO, of the tempered target while that lasts."""
        elbo = importance_log_weights(terms, weights)
        if self.beta_growth is None or not self.training:
            return -elbo
        _, _, entropy, z = terms
        log_reference = -0.5 * ((z - self.prior_mean) / self.prior_sd).square()
        beta = self.beta.mul_(self.beta_growth).clamp_(max=1)
        return -torch.lerp((log_reference + entropy).sum(1), elbo, beta)

    def measures(self, batch: Batch, generator: Generator | None = None) -> dict[str, Tensor]:
        """Return `neg_elbo`."""

        def elbo(chunk: Batch, generator: Generator | None) -> Tensor:
            return self.log_weights(chunk, self.samples, generator).mean(0)

        return {"neg_elbo": -self.evaluate(elbo, batch, generator)}

    def sample_jointly(self, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """Draw the observed nodes from the spec, and then latents from the flow's posterior for them."""
        x = self.simulate_observed(count, int(torch.randint(2**31, (), generator=generator, device=generator.device)))
        return self.posterior(x, generator), x

    def sample_with_latents(self, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """The latents are the spec's own."""
        z, x = self.sample_jointly(count, generator)
        return x, self.latent_units(z)

    def inversion_case(self, rows: Tensor, generator: Generator | None = None) -> tuple[Flow, Tensor, Tensor | None]:
        """The flow takes noise, given the rows."""
        return self.flow, self.noise(rows, generator), rows


def build(settings: Settings, spec: Spec, structure: Dag, columns: Columns) -> tuple[Inference, Options]:
    """Build the settings' flow on the faithful inverse of the structure."""
    wiring = Wiring.of(faithful_inverse(structure), structure.latents, structure.observed)
    flow, options = settings.entry.build(wiring, settings.options)
    return Inference(cast(Flow, flow), spec, columns, settings.raw, settings.tempering), options
