"""The structures that a VAE is compared on (Mouton & Kroon 2023, section 5.2)."""

import random

from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.variants import with_structure


def with_latent_structure(dag: Dag, structure: str, seed: int) -> Dag:
    """Return a VAE's graph with other edges.

    `full` is a complete DAG over the latents, each a parent of every observed node. `random` draws the true
    number of edges from those. The other structures are as for a flow.
    """
    if structure not in ("full", "random"):
        return with_structure(dag, structure, seed)
    latents = [node for node in dag.order if node in dag.latent]
    edges = [(parent, child) for k, parent in enumerate(latents) for child in (*latents[k + 1 :], *dag.observed)]
    if structure == "random":
        edges = random.Random(seed).sample(edges, min(len(dag.edges), len(edges)))
    return Dag.from_edges(edges, dag.nodes, dag.latent)
