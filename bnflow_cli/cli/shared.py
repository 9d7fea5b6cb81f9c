"""Options that several commands share, and the runs that a pipe carries."""

import csv
import io
import json
import logging
import os
import stat
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bnflow_cli.errors import InputError
from bnflow_cli.text import unguarded

if TYPE_CHECKING:
    from bnflow_cli.data.reading.sources import Table


class Formats(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    markdown = "markdown"
    latex = "latex"


Format = Annotated[Formats | None, typer.Option("--format", help="Default: a table on a terminal, otherwise CSV.")]
Results = Annotated[
    str | None, typer.Option(metavar="DIR", help="Runs live in DIR/runs. Default: $BNFLOW_RESULTS, or results.")
]
RunNames = Annotated[
    list[str] | None,
    typer.Argument(metavar="[RUN]...", help="Run folders, or 'latest'. Default: the run column on stdin."),
]
All = Annotated[bool, typer.Option("--all", help="Take every stored run.")]
Device = Annotated[str, typer.Option(metavar="cpu|cuda", help="Where to compute.")]
Backend = Annotated[str | None, typer.Option(metavar="fused|reference", help="The fused kernels, or plain torch.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A model's own option; see docs/models.md.")
]
Adjacency = Annotated[
    str | None,
    typer.Option(metavar="row-to-column|column-to-row", help="Which way the edges of an adjacency matrix point."),
]
DropEdges = Annotated[
    list[str] | None,
    typer.Option("--drop-edge", metavar="PARENT,CHILD", help="Leave an edge out of the graph. May be repeated."),
]
Rename = Annotated[
    list[str] | None, typer.Option(metavar="OLD=NEW", help="Read the column OLD as the node NEW. May be repeated.")
]
Na = Annotated[
    list[str] | None,
    typer.Option("--na", metavar="CODE", help="A code for a missing value, such as -999. May be repeated."),
]
Header = Annotated[
    str | None, typer.Option("--columns", metavar="NAME,...", help="The columns of a table that has no header.")
]
Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Carry a column through. May be repeated.")]


def _load_plugins(paths: list[str] | None) -> list[str] | None:
    for path in paths or ():
        from bnflow_cli.api.plugins import load_plugin

        load_plugin(path)
    return paths


Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        envvar="BNFLOW_PLUGIN",
        callback=_load_plugins,
        help="Run a file that adds a model.",
    ),
]


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    found = {}
    for item in given or ():
        key, equals, value = item.rpartition("=")
        if not (key and equals and value):
            raise InputError(f"{option} {item}: expected NAME=VALUE.")
        found[key] = value
    return found


def table_file(file: str | None, rename: list[str] | None, na: list[str] | None, columns: str | None) -> "Table | None":
    """A table's path with its reading options."""
    from bnflow_cli.data.reading.sources import Table

    if file is None and (rename or na or columns):
        raise InputError("--rename, --na and --columns say how to read a table, and none was given.")
    return None if file is None else Table.of(file, pairs(rename, "--rename"), na or (), columns or ())


def _is_piped() -> bool:
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _piped_runs() -> list[str]:
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").strip()
    advice = "To use stored runs, name them, or say 'latest' or --all."
    try:
        rows = map(json.loads, text.splitlines()) if text.startswith("{") else csv.DictReader(io.StringIO(text))
        marks = dict.fromkeys(
            (str(row["run"] or ""), row.get("status"), str(row.get("selected")).lower()) for row in rows
        )
        names = [name for name, _, selected in marks if selected != "false"]
    except (AttributeError, KeyError, TypeError, ValueError, csv.Error):
        raise InputError(f"stdin: expected CSV or JSON lines with a column 'run'. {advice}") from None
    if any(status == "planned" for _, status, _ in marks):
        raise InputError("stdin lists runs that are only planned. Leave out --dry-run to train them.")
    if not any(names):
        raise InputError(f"stdin holds no runs; did the command before this one fail? {advice}")
    return [unguarded(name) for name in names if name]


def chosen_runs(
    names: list[str] | None, every: bool, all_by_default: bool = False, tables: Iterable[str | None] = ()
) -> list[str] | None:
    """None stands for every stored run. If one of `tables` is `-`, stdin holds that table and no runs."""
    if names and every:
        raise InputError("give either runs or --all.")
    if names or every:
        return names or None
    if "-" in tables:
        from bnflow_cli.data.reading.sources import spooled

        spooled("-")  # the newest run may be one that a command up the pipe is still training
    elif _is_piped():
        return _piped_runs()
    if all_by_default:
        logging.getLogger("bnflow").info("Using all stored runs.")
        return None
    return ["latest"]


def option(metavar: str, text: str, *names: str) -> Any:
    """One whose help states its own default."""
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)
