"""The notations of bnlearn, dagitty and Tetrad."""

import re
from dataclasses import dataclass, field
from itertools import product

from bnflow_cli.errors import InputError, located
from bnflow_cli.graph.formats.sketch import Sketch

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_NAME = rf"{_QUOTED}|(?:[\w.]|-(?![->@]))++"
_DAGITTY_TOKEN = re.compile(
    rf"(?P<skip>[\s;,]+|(?:#|//)[^\n]*|\w+\s*=\s*(?:{_NAME}))|(?P<attributes>\[(?:{_QUOTED}|[^\]\"\[])*+\])"
    rf"|(?P<mark><->|[<@]-@|@->|@--|--@|->|<-|--)|(?P<name>{_NAME})|(?P<open>\{{)|(?P<close>\}})|(?P<other>.)"
)
_DAGITTY_LATENT = re.compile(r"[\[,;\s](latent|unobserved|l|u)(=true)?[\s\],;](?!\s*=)")
_MODEL_TERM = re.compile(r"\[([^\[\]|]+)(?:\|([^\[\]|]+))?\]")
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([-<o]-[->o])\s+(.+)")


def read_model_string(text: str) -> Sketch:
    """Read bnlearn's `[A][B|A][C|A:B]`, also as R prints it."""
    text = re.sub(r"\A\[1\]\s+(?=\")", "", text.strip()).strip('"')
    rest = _MODEL_TERM.sub("", text).strip()
    if rest:
        raise InputError(f"expected a model string such as [A][B|A][C|A:B], but found {rest!r:.40}.")
    sketch = Sketch()
    for node, parents in _MODEL_TERM.findall(text):
        if node.strip() in sketch.parents:
            raise InputError(f"the node {node!r} appears twice.")
        sketch.parents[node.strip()] = [parent.strip() for parent in parents.split(":")] if parents else []
    return sketch


@dataclass
class _Group:
    """This is what has been read so far inside one pair of dagitty's braces."""

    members: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)  # the latest node, or the members of the latest inner group
    mark: str = ""  # of an edge from `last` that waits for its other end
    ends_edge: bool = False  # if `last` does, the attributes that follow are the edge's

    def allows(self, kind: str | None) -> bool:
        """Say whether a token of this kind may come next."""
        if self.mark:
            return kind in ("name", "open")
        if kind == "mark":
            return bool(self.last)
        return kind != "other"

    def add(self, nodes: list[str], sketch: Sketch) -> None:
        """Take in a node or an inner group's members, and finish the edge that waits for them."""
        if self.mark:
            for left, right in product(self.last, nodes):
                sketch.edge(left, self.mark, right)
        self.members += nodes
        self.last = nodes
        self.ends_edge = bool(self.mark)
        self.mark = ""


def read_dagitty(text: str) -> Sketch:
    """Read dagitty's statements. They may be chains, and their ends may be groups: `a -> {b c} <- d`."""
    sketch = Sketch()
    groups = [_Group()]
    for token in _DAGITTY_TOKEN.finditer(text, text.index("{") + 1):
        kind = token.lastgroup
        word = token[0]
        if kind == "skip":
            continue
        if not (groups and groups[-1].allows(kind)):
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f"line {line}: did not expect {word!r:.40} here.")
        group = groups[-1]
        if kind == "name":
            name = re.sub(r"\\(.)", r"\1", word[1:-1]) if word.startswith('"') else word
            sketch.node(name)
            group.add([name], sketch)
        elif kind == "mark":
            group.mark = word
        elif kind == "open":
            groups.append(_Group())
        elif kind == "close":
            groups.pop()
            if groups:
                groups[-1].add(group.members, sketch)
        elif not group.ends_edge and _DAGITTY_LATENT.search(re.sub(_QUOTED, "", word)):
            sketch.latent.update(group.last)
    if groups:
        raise InputError("a { is never closed. Is the file cut short?")
    return sketch


def read_tetrad(text: str) -> Sketch:
    """Read Tetrad's nodes and edges, and pass over its other sections. Latent nodes stand in brackets."""
    sketch = Sketch()
    section = ""
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if re.match(r"(Graph [\w ]+|\w+ triples.*):", line):
            section, _, line = line.partition(":")
        if line and section == "Graph Nodes":
            names = line.split(";" if ";" in line else ",")
            for name in filter(None, map(str.strip, names)):
                latent = name.startswith("(") and name.endswith(")")
                sketch.node(name[1:-1] if latent else name, latent)
        elif line and section == "Graph Edges":
            with located(f"line {number}"):
                left, mark, right = _tetrad_edge(line, sketch)
            sketch.edge(left, mark, right)
    return sketch


def _tetrad_edge(line: str, sketch: Sketch) -> tuple[str, str, str]:
    edge = _TETRAD_EDGE.fullmatch(line)
    if not edge:
        raise InputError(f"expected an edge such as '1. A --> B', not {line!r:.60}.")
    left, mark, right = edge.groups()
    # An edge's properties and probabilities follow its second node.
    while right not in sketch.parents and " " in right:
        right = right.rpartition(" ")[0]
    for name in (left, right):
        if name not in sketch.parents:
            raise InputError(f"{name!r} is not among the Graph Nodes.")
    return left, {"-->": "->", "<--": "<-"}.get(mark, mark), right
