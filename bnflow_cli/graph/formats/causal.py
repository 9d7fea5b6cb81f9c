"""The notations of bnlearn, dagitty and Tetrad."""

import re
from itertools import product

from bnflow_cli.errors import InputError
from bnflow_cli.graph.formats.sketch import Sketch

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_NAME = rf"{_QUOTED}|(?:[\w.]|-(?![->@]))++"
_DAGITTY_TOKEN = re.compile(
    rf"(?P<skip>[\s;,]+|(?:#|//)[^\n]*|\w+\s*=\s*(?:{_NAME}))|(?P<attributes>\[(?:{_QUOTED}|[^\]\"\[])*+\])"
    rf"|(?P<mark><->|[<@]-@|@->|@--|--@|->|<-|--)|(?P<name>{_NAME})|(?P<open>\{{)|(?P<close>\}})|(?P<other>.)"
)
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([-<o]-[->o])\s+(.+)")


def read_model_string(text: str) -> Sketch:
    """`[A][B|A][C|A:B]`, also as R prints it."""
    text = re.sub(r"\A\[1\]\s+(?=\")", "", text.strip()).strip('"')
    sketch, term = Sketch(), re.compile(r"\[([^\[\]|]+)(?:\|([^\[\]|]+))?\]")
    if rest := term.sub("", text).strip():
        raise InputError(f"expected a model string such as [A][B|A][C|A:B], but found {rest!r:.40}.")
    for node, parents in term.findall(text):
        if node.strip() in sketch.parents:
            raise InputError(f"the node {node!r} appears twice.")
        sketch.parents[node.strip()] = [parent.strip() for parent in parents.split(":")] if parents else []
    return sketch


def read_dagitty(text: str) -> Sketch:
    """Statements may be chains, and their ends may be groups: `a -> {b c} <- d`."""
    sketch = Sketch()
    # For each open brace: the nodes met inside it, and the edge that waits for it to close.
    groups: list[tuple[list[str], list[str], str | None]] = [([], [], None)]
    last: list[str] = []
    mark, ends_edge = None, False
    for token in _DAGITTY_TOKEN.finditer(text, text.index("{") + 1):
        kind, word = token.lastgroup, token.group()
        if kind == "skip":
            continue
        if not groups or kind == "other" or (mark and kind not in ("name", "open")) or (kind == "mark" and not last):
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f"line {line}: did not expect {word!r:.40} here.")
        if kind == "mark":
            mark = word
        elif kind == "attributes":
            if not ends_edge and re.search(
                r"[\[,;\s](latent|unobserved|l|u)(=true)?[\s\],;](?!\s*=)", re.sub(_QUOTED, "", word)
            ):
                sketch.latent.update(last)
        elif kind == "open":
            groups.append(([], last, mark))
            last, mark = [], None
        else:
            if kind == "close":
                nodes, last, mark = groups.pop()
            else:
                nodes = [re.sub(r"\\(.)", r"\1", word[1:-1]) if word.startswith('"') else word]
                sketch.node(nodes[0])
            if mark:
                for left, right in product(last, nodes):
                    sketch.edge(left, mark, right)
            if groups:
                groups[-1][0].extend(nodes)
            last, mark, ends_edge = nodes, None, bool(mark)
    if groups:
        raise InputError("a { is never closed. Is the file cut short?")
    return sketch


def read_tetrad(text: str) -> Sketch:
    """Latent nodes stand in brackets. Sections other than the nodes and the edges are passed over."""
    sketch, section = Sketch(), ""
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if re.match(r"(Graph [\w ]+|\w+ triples.*):", line):
            section, _, line = line.partition(":")
        if line and section == "Graph Nodes":
            for name in filter(None, map(str.strip, line.split(";" if ";" in line else ","))):
                latent = name.startswith("(") and name.endswith(")")
                sketch.node(name[1:-1] if latent else name, latent)
        elif line and section == "Graph Edges":
            if not (edge := _TETRAD_EDGE.fullmatch(line)):
                raise InputError(f"line {number}: expected an edge such as '1. A --> B', not {line!r:.60}.")
            left, mark, right = edge.groups()
            # An edge's properties and probabilities follow its second node.
            while right not in sketch.parents and " " in right:
                right = right.rpartition(" ")[0]
            if unknown := [name for name in (left, right) if name not in sketch.parents]:
                raise InputError(f"line {number}: {unknown[0]!r} is not among the Graph Nodes.")
            sketch.edge(left, {"-->": "->", "<--": "<-"}.get(mark, mark), right)
    return sketch
