"""The form that every variational autoencoder has."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bnflow_cli.graph.dag import Dag, generations
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.mlp import ShallowMlp
from bnflow_cli.models.wiring import Wiring


def choose_vae_width(dag: Dag, options: Options) -> None:
    """Settle on the paper's 100 units, and on its 200 for Arth's 40 latents."""
    options["width"] = options["width"] or max(100, 5 * len(dag.latents))


class Vae(nn.Module):
    """An encoder, a prior and a decoder, over the latents z and the observed nodes x.

    The encoder takes noise to z, given x. The prior takes z to noise, given those x that are parents of a latent.
    The decoder gives each x's mean and log-sd from its parents, and with `skip` has a linear path to the mean.
    """

    def __init__(self, dag: Dag, encoder: Flow, prior: Flow, options: Options, skip: bool = False) -> None:
        super().__init__()
        self.dag = dag
        self.encoder = encoder
        self.prior = prior
        wiring = Wiring.of(dag, (*dag.latents, *dag.observed))
        observed = slice(len(dag.latents), None)
        self.decoder = ShallowMlp(
            wiring.size, wiring.parents[observed] * 2, options["width"], "relu", options["backend"]
        )
        self.skip = MaskedLayer(wiring.adjacency()[observed], gain=0.1) if skip else None

    def prior_context(self, x: Tensor) -> Tensor | None:
        """Return x, if the prior reads it."""
        return x if self.prior.wiring.context else None

    def decode(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each observed node's mean and log-sd."""
        inputs = torch.cat([z, x], dim=1)
        mean, log_sd = self.decoder(inputs).chunk(2, dim=1)
        return mean if self.skip is None else mean + self.skip(inputs), log_sd

    def decode_vjp(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor, Tensor], list[Tensor]]]:
        """Return what `decode` does, and a pullback to the gradients of z and then of the parameters."""
        inputs = torch.cat([z, x], dim=1)
        outputs, through_decoder = self.decoder.vjp(inputs)
        mean, log_sd = outputs.chunk(2, dim=1)
        skip = self.skip

        def pullback(by_mean: Tensor, by_log_sd: Tensor) -> list[Tensor]:
            by_weights, by_inputs = through_decoder(torch.cat([by_mean, by_log_sd], dim=1))
            if skip is None:
                return [by_inputs[:, : z.shape[1]], by_weights.view(-1)]
            by_skip, through_skip = skip.pullback(inputs, by_mean)
            return [(by_inputs + through_skip)[:, : z.shape[1]], by_weights.view(-1), by_skip]

        return mean if skip is None else mean + skip(inputs), log_sd, pullback

    @torch.no_grad()
    def generate(self, latent_noise: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the z and x that this noise gives. Where observed nodes have children, a pass settles a generation."""
        feedback = any(self.dag.children[node] for node in self.dag.observed)
        x = torch.zeros_like(noise)
        for _ in range(len(generations(self.dag.parents)) if feedback else 1):
            z = self.prior.inverse(latent_noise, self.prior_context(x))
            mean, log_sd = self.decode(z, x)
            x = mean + log_sd.exp() * noise
        return z, x
