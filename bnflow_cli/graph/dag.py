"""A directed acyclic graph over named nodes, some of them latent."""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, TypeVar

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.options import Names, as_names

if TYPE_CHECKING:
    import networkx
    from _typeshed import SupportsRichComparison

Edge = tuple[str, str]
Node = TypeVar("Node", bound="SupportsRichComparison")


class Cycle(InputError):
    """The graph has a cycle, on which `edge` lies."""

    edge: Edge


def generations(parents: Mapping[Node, Iterable[Node]]) -> tuple[tuple[Node, ...], ...]:
    """Return the nodes in sorted groups, each of which has all its parents in earlier groups."""
    sorter = TopologicalSorter(parents)
    sorter.prepare()
    groups = []
    while sorter.is_active():
        ready = sorter.get_ready()
        groups.append(tuple(sorted(ready)))
        sorter.done(*ready)
    return tuple(groups)


@dataclass(frozen=True)
class Dag:
    """A graph in which every node is a key of `parents`. Nothing depends on the order in which they were given.

    Where a method takes several nodes, one name will do too.

    >>> dag = Dag.from_edges([("age", "dose"), ("age", "cure"), ("dose", "cure")])
    >>> dag.ancestors(["cure"])
    ('age', 'dose')
    >>> dag.adjustment_set("dose", "cure")
    ('age',)
    """

    parents: Mapping[str, tuple[str, ...]]
    latent: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        parents = {node: tuple(sorted(set(self.parents[node]))) for node in sorted(self.parents)}
        object.__setattr__(self, "parents", parents)
        object.__setattr__(self, "latent", frozenset(self.latent))
        for node in parents:
            for parent in parents[node]:
                if parent not in parents:
                    hint = did_you_mean(parent, parents)
                    raise InputError(f"node {node!r}: its parent {parent!r} is not a node.{hint}")
        self._checked(self.latents, "the latent ")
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

    @classmethod
    def from_edges(cls, edges: Iterable[Edge], nodes: Iterable[str] = (), latent: Iterable[str] = ()) -> "Dag":
        """Build a graph from (parent, child) pairs. `nodes` may add some that are on no edge."""
        parents: dict[str, list[str]] = {node: [] for node in nodes}
        for parent, child in edges:
            parents.setdefault(parent, [])
            parents.setdefault(child, []).append(parent)
        return cls({node: tuple(parents[node]) for node in parents}, frozenset(latent))

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The nodes are sorted by name, which is the column order of every array."""
        return tuple(self.parents)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """Parents come before their children. Of the nodes that could come next, the first by name does."""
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
        """The edges are sorted (parent, child) pairs."""
        return tuple((parent, child) for parent, children in self.children.items() for child in children)

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        """Each node's children are sorted by name."""
        children: dict[str, list[str]] = {node: [] for node in self.nodes}
        for node, parents in self.parents.items():
            for parent in parents:
                children[parent].append(node)
        return {node: tuple(children[node]) for node in children}

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """These are the nodes that are not latent, sorted by name."""
        return tuple(node for node in self.nodes if node not in self.latent)

    @cached_property
    def latents(self) -> tuple[str, ...]:
        """These are the latent nodes, sorted by name."""
        return tuple(sorted(self.latent))

    def ancestors(self, nodes: Names) -> tuple[str, ...]:
        """Return the other nodes from which a directed path leads to one of `nodes`, in `order`."""
        return self._reachable(nodes, self.parents)

    def descendants(self, nodes: Names) -> tuple[str, ...]:
        """Return the other nodes to which a directed path leads from one of `nodes`, in `order`."""
        return self._reachable(nodes, self.children)

    def do(self, nodes: Names) -> "Dag":
        """Return the graph after an intervention on `nodes`, which has no edges into them."""
        return Dag({**self.parents, **dict.fromkeys(self._checked(nodes), ())}, self.latent)

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Say whether the nodes in `given` block every path between `first` and `second`."""
        import networkx

        groups = [self._checked(nodes) for nodes in (first, second, given)]
        if len(set().union(*groups)) < sum(map(len, groups)):
            raise InputError("the nodes to separate and those that are given must all differ.")
        return networkx.is_d_separator(self.to_networkx(), *groups)

    def is_adjustment_set(self, treatment: str, outcome: str, nodes: Names) -> bool:
        """Say whether `nodes` are all observed and meet the back-door criterion for the treatment's effect."""
        treatment, outcome = as_names([treatment, outcome])
        adjusted = self._checked(nodes)
        if not adjusted <= self._covariates(treatment, outcome):
            return False
        return self._back_door_graph(treatment).d_separated(treatment, outcome, adjusted)

    def adjustment_set(self, treatment: str, outcome: str) -> tuple[str, ...] | None:
        """Return observed nodes that meet the back-door criterion, sorted by name, or None if no set does.

        They are the treatment's parents if all of those are observed, and otherwise a minimal set.
        """
        treatment, outcome = as_names([treatment, outcome])
        covariates = self._covariates(treatment, outcome)
        if covariates.issuperset(self.parents[treatment]):
            return self.parents[treatment]
        import networkx

        graph = self._back_door_graph(treatment).to_networkx()
        found = networkx.find_minimal_d_separator(graph, treatment, outcome, restricted=covariates)
        return None if found is None else tuple(sorted(found))

    def size_text(self) -> str:
        """Return the numbers of nodes, edges and latents, for a message."""
        return f"{len(self.nodes)} nodes, {len(self.edges)} edges, {len(self.latent)} latent"

    def to_networkx(self) -> "networkx.DiGraph[str]":
        """Return the nodes and edges as a networkx graph."""
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph

    def _checked(self, nodes: Names, role: str = "") -> set[str]:
        """Return the names as a set, if each is a node."""
        names = as_names(nodes)
        for name in names:
            if name not in self.parents:
                raise InputError(f"{role}{name!r} is not a node.{did_you_mean(name, self.nodes)}")
        return set(names)

    def _reachable(self, nodes: Names, neighbours: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
        start = self._checked(nodes)
        reached: set[str] = set()
        frontier = start
        while frontier:
            frontier = {other for node in frontier for other in neighbours[node]} - start - reached
            reached |= frontier
        return tuple(node for node in self.order if node in reached)

    def _covariates(self, treatment: str, outcome: str) -> set[str]:
        """Return the nodes that an adjustment set may hold."""
        ends = self._checked([treatment, outcome])
        if treatment == outcome:
            raise InputError(f"{treatment!r} cannot be both the treatment and the outcome.")
        return set(self.observed).difference(ends, self.descendants(treatment))

    def _back_door_graph(self, treatment: str) -> "Dag":
        """Return the graph without the edges out of the treatment, so that only its back-door paths are left."""
        return Dag.from_edges((edge for edge in self.edges if edge[0] != treatment), self.nodes)
