"""Other graphs over the same nodes, to measure what the true structure is worth."""

import math
import random
from collections.abc import Iterable

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Dag, Edge

STRUCTURES = ("true", "full", "empty", "random", "rewired", "reduced", "coupling")


def with_structure(dag: Dag, structure: str, seed: int = 0) -> Dag:
    """The nodes and latents of `dag` with other edges. Only `random` and `rewired` use the seed."""
    order = dag.order
    match structure:
        case "true":
            return dag
        case "full":
            return Dag({node: order[:position] for position, node in enumerate(order)}, dag.latent)
        case "empty":
            return _with_edges(dag, ())
        case "random":
            return _with_edges(dag, _random_edges(dag, random.Random(seed)))
        case "rewired":
            return _with_edges(dag, _rewired_edges(dag, random.Random(seed)))
        case "reduced":
            return _with_edges(dag, _essential_edges(dag))
        case "coupling":
            first, second = order[: len(order) // 2], order[len(order) // 2 :]
            return Dag({**dict.fromkeys(first, ()), **dict.fromkeys(second, first)}, dag.latent)
    raise InputError(f"unknown structure {structure!r}.{did_you_mean(structure, STRUCTURES)}")


def _with_edges(dag: Dag, edges: Iterable[Edge]) -> Dag:
    parents: dict[str, list[str]] = {node: [] for node in dag.nodes}
    for parent, child in edges:
        parents[child].append(parent)
    return Dag({node: tuple(own) for node, own in parents.items()}, dag.latent)


def _random_edges(dag: Dag, generator: random.Random) -> Iterable[Edge]:
    order = generator.sample(dag.nodes, len(dag.nodes))
    # Pairs are numbered (0, 1), (0, 2), (1, 2), (0, 3), ... so that they need not all be listed.
    for pair in generator.sample(range(math.comb(len(order), 2)), len(dag.edges)):
        child = (1 + math.isqrt(1 + 8 * pair)) // 2
        yield order[pair - math.comb(child, 2)], order[child]


def _essential_edges(dag: Dag) -> set[Edge]:
    """The fewest edges that leave every node its ancestors (G'min in Mouton & Kroon, appendix B.3.3)."""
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
