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

from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.models.budget import Options
from bnflow_cli.models.families import grf, grf_plus
from bnflow_cli.models.families.gaussian import LinearGaussian, LinearGenerator
from bnflow_cli.models.families.vae import Vae, choose_vae_width
from bnflow_cli.models.flow import Chain
from bnflow_cli.models.wiring import Wiring


def _wirings(dag: Dag, options: Options) -> tuple[Wiring, Wiring]:
    choose_vae_width(dag, options)
    conditioned = any(parent not in dag.latent for node in dag.latents for parent in dag.parents[node])
    encoder = Wiring.of(faithful_inverse(dag), dag.latents, dag.observed)
    return encoder, Wiring.of(dag, dag.latents, dag.observed if conditioned else ())


def build(dag: Dag, options: Options) -> Vae:
    encoder, prior = (
        grf.build(wiring, options | {"budget": None, "hidden_layers": 1}) for wiring in _wirings(dag, options)
    )
    return Vae(dag, encoder, prior, options)


def build_plus(dag: Dag, options: Options) -> Vae:
    inverse, forward = _wirings(dag, options)
    encoder, prior = (grf_plus.plus_stack(wiring, options | {"budget": None}) for wiring in (inverse, forward))
    return Vae(
        dag,
        Chain([encoder, LinearGenerator(inverse)]),
        Chain([LinearGaussian(forward, options["backend"]), prior]),
        options,
        skip=True,
    )
