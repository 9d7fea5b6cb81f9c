"""Which of a table's columns become nodes, when there is no graph to name them."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bnflow_cli.data.columns import MAX_EXACT_LEVELS
from bnflow_cli.data.kinds import is_whole
from bnflow_cli.data.reading.matching import fold, renamed, stated_header
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.reading.records import open_records
from bnflow_cli.data.reading.sources import open_columnar
from bnflow_cli.data.splits import Splits
from bnflow_cli.data.tables import Table, is_text, read_table
from bnflow_cli.errors import InputError
from bnflow_cli.text import unguarded

_ID_NAME = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[dD]|(?i:index|idx|row|unnamed: \d+)")

log = logging.getLogger("bnflow")


def column_names(table: Table, known: Sequence[str]) -> list[str]:
    """Sorted. A column that matches one of the `known` nodes takes that spelling."""
    if columnar := open_columnar(table):
        header = columnar[0] or stated_header(table, columnar[1][1])
    else:
        with open_records(table, table.columns or known) as records:
            header = records.header
        numbers = [name for name in header if name.strip() and parse_number(name) is not None]
        if not table.columns and 2 * len(numbers) > len(header):
            problem = f"{table.label}: the first row holds numbers"
            if len(set(numbers)) < len(numbers) or not all(name.strip().isdigit() for name in numbers):
                raise InputError(f"{problem}. Add a header, or give one with --columns A,B,C.")
            log.warning("%s, which are taken as names. If it is data, give the names with --columns A,B,C.", problem)
        elif decimals := [name for name in numbers if "." in name and not table.columns]:
            log.warning("%s: %r is taken as a name. If the first row is data, use --columns.", table.label, decimals[0])
    if taken := [new for new in table.rename.values() if new in header and new not in table.rename]:
        raise InputError(f"--rename: {table.label} has a column {taken[0]!r} already. Choose another name.")
    if nameless := sum(not name.strip() for name in header):
        log.warning("Left out: %d column%s with no name.", nameless, "s" * (nameless > 1))
    names = {unguarded(name).strip() for name in renamed(table, header)} - {""}
    spellings = {fold(node): node for node in known if node not in names}
    return sorted(name if name in known else spellings.get(fold(name), name) for name in names)


def usable_columns(table: Table, names: Sequence[str], categorical: Collection[str]) -> pd.DataFrame:
    """The columns that some model can fit. A warning names each of the others."""
    frame = read_table(table, names, text=True, mixed=names)
    kept: list[str] = []
    left_out = []
    for name in names:
        cells = frame[name].dropna()
        if is_text(cells) and name not in categorical and _mostly_numbers(cells):
            try:
                read_table(table, [name])  # a stray word among numbers: this names its place
            except InputError as error:
                raise InputError(f"{error} If the values are levels, use --type {name}=categorical.") from None
        levels = cells.nunique()
        if 2 * len(cells) < len(frame):
            left_out.append(f"{name!r} (mostly empty)")
        elif levels == 1:
            left_out.append(f"{name!r} (constant)")
        elif is_text(cells) and levels > min(MAX_EXACT_LEVELS, max(10, len(cells) / 2)):
            left_out.append(f"{name!r} (text with {levels:,} values, like an id or a date)")
        elif twin := next(
            (
                other
                for other in kept
                if _is_copy(frame[other][:10_000], frame[name][:10_000]) and _is_copy(frame[other], frame[name])
            ),
            None,
        ):
            left_out.append(f"{name!r} (a copy of {twin!r})")
        else:
            kept.append(name)
    if left_out:
        log.warning("Left out, as no model could be trained with them: %s.", ", ".join(left_out))
    return frame[kept]


def _mostly_numbers(cells: pd.Series) -> bool:
    """By distinct values, as a code for missing may fill most of the cells."""
    values = cells.unique()
    return 2 * sum(parse_number(str(value).replace(",", "")) is not None for value in values) > len(values)


def _is_copy(first: pd.Series, second: pd.Series) -> bool:
    """Perhaps in other units, as Fahrenheit is of Celsius."""
    if is_text(first) or is_text(second):
        return first.equals(second)
    with np.errstate(all="ignore"):
        return bool(abs(first.corr(second, min_periods=3)) > 1 - 1e-9)


def is_id(column: pd.Series) -> bool:
    """Named like one, and a different whole number in every row."""
    cells = column.dropna()
    named = _ID_NAME.fullmatch(str(column.name))
    return bool(named and not is_text(cells) and cells.is_unique and is_whole(cells.to_numpy()).all())


def with_text_as_numbers(splits: Splits) -> Splits:
    """Each level becomes its place in alphabetical order."""
    words = [name for name in splits.train if is_text(splits.train[name])]
    levels = {name: pd.Index(sorted(set().union(*(part[name] for part in splits.uncut)))) for name in words}
    train, valid, test = parts = tuple(part.copy(deep=False) for part in splits.uncut)
    for part in parts:
        for name, own in levels.items():
            part[name] = own.get_indexer(pd.Index(part[name])).astype(float)
    return replace(splits, train=train, valid=valid, test=test, uncut=parts)
