"""Other programs' graph files. Each reader fills a Sketch, which then becomes a spec's document."""

import re

from bnflow_cli.graph.formats import causal, dot, networks, tabular
from bnflow_cli.options import check_choice, spell

_COMMENTS = r"(?:\s|(?:#|//)[^\n]*+|/\*.*?\*/)*+"
# How each format begins. Many of them are saved as .txt, so the suffix would not tell.
_OPENINGS = {
    r"(?:dag|pdag|mag|pag)\s*\{": causal.read_dagitty,
    r"Graph Nodes:": causal.read_tetrad,
    r"(?i:strict\s+)?(?i:digraph|graph)\b[^\n:,;\[{]*\s*\{": dot.read_dot,
    r"(?:(?:Creator|Version)[^\n]*\s*)*graph\s*\[": networks.read_gml,
    r"<(?:\?xml|graphml|!--)": networks.read_graphml,
    r'"?\[': causal.read_model_string,
}


def foreign_document(text: str, suffix: str, adjacency: str | None) -> dict[str, object] | None:
    """Return the keys that a spec of this graph would have, or None if the text is to be read as a spec."""
    if adjacency is not None:
        check_choice(spell("adjacency"), adjacency, tabular.DIRECTIONS)
    if suffix in (".yaml", ".yml", ".json"):
        return None
    for opening, read in _OPENINGS.items():
        if re.match(_COMMENTS + opening, text, re.DOTALL):
            return read(text).document()
    if suffix in (".dot", ".gv"):
        return dot.read_dot(text).document()
    if re.search(r"""\bnodes["']?\s*:""", text) and suffix not in (".csv", ".tsv"):
        return None
    return tabular.read_delimited(text, adjacency).document()
