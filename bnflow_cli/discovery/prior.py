"""What the user knows of the graph beforehand, checked against the table's columns."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from bnflow_cli.errors import InputError, located
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.graph.edges import parse_edges
from bnflow_cli.options import spell


@dataclass(frozen=True)
class PriorEdges:
    """The edges that the graph must have, those that it must not have, and those that it starts from."""

    required: Set[Edge] = frozenset()
    forbidden: Set[Edge] = frozenset()
    start: Set[Edge] = frozenset()


def prior_edges(
    names: Sequence[str], require: Iterable[str | Edge], forbid: Iterable[str | Edge], start: Iterable[Edge]
) -> PriorEdges:
    """Read and check the edges that a user gave. Required and forbidden edges overrule the starting graph."""
    required = {edge for given in require for edge in parse_edges(given, spell("require"), names)}
    forbidden = {edge for given in forbid for edge in parse_edges(given, spell("forbid"), names)}
    both = required & forbidden
    if both:
        raise InputError(f"the edge {' -> '.join(min(both))} is both required and forbidden.")
    with located(spell("require")):
        Dag.from_edges(required)  # refuses a cycle
    return PriorEdges(required, forbidden, set(start) - forbidden)
