"""Other graphs over the same nodes, to measure what the true structure is worth."""

import math
import random
from collections.abc import Iterable
from itertools import combinations, product

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Dag, Edge

STRUCTURES = ("true", "full", "empty", "random", "rewired", "reduced", "coupling")


def with_structure(dag: Dag, structure: str, seed: int = 0) -> Dag:
    """Return the nodes and latents of `dag` with other edges. Only `random` and `rewired` use the seed."""
    if structure == "true":
        return dag
    return Dag.from_edges(_edges(dag, structure, random.Random(seed)), dag.nodes, dag.latent)


def _edges(dag: Dag, structure: str, generator: random.Random) -> Iterable[Edge]:
    match structure:
        case "full":
            return combinations(dag.order, 2)
        case "empty":
            return ()
        case "random":
            return _random_edges(dag, generator)
        case "rewired":
            return _rewired_edges(dag, generator)
        case "reduced":
            return _essential_edges(dag)
        case "coupling":
            half = len(dag.order) // 2
            return product(dag.order[:half], dag.order[half:])
    raise InputError(f"unknown structure {structure!r}.{did_you_mean(structure, STRUCTURES)}")


def _random_edges(dag: Dag, generator: random.Random) -> Iterable[Edge]:
    order = generator.sample(dag.nodes, len(dag.nodes))
    # Pairs are numbered (0, 1), (0, 2), (1, 2), (0, 3), ... so that they need not all be listed.
    for pair in generator.sample(range(math.comb(len(order), 2)), len(dag.edges)):
        child = (1 + math.isqrt(1 + 8 * pair)) // 2
        yield order[pair - math.comb(child, 2)], order[child]


def _essential_edges(dag: Dag) -> set[Edge]:
    """Return the fewest edges that leave every node its ancestors (G'min in Mouton & Kroon, appendix B.3.3)."""
    import networkx

    return set(networkx.transitive_reduction(dag.to_networkx()).edges)


def _rewired_edges(dag: Dag, generator: random.Random) -> set[Edge]:
    """Move the other edges to pairs of ancestor and descendant that have none (their G').

    Where such pairs are too few, some edges stay, so that the number of edges never changes.
    """
    import networkx

    edges = set(dag.edges)
    movable = sorted(edges - _essential_edges(dag))
    spare = sorted(set(networkx.transitive_closure_dag(dag.to_networkx()).edges) - edges)
    moves = min(len(movable), len(spare))
    return edges.difference(generator.sample(movable, moves)).union(generator.sample(spare, moves))
