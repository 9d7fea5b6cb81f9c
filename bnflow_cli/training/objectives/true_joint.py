"""A spec's true joint density, node by node, in a model's units."""

from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.simulate import simulate
from bnflow_cli.graph.distributions import Vector
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.bases import LOG_ROOT_TWO_PI
from bnflow_cli.training.objectives.variational import JointVjp

ROWS_FOR_SCALING = 10_000
# A spec's formulas are many tiny operations. With few latents, differences in numpy's float64 are several times as
# fast as autograd, and as accurate as the float32 that they end in, unless a node's mean is many sds from 0.
MOST_DIFFERENCED = 16
DIFFERENCE = 1e-7
FARTHEST_MEAN = 1e3


class TrueJoint(nn.Module):
    """Its nodes are the latents and then the observed. Latents are z-scored by their prior, unless `raw` is set."""

    shift: Tensor
    scale: Tensor
    prior_mean: Tensor
    prior_sd: Tensor
    constants: Tensor  # what each node's term adds to the part that varies
    whitening: Tensor | None  # a linear Gaussian spec's map from the values, and a last 1, to each node's noise
    places: Tensor  # each node's place in the spec

    def __init__(self, spec: Spec, columns: Columns, raw: bool) -> None:
        super().__init__()
        self.spec = spec
        self.names = (*spec.dag.latents, *columns.names)
        self.n_latents = len(spec.dag.latents)
        rows = simulate(spec, ROWS_FOR_SCALING, 0)
        prior = rows[list(spec.dag.latents)]
        latent_shift = np.zeros(self.n_latents) if raw else prior.mean().to_numpy()
        latent_scale = np.ones(self.n_latents) if raw else prior.std().to_numpy()
        shift = np.array([*latent_shift, *(column.shift for column in columns.columns)])
        scale = np.array([*latent_scale, *(column.scale for column in columns.columns)])
        places = [spec.dag.nodes.index(name) for name in self.names]
        constants = np.log(scale)
        whitening = None
        system = linear_system(spec)
        if system:
            # This makes one product in place of several operations for each node.
            residual = (np.eye(len(places)) - system.weights)[:, places] / system.sd[:, None]
            offset = residual @ shift - system.intercept / system.sd
            whitening = torch.from_numpy(np.vstack([(residual * scale).T, offset])).float()
            constants -= np.log(system.sd[places]) + LOG_ROOT_TWO_PI
        else:
            values = {name: rows[name].to_numpy()[:1] for name in self.names}
            constants += [spec.distributions[name].log_density(values[name], values, np)[1] for name in self.names]
        self.register_buffer("shift", torch.from_numpy(shift))
        self.register_buffer("scale", torch.from_numpy(scale))
        self.register_buffer("whitening", whitening)
        latents = torch.tensor((prior.to_numpy() - latent_shift) / latent_scale)
        self.register_buffer("prior_mean", latents.mean(0).float(), persistent=False)
        self.register_buffer("prior_sd", latents.std(0).float(), persistent=False)
        self.register_buffer("constants", torch.from_numpy(constants).float(), persistent=False)
        self.register_buffer("places", torch.tensor(places), persistent=False)
        self.differenced = self.n_latents <= MOST_DIFFERENCED and bool((np.abs(shift) < FARTHEST_MEAN * scale).all())

    def latent_units(self, z: Tensor) -> Tensor:
        """Take latents from the model's units to the spec's."""
        return self.shift[: self.n_latents] + z * self.scale[: self.n_latents]

    def simulate_observed(self, count: int, seed: int) -> Tensor:
        """Draw rows of the observed nodes from the spec."""
        observed = slice(self.n_latents, None)
        rows = self.shift.new_tensor(simulate(self.spec, count, seed)[list(self.names[observed])].to_numpy())
        return ((rows - self.shift[observed]) / self.scale[observed]).float()

    def _split(self, varying: Tensor) -> tuple[Tensor, Tensor]:
        terms = varying.float() + self.constants
        log_prior, log_likelihood = terms.split_with_sizes([self.n_latents, len(self.names) - self.n_latents], dim=1)
        return log_likelihood, log_prior

    def _formulas(self, nodes: Vector, xp: ModuleType) -> Vector:
        """Return the part of each node's log-density that varies. The first axis, in and out, runs over the nodes."""
        values = dict(zip(self.names, nodes, strict=True))
        return xp.stack([self.spec.distributions[name].log_density(values[name], values, xp)[0] for name in self.names])

    def _whiten(self, whitening: Tensor, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each node's noise, and its slopes by the latents."""
        ordered = whitening.index_select(1, self.places)
        return torch.addmm(ordered[-1], torch.cat([z, x], dim=1), ordered[:-1]), ordered[: self.n_latents]

    def joint_terms(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the observed nodes' terms of log p(z, x), and the latents'."""
        if self.whitening is not None:
            noise, _ = self._whiten(self.whitening, z, x)
            return self._split(-0.5 * noise.square())
        values = torch.addcmul(self.shift, torch.cat([z, x], dim=1), self.scale)
        return self._split(self._formulas(values.T, torch).T)

    def joint_vjp(self, z: Tensor, x: Tensor) -> JointVjp:
        """Return the same and their pullback: in closed form, by differences, or by autograd."""
        if self.whitening is not None:
            return self._linear_vjp(self.whitening, z, x)
        if self.differenced:
            return self._differenced_vjp(z, x)
        z = z.detach().requires_grad_()
        with torch.enable_grad():
            terms = self.joint_terms(z, x)
        return terms[0].detach(), terms[1].detach(), lambda *by_terms: list(torch.autograd.grad(terms, z, by_terms))

    def _linear_vjp(self, whitening: Tensor, z: Tensor, x: Tensor) -> JointVjp:
        noise, slopes = self._whiten(whitening, z, x)

        def pullback(by_likelihood: Tensor, by_prior: Tensor) -> list[Tensor]:
            return [-(torch.cat([by_prior, by_likelihood], dim=1) * noise) @ slopes.T]

        return *self._split(-0.5 * noise.square()), pullback

    def _differenced_vjp(self, z: Tensor, x: Tensor) -> JointVjp:
        moves = DIFFERENCE * np.eye(len(self.names), self.n_latents + 1, 1)  # none, and then each latent's
        values = torch.cat([z, x], dim=1).numpy().T[:, None] + moves[..., None]  # [nodes, moves, rows]
        with np.errstate(all="ignore"):
            terms = self._formulas(values * self.scale.numpy()[:, None, None] + self.shift.numpy()[:, None, None], np)
            differences = terms[:, 1:] - terms[:, :1]

        def pullback(by_likelihood: Tensor, by_prior: Tensor) -> list[Tensor]:
            by_terms = np.concatenate([by_prior.numpy(), by_likelihood.numpy()], axis=1)
            by_z = (by_terms.T[:, None] * differences).sum(0) / DIFFERENCE
            return [torch.from_numpy(by_z.T.astype(np.float32, order="C"))]

        return *self._split(torch.from_numpy(terms[:, 0].T)), pullback
