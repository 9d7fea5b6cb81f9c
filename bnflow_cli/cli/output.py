"""Tables to stdout."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from bnflow_cli.cli.shared import Formats
from bnflow_cli.errors import RunFailed
from bnflow_cli.text import FORMULA, guarded, printable

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_TERMINAL_ROWS = 200
FAST_CSV_CELLS = 50_000  # from here on, polars' faster writer repays the time that it takes to import

_MARKDOWN = re.compile(r"[\\|<>\[\]*`~$&]|\b_|_\b")


def _cell(value: Any) -> str:
    import pandas as pd

    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return printable(str(value))
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e15 else f"{value:.3g}"


def _terminal(chunks: "Iterable[DataFrame]", shown: Sequence[str] | None, hidden: Sequence[str]) -> None:
    import pandas as pd
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    parts, total = [], 0
    for chunk in chunks:
        if total < MOST_TERMINAL_ROWS:
            parts.append(chunk)
        total += len(chunk)
    table = pd.concat(parts).drop(columns=list(hidden))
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
    if total > MOST_TERMINAL_ROWS:
        console.print(f"... and {total - MOST_TERMINAL_ROWS:,} more rows. Redirect the output, or add --format csv.")


def _markup(table: "DataFrame", style: Formats) -> str:
    from tabulate import LATEX_ESCAPE_RULES, tabulate

    # After the \\ that ends a row, LaTeX would take [ and * for its arguments.
    latex = str.maketrans(LATEX_ESCAPE_RULES | {"[": "{[}", "*": "{*}", "|": r"\textbar{}"})

    def escaped(value: Any) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _cell(value)) if style == Formats.markdown else _cell(value).translate(latex)

    header, *rows = (list(map(escaped, row)) for row in [table.columns, *table.astype(object).to_numpy()])
    aligned = ["right" if dtype.kind in "iuf" else "left" for dtype in table.dtypes]
    if style == Formats.markdown:
        return tabulate(rows, header, tablefmt="pipe", disable_numparse=True, colalign=aligned)
    lines = [" & ".join(row) + r" \\" for row in (header, *rows)]
    begin = rf"\begin{{tabular}}{{{''.join(side[0] for side in aligned)}}}"
    return "\n".join([begin, r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}"])


def _csv(table: "DataFrame", header: bool) -> bytes:
    """Every number reads back exactly, and no text is a formula to a spreadsheet."""
    table = table.rename(columns=lambda name: guarded(str(name)))
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "biuf" and any(isinstance(cell, str) and FORMULA.match(cell) for cell in set(table[name])):
            table[name] = table[name].map(lambda cell: guarded(cell) if isinstance(cell, str) else cell)
    if table.size < FAST_CSV_CELLS:
        return table.to_csv(index=False, header=header, lineterminator="\n").encode(errors="surrogateescape")
    import numpy as np
    import polars as pl

    columns = [
        pl.Series(str(name), column.to_numpy(), nan_to_null=True)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        else pl.Series(str(name), column.astype("str").fillna("").tolist(), pl.String).replace("", None)
        for name, column in table.items()
    ]
    return pl.DataFrame(columns).write_csv(include_header=header).encode()


def _json_lines(table: "DataFrame") -> str:
    known = table.notna() & ~table.isin([float("inf"), float("-inf")])
    return "".join(json.dumps(row) + "\n" for row in table.astype(object).where(known, None).to_dict("records"))


def _write(content: bytes) -> None:
    # An unbuffered stdout takes what fits in a closing pipe or a filling disk, and complains only the next time.
    left = memoryview(content)
    while left:
        left = left[sys.stdout.buffer.write(left) :]


def chosen_style(style: Formats | None) -> Formats:
    return style or (Formats.table if sys.stdout.isatty() else Formats.csv)


def emit(
    tables: "DataFrame | Iterable[DataFrame]",
    style: Formats | None,
    shown: Sequence[str] | None = None,
    hidden: Sequence[str] = (),
) -> None:
    """Print a table, whole or as its chunks come.

    A terminal gets only the columns in `shown` that have values, and none of those in `hidden`.
    """
    import pandas as pd

    chunks = [tables] if isinstance(tables, pd.DataFrame) else tables
    style = chosen_style(style)
    try:
        if style == Formats.table:
            _terminal(chunks, shown, hidden)
        elif style in (Formats.markdown, Formats.latex):
            _write(f"{_markup(pd.concat(chunks), style)}\n".encode())
        else:
            for number, chunk in enumerate(chunks):
                _write(_json_lines(chunk).encode() if style == Formats.jsonl else _csv(chunk, not number))
                sys.stdout.flush()
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout again as it exits, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(141) from None
        raise RunFailed(f"could not write the output ({error.strerror}).") from None


def without_lone_run(table: "DataFrame") -> list[str]:
    """The columns for a terminal: `run` only where it tells rows apart."""
    return [name for name in table.columns if name != "run" or table["run"].nunique() > 1]
