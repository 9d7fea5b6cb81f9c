"""GraphML and GML, through networkx."""

from bnflow_cli.errors import InputError
from bnflow_cli.graph.formats.sketch import Sketch, is_latent, node_names


def read_graphml(text: str) -> Sketch:
    """Read a GraphML file's text."""
    return _read("GraphML", "parse_graphml", text)


def read_gml(text: str) -> Sketch:
    """Read a GML file's text."""
    return _read("GML", "parse_gml", text, label=None)


def _read(title: str, parser: str, text: str, **options: object) -> Sketch:
    import networkx

    try:
        graph = getattr(networkx, parser)(text, **options)
    except Exception as error:  # networkx lets many kinds through on a malformed file
        raise InputError(f"this is not valid {title} ({error!s:.120}).") from None
    sketch = Sketch()
    names = node_names(graph.nodes)
    for node, attributes in graph.nodes.items():
        sketch.node(names[node], is_latent(graph.graph.get("node_default", {}) | attributes))
    for left, right in graph.edges():
        sketch.edge(names[left], "->" if graph.is_directed() else "--", names[right])
    return sketch
