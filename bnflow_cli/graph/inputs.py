"""The forms in which a Python caller may give a graph."""

import os
import sys
from collections.abc import Hashable, Iterable, Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING, Union

from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.graph.edges import as_pair
from bnflow_cli.graph.formats.sketch import Sketch, check_distinct
from bnflow_cli.graph.spec import Spec, find_file, load_spec, spec_from_dict
from bnflow_cli.options import as_list, spell

if TYPE_CHECKING:
    from networkx import DiGraph

Graph = Union[PathLike, Mapping[str, object], Spec, Dag, "DiGraph", Iterable[tuple[Hashable, Hashable]]]


def as_spec(graph: Graph, adjacency: str | None = None, drop_edges: str | Iterable[str | Edge] = ()) -> Spec:
    """Return the spec of a graph in any form.

    Args:
        graph: A file, a built-in graph's name, a mapping with a spec file's keys, a `Spec`, a `Dag`, an iterable of
            (parent, child) pairs, or a networkx `DiGraph`, whose nodes may have the attributes `latent` and `type`.
        adjacency: The direction of a file's adjacency matrix, "row-to-column" or "column-to-row".
        drop_edges: The edges to leave out, each a pair or a text such as "PARENT,CHILD".

    >>> as_spec([("rain", "crop"), ("crop", "price")]).dag.order
    ('rain', 'crop', 'price')
    """
    dropped = as_list(drop_edges)
    if isinstance(graph, Spec):
        if dropped:
            raise InputError(f"{spell('drop_edges')} applies to a graph as it is read, not to a Spec.")
        return graph
    if isinstance(graph, str | os.PathLike):
        return load_spec(graph, adjacency, dropped)
    return spec_from_dict(_document(graph), drop_edges=dropped)


def graph_files(*graphs: Graph | None) -> list[Path]:
    """Return the file of each graph that was given as a path or a built-in name."""
    return [find_file(graph) for graph in graphs if isinstance(graph, str | os.PathLike)]


def _document(graph: object) -> Mapping[str, object]:
    """Return the keys that a spec file of this graph would have."""
    if isinstance(graph, Dag):
        nodes = {node: {"parents": list(graph.parents[node]), "latent": node in graph.latent} for node in graph.nodes}
        return {"nodes": nodes}
    networkx = sys.modules.get("networkx")  # it is slow to import, and whoever holds one of its graphs has done so
    if networkx and isinstance(graph, networkx.Graph):
        return _networkx_document(graph)
    if isinstance(graph, Mapping) and not isinstance(graph, Set):  # a DiGraph's `edges` are both
        return graph
    sketch = Sketch()
    for item in graph if isinstance(graph, Iterable) else [graph]:
        pair = as_pair(item)
        if pair is None:
            raise InputError(
                "a graph is a file, a built-in name, a spec's mapping, a networkx DiGraph or a list of "
                f"(parent, child) pairs. This {type(graph).__name__} is none of those, at {item!r:.60}."
            )
        sketch.edge(pair[0], "->", pair[1])
    return sketch.document()


def _networkx_document(graph: "DiGraph") -> Mapping[str, object]:
    if not graph.is_directed():
        raise InputError("the networkx graph is undirected. Give a DiGraph, with each edge from parent to child.")
    check_distinct({node: str(node) for node in graph})
    nodes = {
        str(node): {
            "parents": [str(parent) for parent in graph.predecessors(node)],
            "latent": attributes.get("latent") or False,
            "type": attributes.get("type"),
        }
        for node, attributes in graph.nodes.items()
    }
    return {"nodes": nodes}
