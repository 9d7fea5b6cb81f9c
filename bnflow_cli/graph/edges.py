"""Edges as options give them: a pair of names, or a text such as `PARENT,CHILD`, `PARENT->CHILD` or `PARENT:CHILD`."""

from collections.abc import Collection
from itertools import product

import numpy as np

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Edge
from bnflow_cli.text import fold

SIGNS = (",", "->", ":")
WILDCARD = "*"


def as_pair(given: object) -> Edge | None:
    """Return a (parent, child) pair with its names as text, or None if `given` is no pair."""
    if isinstance(given, tuple | list | np.ndarray) and len(given) == 2:
        return str(given[0]), str(given[1])
    return None


def _readings(given: str | Edge) -> list[Edge]:
    """Return each way to read `given` as two names. A name may itself hold a sign, so every cut counts."""
    if not isinstance(given, str):
        pair = as_pair(given)
        return [pair] if pair else []
    places = product(SIGNS, range(len(given)))
    return [(given[:at], given[at + len(sign) :]) for sign, at in places if given.startswith(sign, at)]


def parse_edge(given: str | Edge, label: str, edges: Collection[Edge]) -> Edge:
    """Return the one among `edges` that `given` names. `label` names the option in the message."""
    for parent, child in _readings(given):
        for edge in ((parent, child), (parent.strip(), child.strip())):
            if edge in edges:
                return edge
    hint = did_you_mean(str(given), map(",".join, edges))
    raise InputError(f"{label} {given}: there is no such edge. Write PARENT,CHILD.{hint}")


def parse_edges(given: str | Edge, label: str, columns: Collection[str]) -> set[Edge]:
    """Return the edges between `columns` that `given` names. `*` stands for every column, and letter case is free."""
    problems = []
    for parent, child in _readings(given):
        try:
            pairs = product(_columns_named(parent, columns), _columns_named(child, columns))
        except InputError as error:
            problems.append(str(error))
            continue
        edges = {pair for pair in pairs if pair[0] != pair[1]}
        if edges:
            return edges
        problems.append("an edge joins two different columns.")
    raise InputError(f"{label} {given}: {problems[0] if problems else 'expected PARENT,CHILD.'}")


def _columns_named(name: str, columns: Collection[str]) -> Collection[str]:
    if name in columns:
        return [name]
    name = name.strip()
    return columns if name == WILDCARD and WILDCARD not in columns else [column_named(name, columns)]


def column_named(name: str, columns: Collection[str]) -> str:
    """Return the column of this name or, failing that, the only one that is spelt alike."""
    if name in columns:
        return name
    alike = [column for column in columns if fold(column) == fold(name)]
    if len(alike) != 1:
        raise InputError(f"{name!r} is not among the columns in use.{did_you_mean(name, columns)}")
    return alike[0]
