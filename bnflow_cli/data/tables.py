"""Reading each node's column from a table, as numbers or as levels."""

from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from bnflow_cli.data.censoring import side_column
from bnflow_cli.data.reading.matching import MissingColumns, match, stated_header
from bnflow_cli.data.reading.notation import MISSING_TEXTS, BadCell, Notation, decimal_mark
from bnflow_cli.data.reading.records import open_records
from bnflow_cli.data.reading.sources import Source, Table, chunk_rows, open_columnar
from bnflow_cli.errors import InputError

__all__ = ["MissingColumns", "Source", "Table", "is_text", "place", "read_chunks", "read_table", "source_of"]


def read_table(
    source: Source,
    names: Sequence[str],
    keep: Sequence[str] = (),
    text: Collection[str] | bool = False,
    as_written: Collection[str] = (),
    any_word: bool = False,
) -> pd.DataFrame:
    """Read the columns `names` as float64, then the other columns in `keep`, as they are.

    The columns in `text` and `as_written` come as strings. With `text=True`, so does any that holds only text or,
    with `any_word`, that holds some.

    Empty cells are NaN, and a column with censored cells has its sides in a further one. The index holds a file's
    line numbers, or a frame's own labels. `attrs["source"]` names the source, and `attrs["orders"]` has the levels
    of each ordered `Categorical`.
    """
    if text is not True:
        return pd.concat(read_chunks(source, names, keep, {*(text or ()), *as_written}))
    chunks = list(read_chunks(source, names, keep, as_written, find_text=True, any_word=any_word))
    textual = {name for name in names if any(is_text(chunk[name]) for chunk in chunks)}
    if textual.issubset(as_written):
        return pd.concat(chunks)
    # Reading again gives a column one type in every chunk and its words as written, or names any stray text.
    numeric = {name for name in textual for chunk in chunks if not is_text(chunk[name]) and chunk[name].notna().any()}
    return read_table(source, names, keep, textual if any_word else textual - numeric, as_written)


def read_chunks(
    source: Source,
    names: Sequence[str],
    keep: Sequence[str] = (),
    text: Collection[str] = (),
    find_text: bool = False,
    any_word: bool = False,
) -> Iterator[pd.DataFrame]:
    """Do as `read_table`, a bounded number of rows at a time. With `find_text`, each chunk finds its text columns."""
    table = Table.of(source)
    nodes = set(names)
    keep = [name for name in dict.fromkeys(keep) if name not in nodes]
    for cells, notation in _raw_chunks(table, names, keep, text):
        cells = cells.set_axis([*names, *keep], axis="columns")
        columns = {}
        for name, column in cells.items():
            if name not in nodes:
                columns[name] = column.array
                continue
            try:
                if name in text:
                    columns[name] = notation.levels(column)
                    continue
                columns[name], sides = notation.numbers(column, find_text)
                if sides is not None:
                    columns[side_column(str(name))] = sides
            except BadCell as bad:
                if not (any_word or (find_text and bad.is_text)):
                    cells.attrs = {"source": table.label}
                    raise InputError(f"{place(cells, bad.row, str(name))}: {bad.cause}") from None
                columns[name] = notation.levels(column)
        frame = pd.DataFrame(columns, index=cells.index, copy=False)
        frame.attrs["source"] = table.label
        frame.attrs["orders"] = {name: _order(cells[name], notation) for name in names if _has_order(cells[name])}
        yield frame


def _has_order(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _order(column: pd.Series, notation: Notation) -> tuple[str, ...]:
    return tuple(notation.levels(column.cat.categories.to_series()).dropna())


def _raw_chunks(
    table: Table, names: Sequence[str], keep: Sequence[str], text: Collection[str]
) -> Iterator[tuple[pd.DataFrame, Notation]]:
    """Yield the cells of `names` and `keep` as the source holds them, with the notation in which to read them."""
    columnar = open_columnar(table)
    if columnar:
        rows, width = columnar.shape
        if not rows:
            raise InputError(f"{table.label}: there are no rows.")
        positions = match(table, columnar.header or stated_header(table, width), names, keep)
        size = chunk_rows(width)
        for first in range(0, rows, size):
            yield columnar.take(slice(first, first + size), positions), Notation(table.na)
        return
    with open_records(table, names) as records:
        positions = match(table, records.header, names, keep)
        numeric = {at for name, at in zip(names, positions, strict=False) if name not in text}
        # Semicolons mostly go with decimal commas, and then 1.493 may be thousands: any column can show that.
        searched = range(len(records.header)) if records.delimiter == ";" else numeric
        notation = Notation(table.na, decimal_mark(cells[at] for cells in records.sample for at in searched))
        for lines, content in records.blocks:
            # A column with any text comes back as strings, among which `Notation` then finds the place.
            cells = pd.read_csv(
                content,
                sep=records.delimiter,
                skipinitialspace=records.delimiter == " ",
                header=None,
                usecols=positions,
                dtype={at: str for at in positions if at not in numeric},
                decimal=notation.decimal,
                na_values=dict.fromkeys(numeric, MISSING_TEXTS),  # type: ignore[arg-type]
                keep_default_na=False,
                skip_blank_lines=False,
                low_memory=False,
            )
            yield cells[positions].set_axis(pd.Index(lines, name="line")), notation


def is_text(column: pd.Series) -> bool:
    """Say whether a column was read as levels and not as numbers."""
    return isinstance(column.dtype, pd.StringDtype)


def source_of(frame: pd.DataFrame) -> str:
    """Return the name of the place that a frame was read from, for a message."""
    return frame.attrs.get("source", "the data")


def place(frame: pd.DataFrame, row: int, name: str) -> str:
    """Say where a cell came from, for a message. `row` is a position in the frame."""
    unit = "line" if frame.index.name == "line" else "row"
    return f"{source_of(frame)}, {unit} {frame.index[row]}, column {name!r}"
