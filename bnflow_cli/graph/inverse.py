"""The faithful inverse of a graph (NaMI; Webb et al. 2018).

It orders the latents and gives each the parents that it needs for q(latents | observed) to be able
to equal the true posterior. Sets of nodes are held as the bits of an integer, in name order.
"""

from collections.abc import Iterator, Mapping

from bnflow_cli.graph.dag import Dag


def faithful_inverse(dag: Dag) -> Dag:
    """Return the forward or the reverse elimination, whichever has fewer edges. The forward one wins a tie."""
    return min(eliminate(dag, dag.parents), eliminate(dag, dag.children), key=lambda inverse: len(inverse.edges))


def eliminate(dag: Dag, after: Mapping[str, tuple[str, ...]]) -> Dag:
    """Eliminate each latent once the latents in `after[latent]` are gone, least fill first."""
    index = {node: position for position, node in enumerate(dag.nodes)}
    neighbours = _moralise(dag, index)
    waiting = {index[node]: {index[other] for other in after[node] if other in dag.latent} for node in dag.latents}
    parents: dict[str, tuple[str, ...]] = dict.fromkeys(dag.nodes, ())
    fills: dict[int, int] = {}
    while waiting:
        for node, blockers in waiting.items():
            if not blockers and node not in fills:
                fills[node] = _fill(neighbours, node)
        chosen = min(fills, key=lambda node: (fills[node], node))
        clique = neighbours[chosen]
        parents[dag.nodes[chosen]] = tuple(dag.nodes[node] for node in _members(clique))
        for node in _members(clique):
            neighbours[node] = (neighbours[node] | clique) & ~(1 << node | 1 << chosen)
        del waiting[chosen], fills[chosen]
        for blockers in waiting.values():
            blockers.discard(chosen)
        # A count is stale if its node is in the clique, or has two neighbours there.
        fills = {
            node: fill
            for node, fill in fills.items()
            if not clique >> node & 1 and (neighbours[node] & clique).bit_count() < 2
        }
    return Dag(parents, dag.latent)


def _moralise(dag: Dag, index: Mapping[str, int]) -> list[int]:
    """Return each node's neighbours in the moral graph, which joins the parents of each node."""
    neighbours = [0] * len(index)
    for node, parents in dag.parents.items():
        family = [index[member] for member in (node, *parents)]
        bits = sum(1 << member for member in family)
        for member in family:
            neighbours[member] |= bits & ~(1 << member)
    return neighbours


def _fill(neighbours: list[int], node: int) -> int:
    """Count the edges that the node's neighbours lack to form a clique."""
    adjacent = neighbours[node]
    return sum((adjacent & ~neighbours[other]).bit_count() - 1 for other in _members(adjacent)) // 2


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
