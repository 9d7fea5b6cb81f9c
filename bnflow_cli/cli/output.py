"""Printing a command's table to stdout, in the format that was asked for."""

import json
import math
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

from bnflow_cli.cli.shared import Formats
from bnflow_cli.errors import RunFailed
from bnflow_cli.text import FORMULA, guarded

if TYPE_CHECKING:
    from pandas import DataFrame

FAST_CSV_CELLS = 50_000  # from here on, polars' faster writer repays the time that it takes to import


def _without_formulas(table: "DataFrame") -> "DataFrame":
    """Guard each name and cell that a spreadsheet would run as a formula."""
    table = table.rename(columns=lambda name: guarded(str(name)))
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "biuf" and any(isinstance(cell, str) and FORMULA.match(cell) for cell in set(table[name])):
            table[name] = table[name].map(lambda cell: guarded(cell) if isinstance(cell, str) else cell)
    return table


def _as_csv(table: "DataFrame", header: bool) -> str:
    """Write CSV in which every number reads back exactly."""
    table = _without_formulas(table)
    if table.size < FAST_CSV_CELLS:
        return table.to_csv(index=False, header=header, lineterminator="\n")
    import numpy as np
    import polars as pl

    columns = []
    for name, column in table.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            columns.append(pl.Series(str(name), column.to_numpy(), nan_to_null=True))
        else:
            texts = column.astype("str").fillna("").tolist()
            columns.append(pl.Series(str(name), texts, pl.String).replace("", None))
    return pl.DataFrame(columns).write_csv(include_header=header)


def _as_json_lines(table: "DataFrame") -> str:
    """Write an object for each row. JSON has no NaN or infinity, so they become null."""
    finite = table.notna() & ~table.isin([math.inf, -math.inf])
    rows = table.astype(object).where(finite, None).to_dict("records")
    return "".join(json.dumps(row) + "\n" for row in rows)


def _write(text: str) -> None:
    # An unbuffered stdout takes what fits in a closing pipe or a filling disk, and complains only the next time.
    unwritten = memoryview(text.encode(errors="surrogateescape"))
    while unwritten:
        written = sys.stdout.buffer.write(unwritten)
        unwritten = unwritten[written:]
    sys.stdout.flush()


def chosen_style(style: Formats | None) -> Formats:
    """Return the format that was asked for, or else a table for a terminal and CSV for anything else."""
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

    from bnflow_cli.cli import display

    chunks = [tables] if isinstance(tables, pd.DataFrame) else tables
    try:
        match chosen_style(style):
            case Formats.table:
                display.print_terminal(chunks, shown, hidden)
            case Formats.markdown:
                _write(display.as_markdown(pd.concat(chunks)))
            case Formats.latex:
                _write(display.as_latex(pd.concat(chunks)))
            case Formats.jsonl:
                for chunk in chunks:
                    _write(_as_json_lines(chunk))
            case Formats.csv:
                for number, chunk in enumerate(chunks):
                    _write(_as_csv(chunk, header=number == 0))
    except OSError as error:
        # Python flushes stdout again as it exits, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(141) from None
        raise RunFailed(f"could not write the output ({error.strerror}).") from None


def without_lone_run(table: "DataFrame") -> list[str]:
    """Return the columns for a terminal, with `run` only if it tells rows apart."""
    return [name for name in table.columns if name != "run" or table["run"].nunique() > 1]
