"""A graph as another program's file gives it, not yet checked."""

import logging
import re
import unicodedata
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from bnflow_cli.errors import InputError

_YES = ("true", "yes", "1", "1.0")
_NO = ("false", "no", "0", "0.0")

log = logging.getLogger("bnflow")


@dataclass
class Sketch:
    """A reader collects nodes and edges here. `confounded` holds the ends of each two-headed edge."""

    parents: dict[str, list[str]] = field(default_factory=dict)
    latent: set[str] = field(default_factory=set)
    confounded: set[tuple[str, ...]] = field(default_factory=set)

    def node(self, name: str, latent: bool = False) -> None:
        """Declare a node, which may be known already."""
        self.parents.setdefault(name, [])
        if latent:
            self.latent.add(name)

    def edge(self, left: str, mark: str, right: str) -> None:
        """Add an edge whose `mark` is `->`, `<-` or `<->`. Any other leaves the direction open, and is refused."""
        self.node(left)
        self.node(right)
        if mark == "->":
            self.parents[right].append(left)
        elif mark == "<-":
            self.parents[left].append(right)
        elif mark == "<->":
            self.confounded.add(tuple(sorted((left, right))))
        else:
            raise InputError(
                f"the edge {left} {mark} {right} is undirected, or only partly directed. Give it a direction."
            )

    def document(self) -> dict[str, object]:
        """Return the keys that a spec of this graph would have, once each two-headed edge is a latent parent."""
        # Where naming a node also declares it, a slip makes a new node.
        spellings: dict[str, str] = {}
        for name in self.parents:
            first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
            if first != name:
                log.warning("%r and %r are read as two nodes.", first, name)
        for pair in sorted(self.confounded):
            cause = "_".join(("U", *pair))
            while cause in self.parents:
                cause += "_"
            self.node(cause, latent=True)
            for end in pair:
                self.edge(cause, "->", end)
            log.info("%s <-> %s is read as the latent common parent %s.", *pair, cause)
        self.confounded.clear()
        nodes = {name: {"parents": parents, "latent": name in self.latent} for name, parents in self.parents.items()}
        return {"nodes": nodes}


def is_latent(attributes: Mapping[str, object]) -> bool:
    """Say whether a node's attributes mark it as latent, in any of the ways in which programs do."""
    marks = {key.lower(): str(value).strip().lower() for key, value in attributes.items()}
    return marks.get("latent") in _YES or marks.get("unobserved") in _YES or marks.get("observed") in _NO


def node_names(nodes: Mapping[Hashable, Mapping[str, object]]) -> dict[Hashable, str]:
    """Name each node by its id or, where the ids only count (`0`, `n0`), by its name or label."""
    if all(re.fullmatch(r"(n|node)?\d+", str(node), re.IGNORECASE) for node in nodes):
        for key in ("name", "label"):
            if any(key in attributes for attributes in nodes.values()):
                names = {node: str(attributes.get(key, node)) for node, attributes in nodes.items()}
                check_distinct(names)
                return names
    return {node: str(node) for node in nodes}


def check_distinct(names: Mapping[Hashable, str]) -> None:
    """Refuse two nodes with one name."""
    owners: dict[str, Hashable] = {}
    for node, name in names.items():
        if owners.setdefault(name, node) != node:
            raise InputError(f"the nodes {owners[name]} and {node} are both called {name!r}.")
