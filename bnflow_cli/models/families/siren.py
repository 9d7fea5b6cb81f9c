"""SIReN-VAE (Mouton & Kroon 2023, section 4), and `siren-plus`.

The encoder is a generative GRF on the graph's faithful inverse, the prior a normalizing GRF on the graph,
and the decoder is masked. `siren-plus` has grf-plus's blocks and three masked linear paths, which a linear
network needs nothing beyond: z = (I - A)^-1 (s u + B x + b) after the encoder, z - L z before the prior, and
a skip to the decoder's mean.

    >>> from bnflow_cli.models.registry import MODELS
    >>> dag = Dag({"z": (), "a": ("z",), "b": ("z",)}, frozenset("z"))
    >>> build(dag, MODELS["siren-vae"].resolve({})).encoder.wiring
    Wiring(parents=((1, 2),), context=2, levels=())
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.kernels.fused import Vjp
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.autoencoder import Vae, choose_vae_width
from bnflow_cli.models.entry import Options
from bnflow_cli.models.families import grf, grf_plus
from bnflow_cli.models.families.gaussian import LinearGaussian
from bnflow_cli.models.flow import Chain, Flow, or_empty, with_context
from bnflow_cli.models.wiring import Wiring


class LinearGenerator(Flow):
    """A linear Gaussian network run from noise to values, in one differentiable step."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        self.network = LinearGaussian(wiring)

    def _run(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the values, the noise that drives them, and (I - A)^-1."""
        layer = self.network.layer
        size = self.wiring.size
        edges, from_context = layer.matrices()[0].tensor_split([size], dim=1)
        driving = x * self.network.log_sd.exp()
        # (I - A)^-1 = (I + A)(I + A^2)(I + A^4)..., which ends because no path is longer than the graph is deep.
        paths = torch.eye(size, dtype=edges.dtype, device=edges.device)
        for doubling in range((len(self.wiring.generations) - 1).bit_length()):
            edges = edges @ edges if doubling else edges
            paths = torch.addmm(paths, paths, edges)
        shift = F.linear(or_empty(context, x), from_context, layer.bias[0])
        return F.linear(driving + shift, paths), driving, paths

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the values that the noise x gives, and the log of their scaling."""
        return self._run(x, context)[0], self.network.log_sd.expand_as(x)

    def vjp(self, x: Tensor, context: Tensor | None = None) -> Vjp:
        """Return the same, and its pullback."""
        values, driving, paths = self._run(x, context)
        log_sd = self.network.log_sd

        def pullback(by_values: Tensor, by_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            by_driving = by_values @ paths
            by_layer, by_inputs = self.network.layer.pullback(with_context(values, context), by_driving)
            by_log_sd = torch.addcmul(by_log_diag, by_driving, driving).sum(0)
            return torch.cat([by_log_sd, by_layer]), by_driving * log_sd.exp(), by_inputs[:, x.shape[1] :]

        return values, log_sd.expand_as(x), pullback

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Return the noise behind the values."""
        return self.network(y, context)[0]


def _wirings(dag: Dag) -> tuple[Wiring, Wiring]:
    """Return the encoder's wiring and the prior's."""
    conditioned = any(parent not in dag.latent for node in dag.latents for parent in dag.parents[node])
    encoder = Wiring.of(faithful_inverse(dag), dag.latents, dag.observed)
    return encoder, Wiring.of(dag, dag.latents, dag.observed if conditioned else ())


def build(dag: Dag, options: Options) -> Vae:
    """Build the paper's SIReN-VAE."""
    choose_vae_width(dag, options)
    flow_options = options | {"budget": None, "hidden_layers": 1}
    encoder, prior = (grf.build(wiring, flow_options) for wiring in _wirings(dag))
    return Vae(dag, encoder, prior, options)


def build_plus(dag: Dag, options: Options) -> Vae:
    """Build `siren-plus`."""
    choose_vae_width(dag, options)
    inverse, forward = _wirings(dag)
    encoder, prior = (grf_plus.build_stack(wiring, options | {"budget": None}) for wiring in (inverse, forward))
    linear_encoder = LinearGenerator(inverse)
    linear_prior = LinearGaussian(forward, options["backend"])
    return Vae(dag, Chain([encoder, linear_encoder]), Chain([linear_prior, prior]), options, skip=True)
