"""A delimited text file cut into its header and its rows, each with its line number."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from bnflow_cli.errors import InputError

SAMPLE_LINES = 100  # how far down the header may be, and how many rows show the dialect

_OTHER_FORMATS = (".npy", ".npz", ".xlsx", ".xls", ".ods", ".parquet", ".feather", ".pkl", ".zip", ".h5")
_TOTALS = {"total", "totals", "grand total", "sum"}


@dataclass(frozen=True)
class Records:
    header: list[str]  # a name for each cell of a row
    delimiter: str
    content: bytes  # UTF-8, without empty rows
    start: int  # where the first row under the header begins
    lines: pd.Index

    def body(self) -> io.BytesIO:
        stream = io.BytesIO(self.content)
        stream.seek(self.start)
        return stream

    def sample(self, rows: int) -> list[list[str]]:
        return list(islice(csv.reader(map(bytes.decode, self.body()), delimiter=self.delimiter), rows))


def fold(name: str) -> str:
    """What two spellings of one column name have in common."""
    return name.strip().casefold()


def read_records(path: Path, names: Collection[str]) -> Records:
    """The header is the first line that holds the most of `names`. Ragged rows are refused."""
    content = _read_utf8(path)
    head = list(islice(io.BytesIO(content), 2 * SAMPLE_LINES))
    titles = _header_position(head[:SAMPLE_LINES], names)
    delimiter = _delimiter(b"".join(head[titles : titles + SAMPLE_LINES]).decode(), names)
    content, lines, widths = _scan(path, content, titles, delimiter)
    if len(lines) < 2:
        raise InputError(f"{path}: the file has no rows of data under a header.")
    stream = io.BytesIO(content)
    header = next(csv.reader(map(bytes.decode, stream), delimiter=delimiter))
    records = Records(header, delimiter, content, stream.tell(), pd.Index(np.array(lines[1:]), name="line"))
    records = replace(records, header=_aligned_header(records))
    expected = len(records.header)
    if widths[1:].count(expected) < len(records.lines):
        line, width = next(row for row in zip(lines[1:], widths[1:], strict=True) if row[1] != expected)
        raise InputError(
            f"{path}, line {line}: the row has {width} cell{'s' * (width != 1)}, where {expected} are "
            f"expected from the header on line {lines[0]}."
        )
    _refuse_totals(path, records)
    return records


def _read_utf8(path: Path) -> bytes:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path}: {path.suffix} files cannot be read. Save the table as CSV, with a header.")
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    utf8 = content if content.isascii() else _transcode(content)  # large tables are spared two copies
    if utf8 is None or b"\0" in utf8:
        raise InputError(f"{path}: this is not a text file. Save the table as CSV, in UTF-8.")
    return re.sub(rb"\r(?!\n)", b"\n", utf8) if b"\r" in utf8 else utf8


def _transcode(content: bytes) -> bytes | None:
    from charset_normalizer import from_bytes

    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    return None if text is None else str(text).encode()


def _header_position(lines: list[bytes], names: Collection[str]) -> int:
    wanted = set(map(fold, names))
    scores = []
    for line in map(bytes.decode, lines):
        cells = {*re.split(r'[,;\t|"]', line), *line.split('"')}
        scores.append((len(wanted.intersection(map(fold, cells))), bool(line.strip())))
    return scores.index(max(scores)) if scores else 0


def _delimiter(sample: str, names: Collection[str]) -> str:
    from clevercsv import Detector

    if fold(sample.partition("\n")[0]) in map(fold, names):
        return "\t"  # the header is one node's name, so neither spaces nor commas divide cells
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "])
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _scan(path: Path, content: bytes, titles: int, delimiter: str) -> tuple[bytes, list[int], list[int]]:
    """The content without titles and empty rows, and each remaining row's line and number of cells.

    pandas cannot tell us these: it pads short rows in silence, and counts rows rather than lines.
    """
    separator, quote = ord(delimiter), ord('"')
    padding = delimiter.encode() + b" \t\r\n"
    stream = io.BytesIO(content)
    cuts = [sum(map(len, islice(stream, titles)))]  # where the stretches to keep begin and end, in turn
    lines, widths = [], []
    number = titles + 1
    for line in stream:
        if quote not in line:
            span, width = 1, line.count(separator) + 1 if line.lstrip(padding) else 0
        else:
            begin = stream.tell() - len(line)
            reader = csv.reader(map(bytes.decode, chain([line], stream)), delimiter=delimiter, strict=True)
            try:
                cells = next(reader)
            except csv.Error:
                raise InputError(f"{path}, line {number}: a quote does not close at the end of a cell.") from None
            span, width = reader.line_num, len(cells) if any(map(str.strip, cells)) else 0
        if width:
            lines.append(number)
            widths.append(width)
        else:
            cuts += [stream.tell() - len(line) if span == 1 else begin, stream.tell()]
        number += span
    stretches = zip(cuts[::2], [*cuts[1::2], len(content)], strict=True)
    return b"".join([content[begin:end] for begin, end in stretches]), lines, widths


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
    quoted = all(line.startswith(b'"') for line in islice(records.body(), SAMPLE_LINES))
    distinct = len({cells[0] for cells in sample}) == len(sample)
    return ["", *header] if counted or (quoted and distinct) else header


def _refuse_totals(path: Path, records: Records) -> None:
    """A spreadsheet's closing row of sums would pass for one wild observation."""
    last_line = records.content[records.content.rfind(b"\n", 0, -1) + 1 :].decode()
    labels = _TOTALS.intersection(fold(cell.strip('"\r\n: ')) for cell in last_line.split(records.delimiter))
    if labels and len(records.lines) > 1:
        earlier = records.sample(min(SAMPLE_LINES, len(records.lines) - 1))
        if labels.isdisjoint(fold(cell) for cells in earlier for cell in cells):
            raise InputError(f"{path}, line {records.lines[-1]}: the last row holds totals, not data. Remove it.")
