"""A delimited text file cut into its header and its rows, each with its line number."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from bnflow_cli.errors import InputError

SAMPLE_LINES = 100  # how far down the header may be, and how many rows show the dialect

_OTHER_FORMATS = (".npy", ".npz", ".xlsx", ".xls", ".ods", ".parquet", ".feather", ".pkl", ".zip", ".h5")


@dataclass(frozen=True)
class Records:
    header: list[str]  # a name for each cell of a row
    delimiter: str
    rows: list[bytes]  # UTF-8, without the empty ones
    lines: list[int]

    def sample(self, rows: int) -> list[list[str]]:
        return list(csv.reader(map(bytes.decode, self.rows[:rows]), delimiter=self.delimiter))


def fold(name: str) -> str:
    """What two spellings of one column name have in common."""
    return name.strip().casefold()


def read_records(path: Path, names: Collection[str]) -> Records:
    """The header is the first line that holds the most of `names`. Ragged rows are refused."""
    lines = _read_lines(path)
    start = _header_position(lines[:SAMPLE_LINES], names)
    delimiter = _delimiter(b"".join(lines[start : start + SAMPLE_LINES]).decode())
    rows, numbers, widths = [], [], []
    for row, number, width in _rows(path, lines, start, delimiter):
        rows.append(row)
        numbers.append(number)
        widths.append(width)
    if len(rows) < 2:
        raise InputError(f"{path}: the file has no rows of data under a header.")
    header = next(csv.reader([rows[0].decode()], delimiter=delimiter))
    body = Records(header, delimiter, rows[1:], numbers[1:])
    header = _aligned_header(body)
    for number, width in zip(numbers[1:], widths[1:], strict=True):
        if width != len(header):
            raise InputError(
                f"{path}, line {number}: the row has {width} cell{'s' * (width != 1)}, where {len(header)} "
                f"are expected from the header on line {numbers[0]}."
            )
    return Records(header, delimiter, body.rows, body.lines)


def _read_lines(path: Path) -> list[bytes]:
    from charset_normalizer import from_bytes

    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path}: {path.suffix} files cannot be read. Save the table as CSV, with a header.")
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path}: this is not a text file. Save the table as CSV, in UTF-8.")
    return str(decoded).encode().splitlines(keepends=True)


def _header_position(lines: list[bytes], names: Collection[str]) -> int:
    wanted = set(map(fold, names))
    scores = []
    for line in map(bytes.decode, lines):
        cells = {*re.split(r'[,;\t|"]', line), *line.split('"')}
        scores.append((len(wanted.intersection(map(fold, cells))), bool(line.strip())))
    return scores.index(max(scores)) if scores else 0


def _delimiter(sample: str) -> str:
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "])
    # A table of one column has no delimiter.
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _rows(path: Path, lines: list[bytes], start: int, delimiter: str) -> Iterator[tuple[bytes, int, int]]:
    """Each row that is not empty, with its line number and its number of cells.

    pandas cannot tell us these: it pads short rows in silence, and counts rows rather than lines.
    """
    separator = delimiter.encode()
    padding = separator + b" \t\r\n"
    remaining = iter(lines[start:])
    position = start
    for line in remaining:
        span = 1
        if b'"' not in line:
            if line.lstrip(padding):
                yield line, position + 1, line.count(separator) + 1
        else:
            reader = csv.reader(map(bytes.decode, chain([line], remaining)), delimiter=delimiter, strict=True)
            try:
                cells = next(reader)
            except csv.Error:
                raise InputError(
                    f"{path}, line {position + 1}: a quote does not close at the end of a cell."
                ) from None
            span = reader.line_num
            if any(map(str.strip, cells)):
                yield b"".join(lines[position : position + span]), position + 1, len(cells)
        position += span


def _aligned_header(records: Records) -> list[str]:
    """The header, with a blank name for a column of row names or for a delimiter that ends every row."""
    header, sample = records.header, records.sample(SAMPLE_LINES)
    widths = {len(cells) for cells in sample}
    if widths == {len(header) - 1} and not header[-1].strip():
        return header[:-1]
    if widths != {len(header) + 1}:
        return header
    if not any(cells[-1].strip() for cells in sample):
        return [*header, ""]
    # R's write.table names no column for its row names, which it quotes or else counts from one.
    counted = [cells[0] for cells in sample] == [str(number + 1) for number in range(len(sample))]
    quoted = all(row.startswith(b'"') for row in records.rows[:SAMPLE_LINES])
    distinct = len({cells[0] for cells in sample}) == len(sample)
    return ["", *header] if counted or (quoted and distinct) else header
