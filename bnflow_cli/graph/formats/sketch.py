"""A graph as another program's file gives it, not yet checked."""

import logging
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bnflow_cli.errors import InputError

_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")


@dataclass
class Sketch:
    parents: dict[str, list[str]] = field(default_factory=dict)
    latent: set[str] = field(default_factory=set)
    confounded: set[tuple[str, ...]] = field(default_factory=set)

    def node(self, name: str, latent: bool = False) -> None:
        self.parents.setdefault(name, [])
        if latent:
            self.latent.add(name)

    def edge(self, left: str, mark: str, right: str) -> None:
        """`mark` is `->`, `<-` or `<->`. Any other leaves the direction open, and is refused."""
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

    def document(self) -> dict[str, Any]:
        """A two-headed edge becomes a latent parent of both its ends."""
        nodes: dict[str, Any] = {
            name: {"parents": list(own), "latent": name in self.latent} for name, own in self.parents.items()
        }
        # Where naming a node also declares it, a slip makes a new node.
        spellings: dict[str, str] = {}
        for name in nodes:
            if (first := spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
                logging.getLogger("bnflow").warning("%r and %r are read as two nodes.", first, name)
        for pair in sorted(self.confounded):
            cause = "_".join(("U", *pair))
            while cause in nodes:
                cause += "_"
            nodes[cause] = {"latent": True}
            for end in pair:
                nodes[end]["parents"].append(cause)
            logging.getLogger("bnflow").info("%s <-> %s is read as the latent common parent %s.", *pair, cause)
        return {"nodes": nodes}


def is_latent(attributes: Mapping[str, Any]) -> bool:
    said = {key.lower(): str(value).strip().lower() for key, value in attributes.items()}
    return said.get("latent") in _YES or said.get("unobserved") in _YES or said.get("observed") in _NO


def node_names(nodes: Mapping[Any, Mapping[str, Any]]) -> dict[Any, str]:
    """Each node's id or, where the ids only count (`0`, `n0`), its name or label."""
    if all(re.fullmatch(r"(n|node)?\d+", str(node), re.IGNORECASE) for node in nodes):
        for key in ("name", "label"):
            if any(key in attributes for attributes in nodes.values()):
                names = {node: str(attributes.get(key, node)) for node, attributes in nodes.items()}
                owners: dict[str, Any] = {}
                for node, name in names.items():
                    if owners.setdefault(name, node) != node:
                        raise InputError(f"the nodes {owners[name]} and {node} are both called {name!r}.")
                return names
    return {node: str(node) for node in nodes}
