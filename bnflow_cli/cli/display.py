"""Tables for people to read, with rounded numbers: on a terminal, in Markdown and in LaTeX."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from bnflow_cli.text import printable

MOST_TERMINAL_ROWS = 200
WIDEST_COLUMN = 40

_MARKDOWN_SYNTAX = re.compile(r"[\\|<>\[\]*`~$&]|\b_|_\b")


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return printable(str(value))
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e15 else f"{value:.3g}"


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """Return the header and then each row, as text."""
    return [list(map(_cell, row)) for row in [table.columns, *table.astype(object).to_numpy()]]


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _column_groups(table: pd.DataFrame, width: int) -> list[list[str]]:
    """Split the columns into groups that each fit in `width`, since rich would cut numbers short to fit them all."""
    from rich.cells import cell_len

    groups: list[list[str]] = []
    room = 0
    for name in table.columns:
        longest = max(cell_len(_cell(value)) for value in [name, *table[name]])
        needed = min(longest, WIDEST_COLUMN) + 2
        if needed > room:
            groups.append([])
            room = width
        groups[-1].append(name)
        room -= needed
    return groups


def print_terminal(chunks: Iterable[pd.DataFrame], shown: Sequence[str] | None, hidden: Sequence[str]) -> None:
    """Print the first rows, with the columns in `shown` that have values, and none of those in `hidden`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    first_chunks = []
    total = 0
    for chunk in chunks:
        if total < MOST_TERMINAL_ROWS:
            first_chunks.append(chunk)
        total += len(chunk)
    table = pd.concat(first_chunks).drop(columns=list(hidden))
    if shown is not None:
        table = table[[name for name in shown if name in table]].dropna(axis="columns", how="all")
    table = table.head(MOST_TERMINAL_ROWS)

    console = Console()
    for number, names in enumerate(_column_groups(table, console.width)):
        drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
        for name in names:
            numeric = _is_numeric(table[name])
            drawn.add_column(
                Text(_cell(name)), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
            )
        for row in _cells(table[names])[1:]:
            drawn.add_row(*map(Text, row))
        if number:
            console.print()
        console.print(drawn)
    if total > MOST_TERMINAL_ROWS:
        console.print(f"... and {total - MOST_TERMINAL_ROWS:,} more rows. Redirect the output, or add --format csv.")


def as_markdown(table: pd.DataFrame) -> str:
    """Write a Markdown pipe table."""
    from tabulate import tabulate

    rows = [[_MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell) for cell in row] for row in _cells(table)]
    sides = ["right" if _is_numeric(column) else "left" for _, column in table.items()]
    return tabulate(rows[1:], rows[0], tablefmt="pipe", disable_numparse=True, colalign=sides) + "\n"


def as_latex(table: pd.DataFrame) -> str:
    """Write a LaTeX tabular, with the rules of booktabs."""
    from tabulate import LATEX_ESCAPE_RULES

    # After the \\ that ends a row, LaTeX would take [ and * for its arguments.
    escapes = str.maketrans(LATEX_ESCAPE_RULES | {"[": "{[}", "*": "{*}", "|": r"\textbar{}"})
    header, *rows = [" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in _cells(table)]
    sides = "".join("r" if _is_numeric(column) else "l" for _, column in table.items())
    begin = rf"\begin{{tabular}}{{{sides}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
