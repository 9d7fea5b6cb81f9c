"""What the user knows of the graph beforehand, checked against the table's columns."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from bnflow_cli.data.reading.matching import fold
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.graph.dag import Dag, Edge

SIGNS = (",", "->", ":")
ANY = "*"


@dataclass(frozen=True)
class Known:
    required: frozenset[Edge]
    forbidden: frozenset[Edge]
    start: frozenset[Edge]


def node_named(name: str, names: Collection[str]) -> str:
    alike = [name] if name in names else [other for other in names if fold(other) == fold(name)]
    if len(alike) != 1:
        raise InputError(f"{name.strip()!r} is not among the columns in use.{did_you_mean(name.strip(), names)}")
    return alike[0]


def parse_edges(given: str | Edge, option: str, names: Sequence[str]) -> set[Edge]:
    """`PARENT,CHILD`, where `*` stands for every column. A name may hold a comma, so each cut is tried."""
    if isinstance(given, str):
        text = given
        cuts = [(text[:at], text[at + len(s) :]) for s in SIGNS for at in range(len(text)) if text.startswith(s, at)]
    else:
        text, cuts = ",".join(given), [given] * (len(given) == 2)
    problems = []
    for ends in cuts:
        try:
            sides = [names if end.strip() == ANY and ANY not in names else [node_named(end, names)] for end in ends]
        except InputError as error:
            problems.append(str(error))
            continue
        if edges := {(parent, child) for parent, child in product(*sides) if parent != child}:
            return edges
        problems.append("an edge joins two different columns.")
    raise InputError(f"{option} {text}: {problems[0] if problems else 'expected PARENT,CHILD.'}")


def known_edges(
    names: Sequence[str], require: Iterable[str | Edge], forbid: Iterable[str | Edge], start: Iterable[Edge]
) -> Known:
    """Required and forbidden edges overrule the starting graph."""
    required, forbidden = (
        frozenset(edge for one in given for edge in parse_edges(one, option, names))
        for option, given in (("--require", require), ("--forbid", forbid))
    )
    if both := min(required & forbidden, default=None):
        raise InputError(f"the edge {' -> '.join(both)} is both required and forbidden.")
    with located("--require"):
        as_dag(names, required)
    usable = {(parent, child) for parent, child in start if parent in names and child in names}
    return Known(required, forbidden, frozenset(usable - forbidden))


def as_dag(names: Sequence[str], edges: Collection[Edge]) -> Dag:
    return Dag({name: tuple(parent for parent, child in edges if child == name) for name in names})
