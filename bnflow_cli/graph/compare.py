"""How far a graph is from the true one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag, Edge


@dataclass(frozen=True)
class Comparison:
    """Edges go by the names of the compared graph, and all but the missing ones by its directions."""

    correct: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    extra: tuple[Edge, ...]
    reversed: tuple[Edge, ...]

    @property
    def shd(self) -> int:
        """The structural Hamming distance. A reversed edge counts one."""
        return len(self.missing) + len(self.extra) + len(self.reversed)

    def figures(self) -> dict[str, Any]:
        """Precision and recall are the skeleton's, and None where there is no edge to count."""
        shared = len(self.correct) + len(self.reversed)
        found, true = shared + len(self.extra), shared + len(self.missing)
        return {
            "shd": self.shd,
            "missing": len(self.missing),
            "extra": len(self.extra),
            "reversed": len(self.reversed),
            "precision": shared / found if found else None,
            "recall": shared / true if true else None,
        }


def compare(dag: Dag, truth: Dag, rename: Mapping[str, str] | None = None) -> Comparison:
    """Both must have the same nodes, letter case aside. `rename` pairs up other names, either way round."""
    own = _own_names(dag, truth, rename or {})
    found, true = set(dag.edges), {(own[parent], own[child]) for parent, child in truth.edges}
    return Comparison(
        correct=tuple(edge for edge in dag.edges if edge in true),
        missing=tuple(sorted(edge for edge in true - found if edge[::-1] not in found)),
        extra=tuple(edge for edge in dag.edges if edge not in true and edge[::-1] not in true),
        reversed=tuple(edge for edge in dag.edges if edge[::-1] in true),
    )


def _own_names(dag: Dag, truth: Dag, rename: Mapping[str, str]) -> dict[str, str]:
    """The name in `dag` of each node of `truth`."""
    own: dict[str, str] = {}
    for old, new in rename.items():
        ours, theirs = (old, new) if old in dag.parents and new in truth.parents else (new, old)
        if ours not in dag.parents or theirs not in truth.parents or ours in own.values():
            raise InputError(f"--rename {old}={new}: expected a node of each graph, each named once.")
        own[theirs] = ours
    for key in (str, str.casefold):
        free = set(dag.nodes).difference(own.values())
        left = [node for node in truth.nodes if node not in own]
        by_key, counts = {key(node): node for node in free}, Counter(map(key, [*free, *left]))
        own |= {node: by_key[key(node)] for node in left if key(node) in by_key and counts[key(node)] == 2}
    first, second = sorted(set(dag.nodes).difference(own.values())), [n for n in truth.nodes if n not in own]
    if first or second:
        sides = [
            f"only the {side} has {', '.join(map(repr, names[:8]))}{f' and {len(names) - 8} more' * (len(names) > 8)}"
            for side, names in (("first", first), ("second", second))
            if names
        ]
        hint = " Pair them up with --rename OLD=NEW." if first and second else ""
        raise InputError(f"the graphs' nodes do not match: {'; '.join(sides)}.{hint}")
    return own
