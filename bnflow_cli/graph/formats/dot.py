"""DOT, read and drawn by Graphviz."""

import html
import os
import re
import sys
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import IO

from bnflow_cli.errors import InputError
from bnflow_cli.graph.compare import Comparison
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.formats.sketch import Sketch, is_latent, node_names
from bnflow_cli.text import printable

MOST_DRAWN_EDGES = 20_000
MOST_LAYERED_EDGES = 250  # past this, laying a deep graph out in layers is too slow

# They differ in line as well as colour, for print and for colour-blind readers.
_MARKS = {
    "missing": ("#0072b2", "dashed"),
    "extra": ("#d55e00", "bold"),
    "reversed": ("#cc79a7", "dotted,bold"),
}


@contextmanager
def _messages() -> Iterator[IO[bytes]]:
    """Capture stderr, since Graphviz gives the cause of an error only by writing it there, from C."""
    sys.stderr.flush()
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as messages:
        os.dup2(messages.fileno(), 2)
        try:
            yield messages
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def read_dot(text: str) -> Sketch:
    """Read a DOT file's text."""
    import pygraphviz

    with _messages() as messages:
        try:
            graph = pygraphviz.AGraph().from_string(text)
        except pygraphviz.DotError:
            messages.seek(0)
            cause = messages.readline().decode(errors="replace").strip().removeprefix("Error: ")
            raise InputError(f"this is not valid DOT ({cause or 'it holds no graph'}).") from None
    nodes: dict[Hashable, dict[str, str]] = {}
    for node in graph.nodes():
        # An attribute that is left at its default is not listed with the node or edge.
        attributes = {key: node.attr[key] for key in ("label", "latent", "unobserved", "observed") if node.attr[key]}
        if "label" in attributes:
            attributes["label"] = _label_text(attributes["label"], node)
        nodes[node] = attributes
    sketch = Sketch()
    names = node_names(nodes)
    for node, attributes in nodes.items():
        sketch.node(names[node], is_latent(attributes))
    for edge in graph.edges():
        if "invis" in (edge.attr["style"] or ""):
            continue  # it only steers the layout
        direction = edge.attr["dir"] or ("forward" if graph.is_directed() else "none")
        tail = _end(edge.attr["arrowtail"], "<") if direction in ("back", "both") else ""
        head = _end(edge.attr["arrowhead"], ">") if direction in ("forward", "both") else ""
        sketch.edge(names[edge[0]], f"{tail}-{head}" if tail or head else "--", names[edge[1]])
    return sketch


def _end(shape: str | None, arrow: str) -> str:
    return {"none": "", "odot": "o"}.get(shape or "normal", arrow)


def _label_text(label: str, node: str) -> str:
    escapes = {"N": node, "n": "\n"}
    return html.unescape(re.sub(r"\\(.)", lambda escape: escapes.get(escape[1], escape[1]), label))


def _label(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace("&", "&amp;").replace('"', "&quot;").replace("\n", "\\n") + '"'


def write_dot(dag: Dag, comparison: Comparison | None = None, drawn: bool = False) -> str:
    """Return the graph as DOT. With a comparison, the wrong edges are marked and the missing ones added."""
    # Graphviz gives these characters a meaning even in a quoted id. Then the ids count, and labels hold the names.
    plain = all(node.isprintable() and not re.search(r'[\\&"%]', node) for node in dag.nodes)
    ids = {node: f'"{node}"' if plain else f"n{number}" for number, node in enumerate(dag.nodes)}
    lines = ['node [fontname="Helvetica"]']
    for node in dag.nodes:
        attributes = [] if plain else [f"label={_label(printable(node) if drawn else node)}"]
        if node in dag.latent:
            attributes.append("latent=true, style=dashed")
        lines.append(f"{ids[node]} [{', '.join(attributes)}]" if attributes else ids[node])
    lines += [f"{ids[parent]} -> {ids[child]}" for parent, child in (comparison.correct if comparison else dag.edges)]
    if comparison:
        legend = []
        for kind, (colour, style) in _MARKS.items():
            edges = getattr(comparison, kind)
            marks = f'[class={kind}, color="{colour}", style="{style}"]'
            lines += [f"{ids[parent]} -> {ids[child]} {marks}" for parent, child in edges]
            legend.append(f'<font color="{colour}">{len(edges)} {kind} ({style.partition(",")[0]})</font>')
        lines += ['fontname="Helvetica"', f"label=<{'<br/>'.join(legend)}>"]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def draw(dag: Dag, comparison: Comparison | None, kind: str) -> bytes:
    """Return a picture of the graph. `kind` is svg or png."""
    edges = len(dag.edges) + (len(comparison.missing) if comparison else 0)
    if edges > MOST_DRAWN_EDGES:
        raise InputError(
            f"the drawing has {edges:,} edges; the limit is {MOST_DRAWN_EDGES:,}. Write a .dot file instead."
        )
    import pygraphviz

    graph = pygraphviz.AGraph().from_string(write_dot(dag, comparison, drawn=True))
    graph.graph_attr.update(nslimit=5, size="60,60")  # caps on the layout's passes and on the inches
    with _messages():
        return graph.draw(format=kind, prog="dot" if edges <= MOST_LAYERED_EDGES else "sfdp")
