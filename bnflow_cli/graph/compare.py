"""How far a graph is from the true one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from bnflow_cli.errors import InputError, listed
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.options import spell


@dataclass(frozen=True)
class Comparison:
    """Edges go by the names of the compared graph, and all but the missing ones by its directions."""

    correct: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    extra: tuple[Edge, ...]
    reversed: tuple[Edge, ...]

    @property
    def shd(self) -> int:
        """This is the structural Hamming distance, in which a reversed edge counts one."""
        return len(self.missing) + len(self.extra) + len(self.reversed)

    def figures(self) -> dict[str, float | None]:
        """Return the counts, with the skeleton's precision and recall. Those are None where there is no edge."""
        shared = len(self.correct) + len(self.reversed)
        found = shared + len(self.extra)
        true = shared + len(self.missing)
        return {
            "shd": self.shd,
            "missing": len(self.missing),
            "extra": len(self.extra),
            "reversed": len(self.reversed),
            "precision": shared / found if found else None,
            "recall": shared / true if true else None,
        }


def compare(dag: Dag, truth: Dag, rename: Mapping[str, str] | None = None) -> Comparison:
    """Compare two graphs on the same nodes, letter case aside. `rename` pairs up other names, either way round."""
    names = _match_nodes(dag, truth, rename or {})
    found = set(dag.edges)
    true = {(names[parent], names[child]) for parent, child in truth.edges}
    return Comparison(
        correct=tuple(edge for edge in dag.edges if edge in true),
        missing=tuple(sorted(edge for edge in true - found if edge[::-1] not in found)),
        extra=tuple(edge for edge in dag.edges if edge not in true and edge[::-1] not in true),
        reversed=tuple(edge for edge in dag.edges if edge[::-1] in true),
    )


def _match_nodes(dag: Dag, truth: Dag, rename: Mapping[str, str]) -> dict[str, str]:
    """Return the name in `dag` of each node of `truth`."""
    names: dict[str, str] = {}
    for old, new in rename.items():
        name, true_name = (old, new) if old in dag.parents and new in truth.parents else (new, old)
        if name not in dag.parents or true_name not in truth.parents or name in names.values():
            raise InputError(f"{spell('rename', {old: new})}: expected a node of each graph, each named once.")
        names[true_name] = name
    first = set(dag.nodes).difference(names.values())
    second = set(truth.nodes).difference(names)
    for key in (str, str.casefold):  # exact spellings pair up first
        counts = Counter(map(key, [*first, *second]))
        candidates = {key(node): node for node in first if counts[key(node)] == 2}
        names |= {node: candidates[key(node)] for node in second if key(node) in candidates}
        first.difference_update(names.values())
        second.difference_update(names)
    if first or second:
        sides = {"first": first, "second": second}
        problems = [f"only the {side} has {listed(sorted(nodes))}" for side, nodes in sides.items() if nodes]
        hint = f" Pair them up with {spell('rename', {'OLD': 'NEW'})}." if first and second else ""
        raise InputError(f"the graphs' nodes do not match: {'; '.join(problems)}.{hint}")
    return names
