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
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.options import Names
from bnflow_cli.text import NaCodes, as_column_names, encoding_of, na_codes

if TYPE_CHECKING:
    from bnflow_cli.graph.spec import Spec

CHUNK_CELLS = 1_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")

_OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREAD = (".npz", ".feather", ".pkl", ".pickle", ".zip", ".h5", ".rds", ".rda", ".rdata", ".mat")


@dataclass(frozen=True, eq=False)
class Table:
    """A table with the options for reading it. It serves wherever a path, a DataFrame or an array does.

    Args:
        source: A file's path, "-" for stdin, a DataFrame or an array.
        rename: The node for each column that has another name, as `{column: node}`.
        na: More codes for a missing value, such as `[-999, "?"]`. Empty cells and `NA` are always missing.
        columns: The names of all the columns, in order, for an array or a file that has no header.
        skip_empty: Whether a line such as `,,,` is only spacing, and not a row in which every value is missing.

    >>> from bnflow_cli.data.tables import read_table
    >>> frame = pd.DataFrame({"Rain (mm)": [40, -999]})
    >>> table = Table(frame, rename={"Rain (mm)": "rain"}, na=[-999])
    >>> read_table(table, ["rain"])["rain"].tolist()
    [40.0, nan]
    """

    source: "str | Path | pd.DataFrame | np.ndarray"
    rename: Mapping[str, str] = field(default_factory=dict)
    na: Sequence[str] = ()
    columns: Sequence[str] = ()
    skip_empty: bool = False

    @classmethod
    def of(
        cls,
        source: "Source",
        rename: Mapping[str, str] | None = None,
        na: NaCodes | None = (),
        columns: Names | None = (),
    ) -> "Table":
        """Return `source` with more options, all in their plain form. Those that it already has come first."""
        table = source if isinstance(source, Table) else cls(source)
        if not isinstance(table.source, str | os.PathLike | pd.DataFrame | np.ndarray):
            given = type(table.source).__name__
            raise InputError(f"a table is a DataFrame, an array or a file's path, and not this {given}.")
        renamed = {**(rename or {}), **(table.rename or {})}
        return replace(
            table,
            rename={str(column): str(node) for column, node in renamed.items()},
            na=na_codes(table.na) + na_codes(na),
            columns=as_column_names(table.columns) or as_column_names(columns),
        )

    @classmethod
    def for_spec(cls, source: "Source", spec: "Spec", rename: Mapping[str, str] | None = None) -> "Table":
        """Return `source` with the spec's codes for a missing value and its names for the columns."""
        return cls.of(source, rename, spec.na, spec.columns)

    @property
    def path(self) -> Path | None:
        """This is the file's path, or None for a table in memory."""
        return None if isinstance(self.source, pd.DataFrame | np.ndarray) else Path(self.source)

    @property
    def suffix(self) -> str:
        """This is the file's suffix in lower case, or an empty text."""
        return self.path.suffix.lower() if self.path else ""

    @property
    def is_stdin(self) -> bool:
        """This says whether the table is piped in."""
        return isinstance(self.source, str) and self.source == "-"

    @property
    def label(self) -> str:
        """This names the table in messages."""
        if isinstance(self.source, pd.DataFrame):
            return self.source.attrs.get("source", "the data frame")
        if self.path is None:
            return "the array"
        return "stdin" if self.is_stdin else str(self.source)


Source = str | Path | pd.DataFrame | np.ndarray | Table


def chunk_rows(width: int) -> int:
    """Return how many rows to read at a time from a table with `width` columns."""
    return max(200, CHUNK_CELLS // max(1, width))


@cache
def spooled(pipe: str) -> Path:
    """Copy a pipe to a file, since a pipe can be read only once and a table is read again for each run."""
    if pipe == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("the table is to come from stdin, but nothing is piped in.")
    descriptor, name = tempfile.mkstemp(prefix="bnflow-")
    atexit.register(Path(name).unlink, missing_ok=True)
    with os.fdopen(descriptor, "wb") as copy, sys.stdin.buffer if pipe == "-" else Path(pipe).open("rb") as stream:
        shutil.copyfileobj(stream, copy)
    return Path(name)


@contextmanager
def open_text(table: Table) -> Iterator[IO[str]]:
    """Open a text table, which may be compressed. Every kind of line end comes as `\\n`."""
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
    """Turn each library's own errors for a file that it cannot read into an InputError."""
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
    """Return each sheet of a workbook as CSV, since a sheet has titles and empty rows as a text file has."""
    with _as_format(table):
        book = pd.read_excel(
            table.label, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    return {str(name): sheet.to_csv(header=False, index=False, lineterminator="\n") for name, sheet in book.items()}


class Columnar(NamedTuple):
    """A table whose columns have types already, unlike those of a text file."""

    header: list[str] | None
    shape: tuple[int, int]
    take: Callable[[slice, list[int]], pd.DataFrame]  # gives some rows of the columns at some positions


def open_columnar(table: Table) -> Columnar | None:
    """Open a frame, an array or a Parquet file. Return None for a table that is text or a workbook."""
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
    unnamed = table.columns and isinstance(source.columns, pd.RangeIndex)
    header = None if unnamed else list(map(str, source.columns))
    return Columnar(header, source.shape, lambda rows, positions: source.iloc[rows, positions])


def _counted(frame: pd.DataFrame, rows: slice) -> pd.DataFrame:
    """Number the rows from one, for messages."""
    return frame.set_axis(pd.RangeIndex(rows.start + 1, rows.start + 1 + len(frame)))


def _array(array: np.ndarray, label: str) -> Columnar:
    fields = list(array.dtype.names or ())
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise InputError(f"{label}: expected rows and columns, but the array's shape is {array.shape}.")
    if array.ndim == 1 and not fields:
        array = array[:, None]

    def take(rows: slice, positions: list[int]) -> pd.DataFrame:
        part = np.array(array[rows], dtype=array.dtype.newbyteorder("="))
        return _counted(pd.DataFrame(part).iloc[:, positions], rows)

    return Columnar(fields or None, (len(array), len(fields) or array.shape[1]), take)


def _parquet(table: Table) -> Columnar:
    import polars as pl

    with _as_format(table):
        # An absolute path with no globbing is only ever that one local file.
        scan = pl.scan_parquet(Path(table.label).resolve(), glob=False)
        header = scan.collect_schema().names()
        size = scan.select(pl.len()).collect().item()

    def take(rows: slice, positions: list[int]) -> pd.DataFrame:
        with _as_format(table):
            part = scan.slice(rows.start, rows.stop - rows.start).select(pl.nth(positions)).collect()
        columns: dict[str, object] = {column.name: column.to_numpy() for column in part}
        # numpy makes floats of whole numbers among which some are missing, which would change a long id.
        for column in part:
            if column.dtype.is_integer() and column.has_nulls():
                columns[column.name] = pd.array(column.to_list())
        return _counted(pd.DataFrame(columns), rows)

    return Columnar(header, (size, len(header)), take)
