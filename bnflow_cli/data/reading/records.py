"""Delimited text cut into its header and blocks of rows, each row with its line number."""

import csv
import io
import logging
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import IO, NamedTuple

from bnflow_cli.data.reading.matching import stated_header
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.reading.sources import WORKBOOKS, Table, chunk_rows, open_text, sheets
from bnflow_cli.errors import InputError
from bnflow_cli.text import DELIMITERS, delimiter_of, fold

SAMPLE_LINES = 100  # how far down the header may be
SAMPLE_ROWS = 1000  # how many rows show the layout and the decimal mark

_TOTALS = {"total", "totals", "grand total", "sum"}

Row = tuple[int, int, str]  # its line, its number of cells and its text
Block = tuple[list[int], io.BytesIO]  # some rows' lines, and their text until the next block is asked for


@dataclass(frozen=True)
class Records:
    """These are the parts of an open text table."""

    header: list[str]  # a name for each cell of a row
    delimiter: str
    sample: list[list[str]]  # the cells of the first rows
    blocks: Iterator[Block]


class _Header(NamedTuple):
    """This is the line that looks most like a header."""

    matches: int  # how many of the wanted names it holds
    position: int  # how many lines stand above it
    delimiters: tuple[str, ...]  # those under which it holds the names


@contextmanager
def open_records(table: Table, names: Collection[str]) -> Iterator[Records]:
    """Open a text table or a workbook, under the first line with the most of `names`. Refuse ragged rows."""
    wanted = {fold(name) for name in (*names, *table.rename)}
    if table.suffix in WORKBOOKS:
        yield _records(table, io.StringIO(_sheet(table, wanted)), wanted, (",",))
    else:
        with open_text(table) as stream:
            yield _records(table, stream, wanted, DELIMITERS)


def _sheet(table: Table, wanted: set[str]) -> str:
    """Return the text of the first sheet whose header holds the most of the wanted names."""
    texts = {name: text for name, text in sheets(table).items() if text.strip()}
    if not texts:
        return ""
    matches = {}
    for name, text in texts.items():
        head = list(islice(io.StringIO(text), SAMPLE_LINES))
        matches[name] = _find_header(head, wanted, (",",)).matches
    best = [name for name in texts if matches[name] == max(matches.values())]
    if len(best) > 1:
        logging.getLogger("bnflow").warning("%s: reading the sheet %r, not %r.", table.label, *best[:2])
    return texts[best[0]]


def _split(lines: Iterable[str], delimiter: str) -> list[str]:
    """Return the cells of the row that the lines begin with."""
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " "), [])
    except csv.Error:
        return []


def _find_header(head: list[str], wanted: set[str], delimiters: tuple[str, ...]) -> _Header:
    """Return the first line of `head` that holds the most of the wanted names."""
    first = next((position for position, line in enumerate(head) if line.strip()), 0)
    signs = tuple(mark for mark in delimiters if mark != " ")
    if not wanted:  # with no names to look for, a title is a line with far fewer cells than the others
        filled = [max(sum(map(bool, _split([line], mark))) for mark in signs) for line in head[:20]]
        first = next((position for position, count in enumerate(filled) if 2 * count > max(filled)), first)
    # Spaces come last: they would find the names in a title's sentence too.
    rounds = [signs, (" ",)] if " " in delimiters else [signs]
    best = _Header(0, first, delimiters)
    for marks, position in product(rounds, range(first, len(head))):
        if best.matches == len(wanted):
            break
        lines = [head[position].removeprefix("# "), *head[position + 1 :]]
        matches = {mark: len(wanted.intersection(map(fold, _split(lines, mark)))) for mark in marks}
        most = max(matches.values())
        if most > best.matches:
            best = _Header(most, position, tuple(mark for mark in marks if matches[mark] == most))
    return best


def _records(table: Table, stream: IO[str], wanted: set[str], delimiters: tuple[str, ...]) -> Records:
    head = list(islice(stream, SAMPLE_LINES))
    found = _find_header(head, wanted, delimiters)
    # A level or a number may happen to equal one name, so with columns stated a header must hold them all.
    headless = table.columns and found.matches < len(wanted) - len(table.rename)
    if headless:
        found = _Header(0, 0, delimiters)
    head = head[found.position :]
    if head and not headless and not any(name.startswith("#") for name in wanted):
        head[0] = head[0].removeprefix("# ")  # numpy.savetxt writes the header as a comment
    if found.matches and fold(head[0].strip().strip('"')) in wanted:
        delimiter = "\t"  # the header is one name, so neither spaces nor commas divide cells
    elif len(found.delimiters) == 1:
        delimiter = found.delimiters[0]
    else:
        delimiter = delimiter_of("".join(head[:20]), found.delimiters)

    rows = _scan(table, chain(head, stream), found.position, delimiter)
    first = list(islice(rows, SAMPLE_ROWS))
    if len(first) < (1 if headless else 2):
        raise InputError(f"{table.label}: the file has no rows of data under a header.")
    sample = [_split([text], delimiter) for _, _, text in first]
    line, width, _ = first[0]
    if headless:
        header = stated_header(table, width)
        origin = "the columns' names"
    else:
        del first[0]
        header = _aligned_header(sample.pop(0), sample, first)
        origin = f"the header on line {line}"
    sample = [cells for cells in sample if len(cells) == len(header)]
    blocks = _blocks(table.label, chain(first, rows), len(header), origin, delimiter, sample)
    return Records(header, delimiter, sample, blocks)


def _scan(table: Table, lines: Iterator[str], number: int, delimiter: str) -> Iterator[Row]:
    """Yield the rows, without empty lines. `number` is the count of lines before them.

    pandas cannot tell us a row's line or its number of cells: it pads short rows in silence.
    """
    padding = " \t\n" + delimiter
    spaced = delimiter == " "
    for line in lines:
        number += 1
        if "\0" in line:  # pandas would end the cell there
            raise InputError(
                f"{table.label}, line {number}: the line holds a zero byte, so the file is damaged or is not text."
            )
        if spaced:
            line = line.strip(" \n") + "\n"
        elif '"' not in line:
            if line.lstrip(padding) or (delimiter in line and not table.skip_empty):
                yield number, line.count(delimiter) + 1, line
            continue
        elif line[0] == '"':
            # R quotes only the row's name. Such a row needs no slow parsing.
            end = line.find('"', 1) + 1
            if end > 2 and line.startswith(delimiter, end) and line.find('"', end) < 0:
                yield number, line.count(delimiter, end) + 1, line
                continue
        parts = [line]  # a quoted cell may run over several lines
        source = chain([line], _recorded(lines, parts))
        try:
            cells = next(csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=spaced))
        except csv.Error:
            raise InputError(f"{table.label}, line {number}: a quote does not close at the end of a cell.") from None
        if any(map(str.strip, cells)) or (cells and not table.skip_empty):
            yield number, len(cells), "".join(parts)
        number += len(parts) - 1


def _recorded(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    """Yield the lines, and add each to `taken`."""
    for line in lines:
        taken.append(line)
        yield line


def _aligned_header(header: list[str], sample: list[list[str]], rows: list[Row]) -> list[str]:
    """Return the header, with a blank name for a column of row names or for a delimiter that ends every row."""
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
    """Yield the rows in blocks. One buffer serves them all, as fresh memory for each is slow to come by."""
    size = chunk_rows(width)
    content = io.BytesIO()
    yielded = 0
    lines: list[int] = []
    last: deque[tuple[int, str]] = deque(maxlen=4)  # notes may follow a row of totals
    for line, cells, text in rows:
        if cells != width:
            unit = "cell" if cells == 1 else "cells"
            raise InputError(
                f"{label}, line {line}: the row has {cells} {unit}, where {width} are expected from {origin}."
            )
        if len(lines) == size:
            yield lines, _rewound(content)
            yielded += size
            lines = []
            content.seek(0)
        lines.append(line)
        last.append((line, text))
        content.write(text.encode())
    for back, (line, text) in enumerate(reversed(last), start=1):
        if _is_totals(_split([text], delimiter), sample[: yielded + len(lines) - back]):
            row = "last row" if back == 1 else "row"
            raise InputError(f"{label}, line {line}: the {row} holds totals, not data. Remove it.")
    yield lines, _rewound(content)


def _rewound(content: io.BytesIO) -> io.BytesIO:
    content.truncate()
    content.seek(0)
    return content


def _is_totals(last: list[str], earlier: list[list[str]]) -> bool:
    """Say whether a row is a spreadsheet's closing sums, which would pass for one wild observation."""
    labels = _TOTALS.intersection(fold(cell.strip(": ")) for cell in last)
    if not labels or not labels.isdisjoint(fold(cell) for cells in earlier for cell in cells):
        return False
    sizes = [[abs(parse_number(cell.replace(",", ".")) or 0) for cell in cells] for cells in (last, *earlier)]
    largest = [total > max(others) for total, *others in zip(*sizes, strict=True) if total > 0 and others]
    return 2 * sum(largest) > len(largest)
