"""The two baseline VAEs, which know no graph.

>>> import torch
>>> from bnflow_cli.models.registry import MODELS
>>> dag = Dag({"z": (), "a": ("z",), "b": ("z",)}, frozenset("z"))
>>> mean, log_sd = build_plain(dag, MODELS["vae"].resolve({})).decode(torch.zeros(5, 1), torch.zeros(5, 2))
>>> mean.shape
torch.Size([5, 2])
"""

from bnflow_cli.graph.dag import Dag
from bnflow_cli.models.autoencoder import Vae, choose_vae_width
from bnflow_cli.models.entry import Options
from bnflow_cli.models.families.gnf import GnfStep
from bnflow_cli.models.flow import Chain, Identity
from bnflow_cli.models.normalizers import Affine
from bnflow_cli.models.wiring import Wiring


def _build(dag: Dag, options: Options, steps: int) -> Vae:
    choose_vae_width(dag, options)
    size = len(dag.latents)

    def affine(parents: list[tuple[int, ...]], context: int) -> GnfStep:
        given = tuple(range(size, size + context))
        wiring = Wiring(tuple(latents + given for latents in parents), context)
        return GnfStep(wiring, Affine(), options["width"], "relu", options["backend"])

    independent: list[tuple[int, ...]] = [()] * size
    forwards = [tuple(range(node)) for node in range(size)]
    backwards = [tuple(range(node + 1, size)) for node in range(size)]
    orders = [backwards if step % 2 else forwards for step in range(steps)]
    encoder = Chain([affine(parents, len(dag.observed)) for parents in [independent, *orders]])
    prior = Chain([affine(parents, 0) for parents in orders]) if steps else Identity(Wiring(tuple(independent)))
    dense = Dag({node: () if node in dag.latent else dag.latents for node in dag.nodes}, dag.latent)
    return Vae(dense, encoder, prior, options)


def build_plain(dag: Dag, options: Options) -> Vae:
    """Build a VAE whose latents are independent and normal, in the prior and in the posterior."""
    return _build(dag, options, steps=0)


def build_autoregressive(dag: Dag, options: Options) -> Vae:
    """Build a VAE with an IAF after its encoder, and a MAF as its prior. Each step reverses the last one's order."""
    return _build(dag, options, options["blocks"])
