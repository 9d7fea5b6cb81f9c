"""Tables in: find each node's column, and read it as numbers."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnflow_cli.data.records import Records, fold, read_records
from bnflow_cli.errors import InputError, did_you_mean

Source = str | Path | pd.DataFrame

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")

_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?\d[\d\s']*[,.\s'][\d,.\s']*\d")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class MissingColumns(InputError):
    """The table has no column for the nodes in `names`."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def read_table(
    source: Source,
    names: Sequence[str],
    keep: Sequence[str] = (),
    text: Collection[str] | bool = False,
    mixed: Collection[str] = (),
) -> pd.DataFrame:
    """The columns `names` as float64, then the other columns in `keep`, untouched.

    The columns in `text` come as strings. With `text=True`, so does any that holds only text, or that
    is in `mixed` and holds some.

    Empty cells are NaN. The index holds a file's line numbers, or a frame's own labels, and
    `attrs["source"]` names the source.
    """
    keep = [name for name in dict.fromkeys(keep) if name not in names]
    as_text = () if isinstance(text, bool) else text
    if isinstance(source, pd.DataFrame):
        label = source.attrs.get("source", "the data frame")
        if not len(source):
            raise InputError(f"{label}: there are no rows.")
        wanted, kept = _match(label, [str(name) for name in source.columns], names, keep)
        cells, extras, decimal = source.iloc[:, wanted], source.iloc[:, kept], "."
    else:
        label, records = str(source), read_records(Path(source), names)
        wanted, kept = _match(label, records.header, names, keep)
        decimal = _decimal_mark(records, wanted)
        cells = (
            _cells(records, wanted, dtype=str, na_filter=False) if as_text else _number_cells(records, wanted, decimal)
        )
        extras = _cells(records, kept, dtype=str, na_filter=False)
    cells = cells.set_axis(list(names), axis="columns")
    cells.attrs = {"source": label}
    columns = {
        name: _levels(cells[name]) if name in as_text else _values(cells, name, decimal, text is True, name in mixed)
        for name in names
    }
    frame = pd.DataFrame(columns, index=cells.index, copy=False)
    if keep:
        frame = pd.concat([frame, extras.set_axis(keep, axis="columns")], axis="columns")
    frame.attrs["source"] = label
    return frame


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def source_of(frame: pd.DataFrame) -> str:
    return frame.attrs.get("source", "the data")


def place(frame: pd.DataFrame, row: int, name: str) -> str:
    """Where a cell came from, for a message. `row` is a position in the frame."""
    unit = "line" if frame.index.name == "line" else "row"
    return f"{source_of(frame)}, {unit} {frame.index[row]}, column {name!r}"


def _match(label: str, header: list[str], names: Sequence[str], keep: Sequence[str]) -> tuple[list[int], list[int]]:
    """The position in `header` of each of `names`, and of each of `keep`."""
    alike = defaultdict(list)
    for position, column in enumerate(header):
        alike[fold(column)].append(position)
    found: dict[str, int] = {}
    for name in (*names, *keep):
        positions = alike[fold(name)]
        exact = [position for position in positions if header[position].strip() == name.strip()]
        positions = exact or [position for position in positions if header[position].strip() not in names]
        if len(positions) > 1:
            both = " and ".join(f"{position + 1} ({header[position]!r})" for position in positions[:2])
            raise InputError(f"{label}: columns {both} both match {name!r}. Rename or remove one.")
        if positions:
            found[name] = positions[0]
    unused = [column for position, column in enumerate(header) if column and position not in found.values()]
    if missing := [name for name in names if name not in found]:
        raise MissingColumns(f"{label}: {_missing_message(missing, unused, none_found=not found)}", missing)
    if absent := [name for name in keep if name not in found]:
        raise InputError(f"{label}: there is no column {absent[0]!r} to keep.{did_you_mean(absent[0], unused)}")
    owners: dict[int, str] = {}
    for name in names:
        if (owner := owners.setdefault(found[name], name)) != name:
            raise InputError(f"{label}: the column {header[found[name]]!r} matches both {owner!r} and {name!r}.")
    return [found[name] for name in names], [found[name] for name in keep]


def _missing_message(missing: list[str], unused: list[str], none_found: bool) -> str:
    listed = ", ".join(map(repr, missing[:8])) + (f" and {len(missing) - 8} more" if len(missing) > 8 else "")
    if none_found and unused and all(re.fullmatch(r"[-+\d.,eE ]+", column) for column in unused):
        return f"no column for {listed}. The first row holds numbers: add a header that names the nodes."
    hint = did_you_mean(missing[0], unused)
    if hint and len(missing) > 1:
        hint = f" For {missing[0]!r}: {hint[1].lower()}{hint[2:]}"
    return f"no column for {listed}.{hint} If a node is not observed, mark it, as in --latent {missing[0]}."


def _decimal_mark(records: Records, positions: list[int]) -> str:
    """A comma only if some number proves it: 1,921 proves nothing."""
    sample = (cells[position].strip() for cells in records.sample(1000) for position in positions)
    proven = any(_COMMA_NUMBER.fullmatch(cell) and not _GROUPED_NUMBER.fullmatch(cell) for cell in sample)
    return "," if proven else "."


def _cells(records: Records, positions: list[int], **options: Any) -> pd.DataFrame:
    if not positions:
        return pd.DataFrame(index=records.lines)
    cells = pd.read_csv(records.body(), sep=records.delimiter, header=None, usecols=positions, **options)
    return cells[positions].set_axis(records.lines)


def _number_cells(records: Records, positions: list[int], decimal: str) -> pd.DataFrame:
    try:
        return _cells(records, positions, dtype=float, decimal=decimal, na_values=MISSING, keep_default_na=False)
    except ValueError:
        # pandas does not say where the text is, so it is looked for cell by cell.
        return _cells(records, positions, dtype=str, na_filter=False)


def _levels(column: pd.Series) -> Any:
    # Among words, None is more often a level (None, Mild, Severe) than a gap.
    words = (f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in column.tolist())
    gaps = set(MISSING) - {"None"}
    return pd.array(
        [None if empty or word in gaps else word for word, empty in zip(words, column.isna(), strict=True)], dtype="str"
    )


def _values(cells: pd.DataFrame, name: str, decimal: str, text: bool, mixed: bool) -> Any:
    column = cells[name]
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        parsed = [parse_number(cell, decimal) for cell in column.tolist()]
        numbers = np.array(parsed, dtype=float)
        if None in parsed:
            row = parsed.index(None)
            cell = str(column.iloc[row]).strip()
            wholly = bool(np.isnan(numbers).all())
            if text and (mixed or (wholly and not _AMBIGUOUS.fullmatch(cell))):
                return _levels(column)
            cause = _not_a_number(cell, decimal, wholly or mixed)
            raise InputError(f"{place(cells, row, name)}: {cause}")
    if (infinite := np.isinf(numbers)).any():
        raise InputError(f"{place(cells, int(infinite.argmax()), name)}: the value is infinite.")
    return numbers


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """NaN for a missing value, and None for text."""
    text = str(cell).strip()
    if text in MISSING:
        return np.nan
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    if "_" in text or (decimal == "," and "." in text):
        return None
    try:
        return float(text.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _not_a_number(text: str, decimal: str, wholly: bool) -> str:
    if _AMBIGUOUS.fullmatch(text):
        mark = "comma, as elsewhere in the table" if decimal == "," else "point"
        return f"{text!r} is ambiguous. Write numbers with no thousands separator, and with a decimal {mark}."
    if wholly:
        return f"{text!r:.60} is text. Train with --model grf-markov, which takes text, or code the levels as numbers."
    return f"{text!r:.60} is not a number. Correct it, or leave the cell empty if the value is missing."
