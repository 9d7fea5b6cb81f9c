"""Tables to stdout."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from bnflow_cli.cli.options import Formats
from bnflow_cli.errors import RunFailed

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_TERMINAL_ROWS = 200


def _cell(value: Any) -> str:
    import pandas as pd

    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e15 else f"{value:.3g}"


def _terminal(table: "DataFrame", shown: Sequence[str] | None) -> None:
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    if shown is not None:
        table = table[[name for name in shown if name in table and table[name].notna().any()]]
    console = Console()
    cells = {name: [_cell(name), *map(_cell, table[name].head(MOST_TERMINAL_ROWS))] for name in table.columns}
    # rich would cut numbers short to fit, so a wide table goes on in further tables.
    groups: list[list[str]] = [[]]
    room = console.width
    for name, column in cells.items():
        width = min(max(map(cell_len, column)), 40) + 2
        if width > room and groups[-1]:
            groups.append([])
            room = console.width
        groups[-1].append(name)
        room -= width
    for group in groups:
        numeric = {name: table[name].dtype.kind in "iuf" for name in group}
        columns = (
            Column(
                Text(cells[name][0]),
                justify="right" if numeric[name] else "left",
                no_wrap=numeric[name],
                overflow="fold",
            )
            for name in group
        )
        drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
        for row in zip(*(cells[name][1:] for name in group), strict=True):
            drawn.add_row(*map(Text, row))
        console.print(drawn, *[""] * (group is not groups[-1]))
    if len(table) > MOST_TERMINAL_ROWS:
        console.print(
            f"... and {len(table) - MOST_TERMINAL_ROWS:,} more rows. Redirect the output, or add --format csv."
        )


def _markup(table: "DataFrame", style: Formats) -> str:
    from tabulate import tabulate

    escapes = str.maketrans({c: f"\\{c}" for c in "\\|<>[]*`"} if style == Formats.markdown else {})
    header, *rows = (
        [_cell(value).translate(escapes) for value in row] for row in [table.columns, *table.astype(object).to_numpy()]
    )
    aligned = ["right" if dtype.kind in "iuf" else "left" for dtype in table.dtypes]
    layout = "pipe" if style == Formats.markdown else "latex_booktabs"
    return tabulate(rows, header, tablefmt=layout, disable_numparse=True, colalign=aligned)


def _json_lines(table: "DataFrame") -> str:
    known = table.notna() & ~table.isin([float("inf"), float("-inf")])
    return "".join(json.dumps(row) + "\n" for row in table.astype(object).where(known, None).to_dict("records"))


def emit(tables: "DataFrame | Iterable[DataFrame]", style: Formats | None, shown: Sequence[str] | None = None) -> None:
    """Print a table, whole or as its chunks come. A terminal gets only the columns in `shown` that have values."""
    import pandas as pd

    chunks = [tables] if isinstance(tables, pd.DataFrame) else tables
    style = style or (Formats.table if sys.stdout.isatty() else Formats.csv)
    try:
        if style == Formats.table:
            _terminal(pd.concat(chunks), shown)
        elif style in (Formats.markdown, Formats.latex):
            sys.stdout.buffer.write(f"{_markup(pd.concat(chunks), style)}\n".encode())
        else:
            for number, chunk in enumerate(chunks):
                text = (
                    _json_lines(chunk)
                    if style == Formats.jsonl
                    else chunk.to_csv(index=False, header=not number, lineterminator="\n")
                )
                sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout again as it exits, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(141) from None
        raise RunFailed(f"could not write the output ({error.strerror}).") from None
