"""Amortised inference: a flow learns the posterior of a spec's latents, against the spec's true joint density.

The ELBO never leaves a mode that it has settled in, and Adam's first steps can throw a deep flow into a false one.
Training therefore starts on the tempered target p(z, x)^beta r(z)^(1 - beta), with beta rising geometrically to 1.
The reference r is an independent normal for each latent, with its prior's mean and sd, and so has a single mode.
"""

import math

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.simulate import simulate
from bnflow_cli.graph.distributions import log_density
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.flow import Flow
from bnflow_cli.training.variational import Variational

ROWS_FOR_SCALING = 10_000
# A spec's formulas are many tiny operations. With few latents, differences in numpy's float64 are several times as
# fast as autograd, and as accurate as the float32 that they end in, unless a node's mean is many sds from 0.
MOST_DIFFERENCED, STEP, FARTHEST_MEAN = 16, 1e-7, 1e3
TEMPERED_UPDATES = 2_000


def first_beta(spec: Spec) -> float:
    """Return the power of the joint density at which latents drawn without regard to each other or to the observed
    nodes cost about one nat each. The tighter the spec's links are, the lower it is."""
    rows = simulate(spec, ROWS_FOR_SCALING, 0)
    matched = {node: rows[node].to_numpy() for node in spec.dag.nodes}
    generator = np.random.default_rng(0)
    shuffled = matched | {node: generator.permutation(matched[node]) for node in spec.dag.latents}
    with np.errstate(all="ignore"):
        costs = log_density(spec, matched) - log_density(spec, shuffled)
    size = len(spec.dag.latents)
    return size / max(size, float(np.median(costs[np.isfinite(costs)])))


class Inference(Variational):
    """Its nodes are the latents and then the observed. Latents are z-scored by their prior, unless `raw`."""

    samples = 20
    shift: Tensor
    scale: Tensor
    whitening: Tensor | None
    prior_mean: Tensor
    prior_sd: Tensor
    beta: Tensor

    def __init__(self, flow: Flow, spec: Spec, columns: Columns, raw: bool, tempering: int | None = None) -> None:
        super().__init__()
        self.flow, self.spec, self.names = flow, spec, (*spec.dag.latents, *columns.names)
        prior = simulate(spec, ROWS_FOR_SCALING, 0)[list(spec.dag.latents)]
        shift = np.array([*(prior.mean() * (not raw)), *(column.shift for column in columns.columns)])
        scale = np.array([*(prior.std() ** (not raw)), *(column.scale for column in columns.columns)])
        self.register_buffer("shift", torch.from_numpy(shift))
        self.register_buffer("scale", torch.from_numpy(scale))
        self.constant, whitening = float(np.log(scale).sum()), None
        if system := linear_system(spec):
            # One product in place of several operations for each node.
            order = [spec.dag.nodes.index(name) for name in self.names]
            residual = (np.eye(len(order)) - system.weights)[:, order] / system.sd[:, None]
            offset = residual @ shift - system.intercept / system.sd
            whitening = torch.from_numpy(np.vstack([(residual * scale).T, offset])).float()
            self.constant -= float(np.log(system.sd * math.sqrt(2 * math.pi)).sum())
        self.register_buffer("whitening", whitening)
        resolved = (np.abs(shift) < FARTHEST_MEAN * scale).all()
        self.differenced = whitening is None and len(spec.dag.latents) <= MOST_DIFFERENCED and bool(resolved)
        size = len(spec.dag.latents)
        in_model_units = torch.tensor((prior.to_numpy() - shift[:size]) / scale[:size])
        self.register_buffer("prior_mean", in_model_units.mean(0).float(), persistent=False)
        self.register_buffer("prior_sd", in_model_units.std(0).float(), persistent=False)
        # A tensor that changes in place, so that an update replayed from a CUDA graph advances it too.
        self.register_buffer("beta", torch.ones(()), persistent=False)
        self.tempering = TEMPERED_UPDATES if tempering is None else tempering
        self.beta_growth: float | None = None

    @property
    def encoder(self) -> Flow:
        return self.flow

    def log_joint(self, z: Tensor, x: Tensor) -> Tensor:
        values = torch.cat([z, x], dim=1)
        if self.whitening is not None:
            noise = torch.addmm(self.whitening[-1], values, self.whitening[:-1])
            return torch.rsub(noise.square().sum(1), self.constant, alpha=0.5)
        by_name = dict(zip(self.names, torch.addcmul(self.shift, values, self.scale).unbind(1), strict=True))
        return (log_density(self.spec, by_name, torch) + self.constant).to(z.dtype)

    def begin_warmup(self, updates_per_epoch: int, epochs: int | None) -> int:
        """Temper for `tempering` updates, but for no more than a quarter of the epochs."""
        updates = self.tempering
        if epochs is not None:
            updates = min(updates, epochs // 4 * updates_per_epoch)
        if updates:
            first = first_beta(self.spec)
            self.beta.fill_(first)
            self.beta_growth = first ** (-1 / updates)
        return math.ceil(updates / updates_per_epoch)

    def end_warmup(self) -> None:
        self.beta_growth = None

    def _next_beta(self) -> Tensor | None:
        """Advance beta by one update and return it. Return None where the target is the true joint density."""
        if self.beta_growth is None or not self.training:
            return None
        return self.beta.mul_(self.beta_growth).clamp_(max=1)

    def _reference_energy(self, z: Tensor) -> Tensor:
        """Return -log r(z) for each row, up to a constant."""
        return ((z - self.prior_mean) / self.prior_sd).square().sum(1) / 2

    def loss(self, rows: Tensor) -> Tensor:
        z, log_q = self.posterior(rows)
        energy = -self.log_joint(z, rows)
        beta = self._next_beta()
        if beta is not None:
            energy = beta * energy + (1 - beta) * self._reference_energy(z)
        return log_q.sum(1) + energy

    def _energy_and_gradient(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of -log p(z, x), and its gradient by z."""
        rows, size = z.shape
        if not self.differenced:
            with torch.enable_grad():
                energy = self.log_joint(z.requires_grad_(), x).mean().neg()
            return energy.detach(), torch.autograd.grad(energy, z)[0]
        moves = STEP * np.eye(len(self.names), size + 1, 1)[..., None]  # none, and then each latent's
        values = (torch.cat([z, x], dim=1).numpy().T[:, None] + moves) * self.scale.numpy()[:, None, None]
        with np.errstate(all="ignore"):
            by_name = dict(zip(self.names, values + self.shift.numpy()[:, None, None], strict=True))
            energies = -log_density(self.spec, by_name)
            gradient = (energies[1:] - energies[0]).T / (STEP * rows)
            return z.new_tensor(energies[0].mean() - self.constant), torch.from_numpy(gradient.astype(np.float32))

    def direct_gradient(self, rows: Tensor) -> tuple[Tensor, Tensor] | None:
        """A GPU replays the whole update, and would gain nothing."""
        if rows.is_cuda or (direct := self.flow.vjp(noise := self.noise(rows), rows)) is None:
            return None
        z, log_diag, pullback = direct
        energy, by_z = self._energy_and_gradient(z, rows)
        beta = self._next_beta()
        if beta is not None:
            energy = beta * energy + (1 - beta) * self._reference_energy(z).mean()
            by_z = beta * by_z + (1 - beta) * (z - self.prior_mean) / self.prior_sd.square() / len(rows)
        loss = energy + (self.flow.base.log_prob(noise) - log_diag).sum() / len(rows)
        return loss, pullback(by_z, torch.full_like(z, -1 / len(rows)))[0].view(-1)

    def measures(self, rows: Tensor) -> dict[str, Tensor]:
        return {"neg_elbo": self.evaluate(lambda chunk: -self.log_weights(chunk, self.samples).mean(0), rows)}

    def latent_units(self, z: Tensor) -> Tensor:
        """From the model's units to the spec's."""
        size = z.shape[-1]
        return self.shift[:size].to(z.device) + z * self.scale[:size].to(z.device)

    def sample_jointly(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The observed nodes from the spec, after latents from the flow's posterior for them."""
        size, device = self.flow.wiring.size, generator.device
        seed = int(torch.randint(2**31, (), generator=generator, device=device))
        observed = torch.tensor(simulate(self.spec, count, seed)[list(self.names[size:])].to_numpy(), device=device)
        x = ((observed - self.shift[size:]) / self.scale[size:]).float()
        return self.flow(self.flow.base.sample(count, size, generator, device), x)[0], x

    def inversion_case(self, rows: Tensor) -> tuple[Flow, Tensor, Tensor | None]:
        return self.flow, self.noise(rows), rows
