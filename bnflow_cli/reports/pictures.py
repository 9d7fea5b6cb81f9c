"""A report's figures as images."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib import style

from bnflow_cli.errors import InputError
from bnflow_cli.graph.compare import compare
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.formats.dot import draw
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.progress import progress
from bnflow_cli.reports.plots import PLOTS
from bnflow_cli.reports.sections import Section

MOST_DRAWN_NODES = 200
MOST_LEARNED = 6
DOTS_PER_INCH = 144
_STYLE = {
    "text.parse_math": False,  # a name with $ in it stays text
    "text.usetex": False,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


class Picture(NamedTuple):
    """A figure as the content of an image file."""

    name: str
    caption: str
    content: bytes


def _graphs(section: Section, kind: str, seen: set[str]) -> Iterator[Picture]:
    """Draw each stated graph that is not yet `seen`, and the learned graphs against the stated one."""
    learned = section.finished.query("structure == 'learned'").index[:MOST_LEARNED]
    for place, group in section.finished.iterrows():
        is_new = group["graph_id"] not in seen
        if not (is_new or place in learned):
            continue
        seen.add(group["graph_id"])
        run = group["_finished"][0]
        dag = load_spec(run.folder / "graph.yaml").dag
        if len(dag.nodes) > MOST_DRAWN_NODES:
            continue
        if is_new and dag.edges:
            caption = "The graph. Latent nodes are dashed." if dag.latent else "The graph."
            yield Picture("graph", caption, draw(dag, None, kind))
        if place in learned:
            found = Dag(run.record["structure"], dag.latent)
            content = draw(found, compare(found, dag, None) if dag.edges else None, kind)
            yield Picture("learned", f"The graph of {group['_label']}, at its first seed.", content)


def _plots(section: Section, kind: str) -> Iterator[Picture]:
    for plot in PLOTS:
        try:
            for name, caption, figure in plot(section):
                stream = io.BytesIO()
                figure.savefig(stream, format=kind, dpi=DOTS_PER_INCH)
                yield Picture(name, caption, stream.getvalue())
        except InputError as error:
            logging.getLogger("bnflow").warning("%s A figure is left out.", error)


def pictures(sections: Sequence[Section], kind: str) -> dict[Section, list[Picture]]:
    """Draw the figures of each section. `kind` is png, svg or pdf."""
    drawn = {}
    seen: set[str] = set()
    with style.context(_STYLE), warnings.catch_warnings(), progress("drawing", len(sections)) as advance:
        warnings.simplefilter("ignore")  # such as of a letter that the font lacks
        for section in sections:
            drawn[section] = [*_plots(section, kind), *_graphs(section, kind, seen)]
            advance()
    return drawn
