"""A report's figures as image files."""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import matplotlib

from bnflow_cli.errors import InputError
from bnflow_cli.graph.compare import compare
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.formats.dot import draw
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.progress import progress
from bnflow_cli.reports.plots import PLOTS
from bnflow_cli.reports.sections import Section

MOST_DRAWN_NODES, MOST_LEARNED = 200, 6
DOTS_PER_INCH = 144
_STYLE: Any = {
    "text.parse_math": False,  # a name with $ in it stays text
    "text.usetex": False,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}


class Picture(NamedTuple):
    name: str  # safe as a file's, and unique in the report
    caption: str
    content: bytes


def _graphs(section: Section, kind: str, seen: set[str]) -> Iterator[tuple[str, str, bytes]]:
    """Each graph once in the report; and the learned ones, against the stated one if that has edges."""
    learned = [group for group in section.done if group.get("structure") == "learned"][:MOST_LEARNED]
    for group in section.done:
        run, first_time = group.done[0].run, group.get("graph_id") not in seen
        if (
            not (first_time or group in learned)
            or len((dag := load_spec(run.folder / "graph.yaml").dag).nodes) > MOST_DRAWN_NODES
        ):
            continue
        seen.add(group.get("graph_id"))
        if first_time and dag.edges:
            yield "graph", "The graph." + " Latent nodes are dashed." * bool(dag.latent), draw(dag, None, kind)
        if group in learned:
            found = Dag(run.record["structure"], dag.latent)
            caption = f"The graph of {section.label[group]}, at its first seed."
            yield "learned", caption, draw(found, compare(found, dag, None) if dag.edges else None, kind)


def _plots(section: Section, kind: str) -> Iterator[tuple[str, str, bytes]]:
    for plot in PLOTS:
        try:
            for name, caption, figure in plot(section):
                figure.savefig(stream := io.BytesIO(), format=kind, dpi=DOTS_PER_INCH)
                yield name, caption, stream.getvalue()
        except InputError as error:
            logging.getLogger("bnflow").warning("%s A figure is left out.", error)


def pictures(sections: Sequence[Section], kind: str) -> list[list[Picture]]:
    """For each section. `kind` is png, svg or pdf."""
    found, seen, names = [], set[str](), set[str]()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), progress("drawing", len(sections)) as advance:
        warnings.simplefilter("ignore")  # such as of a letter that the font lacks
        for section in sections:
            stem = re.sub(r"[^a-z0-9]+", "-", re.sub(r",(?=\d)| training| rows", "", section.title.lower())).strip("-")[
                :80
            ]
            own = []
            for name, caption, content in (*_plots(section, kind), *_graphs(section, kind, seen)):
                numbered = (f"{stem}-{name}{number if number > 1 else ''}" for number in count(1))
                free = next(candidate for candidate in numbered if candidate not in names)
                names.add(free)
                own.append(Picture(free, caption, content))
            found.append(own)
            advance()
    return found
