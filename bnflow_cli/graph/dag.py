"""A directed acyclic graph over named nodes, some of them latent."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from bnflow_cli.errors import InputError, did_you_mean

if TYPE_CHECKING:
    import networkx

Edge = tuple[str, str]


class Cycle(InputError):
    """`edge` is one that lies on the cycle."""

    edge: Edge


@dataclass(frozen=True)
class Dag:
    """Every node is a key of `parents`. Nothing depends on the order in which they were given."""

    parents: Mapping[str, tuple[str, ...]]
    latent: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        parents = {node: tuple(sorted(set(self.parents[node]))) for node in sorted(self.parents)}
        object.__setattr__(self, "parents", parents)
        object.__setattr__(self, "latent", frozenset(self.latent))
        for node, own in parents.items():
            for parent in own:
                if parent not in parents:
                    raise InputError(
                        f"node {node!r}: its parent {parent!r} is not a node.{did_you_mean(parent, parents)}"
                    )
        if unknown := min(self.latent - parents.keys(), default=None):
            raise InputError(f"the latent {unknown!r} is not a node.{did_you_mean(unknown, parents)}")
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            nodes = error.args[1]
            shown = nodes if len(nodes) <= 20 else [*nodes[:10], "...", *nodes[-2:]]
            cycle = Cycle(f"the graph has a cycle: {' -> '.join(shown)}.")
            cycle.edge = (nodes[-2], nodes[-1])
            raise cycle from None

    def __hash__(self) -> int:
        return hash((tuple(self.parents.items()), self.latent))

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """Sorted by name: the column order of every array."""
        return tuple(self.parents)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """Parents before children; of the nodes that could come next, the first by name."""
        sorter = TopologicalSorter(self.parents)
        sorter.prepare()
        ready: list[str] = []
        order: list[str] = []
        while sorter.is_active():
            for node in sorter.get_ready():
                heapq.heappush(ready, node)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        return tuple(order)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Sorted (parent, child) pairs."""
        return tuple((parent, child) for parent, children in self.children.items() for child in children)

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        children: dict[str, list[str]] = {node: [] for node in self.nodes}
        for node, parents in self.parents.items():
            for parent in parents:
                children[parent].append(node)
        return {node: tuple(own) for node, own in children.items()}

    @cached_property
    def observed(self) -> tuple[str, ...]:
        return tuple(node for node in self.nodes if node not in self.latent)

    @cached_property
    def latents(self) -> tuple[str, ...]:
        return tuple(sorted(self.latent))

    def to_networkx(self) -> "networkx.DiGraph[str]":
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph
