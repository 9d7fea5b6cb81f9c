"""Putting an answer's columns together."""

from collections.abc import Iterable, Mapping

import pandas as pd

from bnflow_cli.data.reading.sources import Source, Table
from bnflow_cli.errors import InputError


def beside(*parts: pd.DataFrame | Mapping[str, object]) -> pd.DataFrame:
    """Join tables and further columns side by side. A node's name may not hide one of the answer's own columns."""
    index = next(part.index for part in parts if isinstance(part, pd.DataFrame))
    table = pd.concat([part if isinstance(part, pd.DataFrame) else pd.DataFrame(part, index) for part in parts], axis=1)
    if table.columns.has_duplicates:
        clash = table.columns[table.columns.duplicated()][0]
        raise InputError(f"the column {clash!r} clashes with one of the answer's. Rename it.")
    return table


def typed_table(rows: Iterable[Mapping[str, object]], dtypes: Mapping[str, str]) -> pd.DataFrame:
    """Return every column of `dtypes`, in order, with an empty cell where a row has no value."""
    table = pd.DataFrame(list(rows), columns=list(dtypes), dtype=object)
    numeric = {name: dtype for name, dtype in dtypes.items() if dtype != "str"}
    return table.where(table.notna(), None).astype(numeric)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Return a table as a run stores it."""
    return table.to_csv(index=False, lineterminator="\n").encode()


def on_callers_index(parts: Iterable[pd.DataFrame], source: Source | None) -> pd.DataFrame:
    """Stack the parts of an answer. They keep the index of the source if that is a DataFrame, and are else counted."""
    has_index = source is not None and isinstance(Table.of(source).source, pd.DataFrame)
    return pd.concat(parts, ignore_index=not has_index)
