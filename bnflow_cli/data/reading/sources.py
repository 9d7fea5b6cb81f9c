"""Where a table comes from, and the options with which it is read."""

import atexit
import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.text import encoding_of

CHUNK_CELLS = 1_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREAD = (".npz", ".feather", ".pkl", ".pickle", ".zip", ".h5", ".rds", ".rda", ".rdata", ".mat")


@dataclass(frozen=True, eq=False)
class Table:
    """A path, `-` for stdin, a DataFrame or an array, with its reading options. It serves wherever they do."""

    source: "str | Path | pd.DataFrame | np.ndarray"
    rename: Mapping[str, str] = field(default_factory=dict)  # a column's name, and its node
    na: Sequence[str] = ()  # more codes for a missing value
    columns: Sequence[str] = ()  # the names, if the table has no header
    skip_empty: bool = False  # take a line such as `,,,` for spacing, not for a row with every cell empty

    @classmethod
    def of(
        cls,
        source: "Source",
        rename: Mapping[str, str] | None = None,
        na: Iterable[Any] = (),
        columns: Sequence[str] = (),
    ) -> "Table":
        """`source` with more options. Those that it already has come first."""
        table = source if isinstance(source, Table) else cls(source)
        return replace(
            table,
            rename={**(rename or {}), **table.rename},
            na=(*na_codes(table.na), *na_codes(na)),
            columns=column_names(table.columns or columns),
        )

    @property
    def path(self) -> Path | None:
        return None if isinstance(self.source, pd.DataFrame | np.ndarray) else Path(self.source)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower() if self.path else ""

    @property
    def is_stdin(self) -> bool:
        return isinstance(self.source, str) and self.source == "-"

    @property
    def label(self) -> str:
        if isinstance(self.source, pd.DataFrame):
            return self.source.attrs.get("source", "the data frame")
        return "the array" if self.path is None else "stdin" if self.is_stdin else str(self.source)


Source = str | Path | pd.DataFrame | np.ndarray | Table


def na_codes(given: Any) -> tuple[str, ...]:
    codes = tuple(str(code).strip() for code in ([given] if np.isscalar(given) else given))
    if listed := [code for code in codes if "," in code]:
        raise InputError(f"--na {listed[0]}: give one code at a time, and write a decimal with a point.")
    return codes


def column_names(given: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in given.split(",")) if isinstance(given, str) else tuple(given)


def chunk_rows(width: int) -> int:
    return max(200, CHUNK_CELLS // max(1, width))


@cache
def spooled(pipe: str) -> Path:
    """A pipe can be read only once, and a table is read again for each run. So it is copied to disk."""
    if pipe == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("the table is to come from stdin, but nothing is piped in.")
    descriptor, name = tempfile.mkstemp(prefix="bnflow-")
    atexit.register(Path(name).unlink, missing_ok=True)
    with os.fdopen(descriptor, "wb") as copy, sys.stdin.buffer if pipe == "-" else Path(pipe).open("rb") as stream:
        shutil.copyfileobj(stream, copy)
    return Path(name)


@contextmanager
def open_text(table: Table) -> Iterator[IO[str]]:
    """Every kind of line end comes as `\\n`."""
    path = Path(str(table.source))
    if table.suffix in _UNREAD:
        raise InputError(f"{path}: {path.suffix} files cannot be read. Save the table as CSV, with a header.")
    try:
        if table.is_stdin or path.is_fifo():
            path = spooled(str(table.source))
        with _OPENERS.get(table.suffix, open)(path, "rb") as stream:
            yield io.TextIOWrapper(stream, encoding_of(stream, table.label))
    except UnicodeError:
        raise InputError(f"{table.label}: the file mixes encodings. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{table.label}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _as_format(table: Table) -> Iterator[None]:
    """Each library has its own kinds of error for a file that it cannot read."""
    try:
        Path(table.label).open("rb").close()
    except OSError as error:
        raise InputError(f"{table.label}: {error.strerror}.") from None
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"{table.label}: this cannot be read as a {table.suffix} file ({cause:.100}).") from None


def sheets(table: Table) -> dict[str, str]:
    """Each sheet of a workbook as CSV, since a sheet has titles and empty rows just as a text file has."""
    with _as_format(table):
        book = pd.read_excel(
            table.label, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    return {str(name): sheet.to_csv(header=False, index=False, lineterminator="\n") for name, sheet in book.items()}


# A table of typed columns: its header (None if it has none), its number of rows and of columns, and a
# function that gives some rows of the columns at some positions.
Columnar = tuple[list[str] | None, tuple[int, int], Callable[[slice, list[int]], pd.DataFrame]]


def open_columnar(table: Table) -> Columnar | None:
    """None for a table that is text or a workbook."""
    source = table.source
    if table.suffix == ".parquet":
        return _parquet(table)
    if table.suffix == ".npy":
        with _as_format(table):
            source = np.lib.format.open_memmap(table.label, mode="r")  # never unpickles
    if isinstance(source, np.ndarray):
        return _array(source, table.label)
    if not isinstance(source, pd.DataFrame):
        return None
    frame, unnamed = source, bool(table.columns) and isinstance(source.columns, pd.RangeIndex)
    return None if unnamed else list(map(str, frame.columns)), frame.shape, lambda rows, at: frame.iloc[rows, at]


def _counted(frame: pd.DataFrame, rows: slice) -> pd.DataFrame:
    """With the rows numbered from one, for messages."""
    return frame.set_axis(pd.RangeIndex(rows.start + 1, rows.start + 1 + len(frame)))


def _array(array: np.ndarray, label: str) -> Columnar:
    fields = list(array.dtype.names or ())
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise InputError(f"{label}: expected rows and columns, but the array's shape is {array.shape}.")
    rows_of = array[:, None] if array.ndim == 1 and not fields else array

    def take(rows: slice, positions: list[int]) -> pd.DataFrame:
        part = np.array(rows_of[rows], dtype=array.dtype.newbyteorder("="))
        return _counted(pd.DataFrame(part).iloc[:, positions], rows)

    return fields or None, (len(array), len(fields) or rows_of.shape[1]), take


def _parquet(table: Table) -> Columnar:
    import polars as pl

    with _as_format(table):
        # An absolute path with no globbing is only ever that one local file.
        scan = pl.scan_parquet(Path(table.label).resolve(), glob=False)
        header, size = scan.collect_schema().names(), scan.select(pl.len()).collect().item()

    def take(rows: slice, positions: list[int]) -> pd.DataFrame:
        with _as_format(table):
            part = scan.slice(rows.start, rows.stop - rows.start).select(pl.nth(positions)).collect()
        # numpy would make floats of whole numbers with gaps, and so change a long id.
        columns = {
            own.name: pd.array(own.to_list()) if own.dtype.is_integer() and own.has_nulls() else own.to_numpy()
            for own in part
        }
        return _counted(pd.DataFrame(columns), rows)

    return header, (size, len(header)), take
