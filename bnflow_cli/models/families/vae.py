"""Variational autoencoders: the form that they share, and the two baselines that know no graph.

>>> from bnflow_cli.models.registry import MODELS
>>> dag = Dag({"z": (), "a": ("z",), "b": ("z",)}, frozenset("z"))
>>> mean, log_sd = build_plain(dag, MODELS["vae"].resolve({})).decode(torch.zeros(5, 1), torch.zeros(5, 2))
>>> mean.shape
torch.Size([5, 2])
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bnflow_cli.graph.dag import Dag
from bnflow_cli.kernels import fused
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.budget import Options
from bnflow_cli.models.families.gnf import Step
from bnflow_cli.models.flow import Chain, Flow
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.mlp import ShallowMlp
from bnflow_cli.models.normalizers import Affine
from bnflow_cli.models.wiring import Wiring


class Vae(nn.Module):
    """The encoder takes noise to the latents z, given the observed x. The prior takes z to noise, given those
    x that are parents of a latent. The decoder gives each x's mean and log-sd from its parents in [z, x]."""

    def __init__(self, dag: Dag, encoder: Flow, prior: Flow, options: Options, skip: bool = False) -> None:
        super().__init__()
        self.dag, self.encoder, self.prior = dag, encoder, prior
        parents = Wiring.of(dag, (*dag.latents, *dag.observed)).parents[len(dag.latents) :]
        self.decoder = ShallowMlp(len(dag.nodes), parents * 2, options["width"], "relu", options["backend"])
        adjacency = Wiring.of(dag, (*dag.latents, *dag.observed)).adjacency()[len(dag.latents) :]
        self.skip = MaskedLayer(adjacency, gain=0.1) if skip else None

    def prior_context(self, x: Tensor) -> Tensor | None:
        return x if self.prior.wiring.context else None

    def decode(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([z, x], dim=1)
        mean, log_sd = self.decoder(inputs).chunk(2, dim=1)
        return mean if self.skip is None else mean + self.skip(inputs), log_sd

    def decode_vjp(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor, Tensor], list[Tensor]]]:
        """`decode`, and a pullback to the gradients of z and then of the parameters."""
        inputs = torch.cat([z, x], dim=1)
        outputs, through_decoder = self.decoder.vjp(inputs)
        mean, log_sd = outputs.chunk(2, dim=1)

        def pullback(by_mean: Tensor, by_log_sd: Tensor) -> list[Tensor]:
            by_weights, by_inputs = through_decoder(torch.cat([by_mean, by_log_sd], dim=1))
            if self.skip is None:
                return [by_inputs[:, : z.shape[1]], by_weights.view(-1)]
            by_skip, through_skip = self.skip.pullback(inputs, by_mean)
            return [(by_inputs + through_skip)[:, : z.shape[1]], by_weights.view(-1), by_skip]

        return mean if self.skip is None else mean + self.skip(inputs), log_sd, pullback

    @torch.no_grad()
    def generate(self, latent_noise: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """One pass settles x, unless observed nodes have children: then each settles a further generation."""
        feedback = any(self.dag.children[node] for node in self.dag.observed)
        x = torch.zeros_like(noise)
        for _ in Wiring.of(self.dag, self.dag.nodes).generations if feedback else range(1):
            z = self.prior.inverse(latent_noise, self.prior_context(x))
            mean, log_sd = self.decode(z, x)
            x = mean + log_sd.exp() * noise
        return z, x


class Identity(Flow):
    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return x, torch.zeros_like(x)

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, fused.Pullback]:
        return x, torch.zeros_like(x), lambda by_y, _: (x.new_empty(0), by_y, x[:, :0])

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        return y


def choose_vae_width(dag: Dag, options: Options) -> None:
    """The paper's 100, and its 200 for Arth's 40 latents."""
    options["width"] = options["width"] or max(100, 5 * len(dag.latents))


def _baseline(dag: Dag, options: Options, steps: int) -> Vae:
    choose_vae_width(dag, options)
    size, observed = len(dag.latents), len(dag.observed)
    given = tuple(range(size, size + observed))

    def affine(parents: list[tuple[int, ...]], context: int) -> Step:
        wiring = Wiring(tuple(own + given[:context] for own in parents), context)
        return Step(wiring, Affine(), options["width"], "relu", options["backend"])

    orders = [[tuple(range(i + 1, size) if step % 2 else range(i)) for i in range(size)] for step in range(steps)]
    independent: list[tuple[int, ...]] = [()] * size
    encoder = Chain([affine(parents, observed) for parents in [independent, *orders]])
    prior = Chain([affine(parents, 0) for parents in orders]) if steps else Identity(Wiring(((),) * size))
    dense = Dag({node: () if node in dag.latent else dag.latents for node in dag.nodes}, dag.latent)
    return Vae(dense, encoder, prior, options)


def build_plain(dag: Dag, options: Options) -> Vae:
    """Independent normal latents, in the prior and in the posterior."""
    return _baseline(dag, options, steps=0)


def build_autoregressive(dag: Dag, options: Options) -> Vae:
    """An IAF after the encoder, and a MAF as the prior. Each step reverses the order of the last."""
    return _baseline(dag, options, options["blocks"])
