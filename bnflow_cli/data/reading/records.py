"""Delimited text cut into its header and blocks of rows, each row with its line number."""

import csv
import io
import logging
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

from bnflow_cli.data.reading.matching import fold, stated_header
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.reading.sources import WORKBOOKS, Table, chunk_rows, open_text, sheets
from bnflow_cli.errors import InputError
from bnflow_cli.text import DELIMITERS, delimiter_of

SAMPLE_LINES = 100  # how far down the header may be
SAMPLE_ROWS = 1000  # how many rows show the layout and the decimal mark

_TOTALS = {"total", "totals", "grand total", "sum"}

Row = tuple[int, int, str]  # its line, its number of cells and its text
Block = tuple[list[int], io.BytesIO]  # some rows' lines, and their text until the next block is asked for


@dataclass(frozen=True)
class Records:
    header: list[str]  # a name for each cell of a row
    delimiter: str
    sample: list[list[str]]  # the cells of the first rows
    blocks: Iterator[Block]


@contextmanager
def open_records(table: Table, names: Collection[str]) -> Iterator[Records]:
    """The header is the first line that holds the most of `names`. Ragged rows are refused."""
    wanted = {fold(name) for name in (*names, *table.rename)}
    if table.suffix in WORKBOOKS:
        yield _records(table, io.StringIO(_sheet(table, wanted)), wanted, (",",))
    else:
        with open_text(table) as stream:
            yield _records(table, stream, wanted, DELIMITERS)


def _sheet(table: Table, wanted: set[str]) -> str:
    texts = {name: text for name, text in sheets(table).items() if text.strip()} or {"": ""}
    found = {
        name: _find_header(list(islice(io.StringIO(text), SAMPLE_LINES)), wanted, (",",))[0]
        for name, text in texts.items()
    }
    best = [name for name in texts if found[name] == max(found.values())]
    if len(best) > 1:
        logging.getLogger("bnflow").warning("%s: reading the sheet %r, not %r.", table.label, *best[:2])
    return texts[best[0]]


def _split(lines: Iterable[str], delimiter: str) -> list[str]:
    """The cells of the row that the lines begin with."""
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " "), [])
    except csv.Error:
        return []


def _find_header(head: list[str], wanted: set[str], delimiters: tuple[str, ...]) -> tuple[int, int, tuple[str, ...]]:
    """How many names the best line holds, its position, and the delimiters under which it holds them."""
    first = next((position for position, line in enumerate(head) if line.strip()), 0)
    if not wanted:  # with no names to look for, a title is a line with far fewer cells than the others
        filled = [max(sum(map(bool, _split([line], mark))) for mark in delimiters if mark != " ") for line in head[:20]]
        first = next((position for position, count in enumerate(filled) if 2 * count > max(filled)), first)
    # Spaces come last: they would find the names in a title's sentence too.
    groups = [tuple(mark for mark in delimiters if (mark == " ") == spaces) for spaces in (False, True)]
    best = 0, first, delimiters
    for marks in filter(None, groups):
        for position in range(first, len(head)):
            lines = [head[position].removeprefix("# "), *head[position + 1 :]]
            found = {mark: len(wanted.intersection(map(fold, _split(lines, mark)))) for mark in marks}
            if (most := max(found.values())) > best[0]:
                best = most, position, tuple(mark for mark in marks if found[mark] == most)
            if best[0] == len(wanted):
                return best
    return best


def _records(table: Table, stream: IO[str], wanted: set[str], delimiters: tuple[str, ...]) -> Records:
    label, head = table.label, list(islice(stream, SAMPLE_LINES))
    found, titles, candidates = _find_header(head, wanted, delimiters)
    # A level or a number may happen to equal one name, so with columns stated a header must hold them all.
    headless = bool(table.columns) and found < len(wanted) - len(table.rename)
    if headless:
        found, titles, candidates = 0, 0, delimiters
    elif head and head[titles].startswith("# ") and not any(name.startswith("#") for name in wanted):
        head[titles] = head[titles][2:]  # numpy.savetxt writes the header as a comment
    if found and fold(head[titles].strip().strip('"')) in wanted:
        delimiter = "\t"  # the header is one name, so neither spaces nor commas divide cells
    elif len(candidates) == 1:
        delimiter = candidates[0]
    else:
        delimiter = delimiter_of("".join(head[titles : titles + 20]), candidates)
    rows = _scan(label, chain(head[titles:], stream), titles, delimiter, table.skip_empty)
    first = list(islice(rows, SAMPLE_ROWS))
    if len(first) < 2 - headless:
        raise InputError(f"{label}: the file has no rows of data under a header.")
    sample = [_split([text], delimiter) for _, _, text in first]
    if headless:
        header, origin = stated_header(table, first[0][1]), "the columns' names"
    else:
        origin = f"the header on line {first.pop(0)[0]}"
        header = _aligned_header(sample.pop(0), sample, first)
    sample = [cells for cells in sample if len(cells) == len(header)]
    return Records(
        header, delimiter, sample, _blocks(label, chain(first, rows), len(header), origin, delimiter, sample)
    )


def _scan(label: str, lines: Iterator[str], number: int, delimiter: str, skip_empty: bool) -> Iterator[Row]:
    """The rows, without empty lines. `number` is the count of lines before them.

    pandas cannot tell us a row's line or its number of cells: it pads short rows in silence.
    """
    padding = " \t\n" + delimiter
    for line in lines:
        number += 1
        if "\0" in line:  # pandas would end the cell there
            raise InputError(
                f"{label}, line {number}: the line holds a zero byte, so the file is damaged or is not text."
            )
        if delimiter == " ":
            line = line.strip(" \n") + "\n"
        if line[0] == '"' and delimiter != " " and (end := _row_name_end(line, delimiter)):
            yield number, line.count(delimiter, end) + 1, line
        elif '"' in line or delimiter == " ":
            parts = [line]
            reader = csv.reader(
                chain([line], _noted(lines, parts)), delimiter=delimiter, strict=True, skipinitialspace=delimiter == " "
            )
            try:
                cells = next(reader)
            except csv.Error:
                raise InputError(f"{label}, line {number}: a quote does not close at the end of a cell.") from None
            if any(map(str.strip, cells)) or (cells and not skip_empty):
                yield number, len(cells), "".join(parts)
            number += len(parts) - 1
        elif line.lstrip(padding) or (delimiter in line and not skip_empty):
            yield number, line.count(delimiter) + 1, line


def _row_name_end(line: str, delimiter: str) -> int:
    """Where the first cell ends if only it is quoted, as R writes; else 0. Such a row needs no slow parsing."""
    end = line.find('"', 1) + 1
    return end if end > 2 and line.startswith(delimiter, end) and line.find('"', end) < 0 else 0


def _noted(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _aligned_header(header: list[str], sample: list[list[str]], rows: list[Row]) -> list[str]:
    """The header, with a blank name for a column of row names or for a delimiter that ends every row."""
    widths = {len(cells) for cells in sample}
    if widths == {len(header) - 1} and not header[-1].strip():
        return header[:-1]
    if widths != {len(header) + 1}:
        return header
    if not any(cells[-1].strip() for cells in sample):
        return [*header, ""]
    # R's write.table names no column for its row names, which it quotes or else counts from one.
    counted = [cells[0] for cells in sample] == [str(number + 1) for number in range(len(sample))]
    quoted = all(text.startswith('"') for _, _, text in rows)
    distinct = len({cells[0] for cells in sample}) == len(sample)
    return ["", *header] if counted or (quoted and distinct) else header


def _blocks(
    label: str, rows: Iterator[Row], width: int, origin: str, delimiter: str, sample: list[list[str]]
) -> Iterator[Block]:
    """One buffer serves every block: fresh memory for each is slow to come by."""
    size, content, count = chunk_rows(width), io.BytesIO(), 0
    lines: list[int] = []
    last: deque[tuple[int, str]] = deque(maxlen=4)
    for line, own, text in rows:
        if own != width:
            raise InputError(
                f"{label}, line {line}: the row has {own} cell{'s' * (own != 1)}, where {width} are expected "
                f"from {origin}."
            )
        if len(lines) == size:
            yield lines, _rewound(content)
            lines, count = [], count + size
            content.seek(0)
        lines.append(line)
        last.append((line, text))
        content.write(text.encode())
    for back, (line, text) in enumerate(reversed(last), start=1):
        if _is_totals(_split([text], delimiter), sample[: count + len(lines) - back]):
            raise InputError(f"{label}, line {line}: the {'last ' * (back == 1)}row holds totals, not data. Remove it.")
    yield lines, _rewound(content)


def _rewound(content: io.BytesIO) -> io.BytesIO:
    content.truncate()
    content.seek(0)
    return content


def _is_totals(last: list[str], earlier: list[list[str]]) -> bool:
    """A spreadsheet's closing row of sums would pass for one wild observation."""
    labels = _TOTALS.intersection(fold(cell.strip(": ")) for cell in last)
    if not labels or not labels.isdisjoint(fold(cell) for cells in earlier for cell in cells):
        return False
    sizes = [[abs(parse_number(cell.replace(",", ".")) or 0) for cell in cells] for cells in (last, *earlier)]
    largest = [own > max(others) for own, *others in zip(*sizes, strict=True) if own > 0 and others]
    return 2 * sum(largest) > len(largest)
