"""Edge lists and adjacency matrices."""

import csv
import io
import math
import re
from collections import Counter

from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.formats.sketch import Sketch, is_latent
from bnflow_cli.options import spell
from bnflow_cli.text import delimiter_of, guarded, unguarded

DIRECTIONS = ("row-to-column", "column-to-row")

_ENDS = (("source", "target"), ("from", "to"), ("parent", "child"), ("cause", "effect"), ("src", "dst"))
_WORDS = {"undirected": "--", "bidirected": "<->"}

Rows = dict[int, list[str]]  # by line number


def read_delimited(text: str, adjacency: str | None) -> Sketch:
    """Read an edge list if some row is the header of one, and otherwise an adjacency matrix."""
    rows = _rows(text)
    if not rows:
        raise InputError("the file is empty.")
    for line, row in rows.items():
        if adjacency and len(rows) - len(row) in (0, 1):
            continue  # the table is square, and a matrix may have nodes named `cause` and `effect`
        header = [cell.casefold() for cell in row]
        for source, target in _ENDS:
            if source in header and target in header:
                return _edge_list(header, {at: cells for at, cells in rows.items() if at > line}, source, target)
    if not any(row[-1] for row in rows.values()):  # a delimiter ends every row
        rows = {line: row[:-1] for line, row in rows.items()}
    width = len(rows[max(rows)])
    while len(rows) > width + 1 and sum(map(bool, rows[min(rows)])) < width - 1:  # a title
        del rows[min(rows)]
    return _matrix(rows.pop(min(rows)), rows, adjacency)


def _rows(text: str) -> Rows:
    delimiter = delimiter_of("".join(text.splitlines(keepends=True)[:20]))
    if text.startswith('"'):  # R quotes every name, so a bare NA is no name
        text = re.sub(rf"(?m)(?<={re.escape(delimiter)})NA(?={re.escape(delimiter)}|\r?$)", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Rows = {}
    try:
        for row in reader:
            if "".join(row).strip():
                rows[reader.line_num] = [unguarded(cell.strip()) for cell in row]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}.") from None
    return rows


def _edge_list(header: list[str], rows: Rows, source: str, target: str) -> Sketch:
    """A row with only one end declares a node. A column `latent` applies to the row's first node."""
    sketch = Sketch()
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise InputError(f"line {line}: the row has {len(cells)} cells, and the header has {len(header)}.")
        row = dict(zip(header, cells, strict=False))
        ends = [name for name in (row.get(source), row.get(target)) if name]
        if not ends:
            raise InputError(f"line {line}: the row names no node.")
        sketch.node(ends[0], is_latent(row))
        if len(ends) == 2:
            sketch.edge(ends[0], _mark(row), ends[1])
    return sketch


def _mark(row: dict[str, str]) -> str:
    """Return a plain arrow, unless some cell of the row says otherwise."""
    if row.get("directed", "").lower() in ("false", "0", "no"):
        return "--"
    for cell in row.values():
        if cell.lower() in _WORDS:
            return _WORDS[cell.lower()]
        if len(cell) > 1 and re.fullmatch(r"[<o]?-+[>o]?", cell):
            return re.sub("-+", "-", cell) if set(cell) != {"-"} else "--"
    return "->"


def _matrix(header: list[str], rows: Rows, adjacency: str | None) -> Sketch:
    """Rows follow the header's order, unless each begins with its name. Any number but 0 is an edge."""
    size = len(rows)
    names = header[-size:]
    widths = {len(cells) for cells in rows.values()}
    weights = {line: [_weight(cell) for cell in cells[-size:]] for line, cells in rows.items()}
    square = size > 0 and len(widths) == 1 and size <= len(header) <= min(widths) <= size + 1
    if not square or all(None in row for row in weights.values()):
        raise InputError(
            "this is in none of the graph formats. An edge list needs a header such as source,target; "
            "an adjacency matrix must be square, under a header of names; a spec needs the key nodes."
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"the header has {name!r} twice. An adjacency matrix needs a header of node names.")
    labels = [cells[0] for cells in rows.values()] if widths == {size + 1} else names
    if sorted(labels) != sorted(names):
        numbers = [str(number) for number in range(size + 1)]
        if labels not in (numbers[:-1], numbers[1:]):
            raise InputError(f"the row names differ from the column names, at {min(set(labels) ^ set(names))!r}.")
        labels = names
    edges = []
    for label, (line, row) in zip(labels, weights.items(), strict=True):
        if None in row:
            raise InputError(f"line {line}, column {names[row.index(None)]!r}: expected a number, such as 0 or 1.")
        edges += [(label, name) for name, weight in zip(names, row, strict=True) if weight]
    if adjacency is None and edges:
        row_name, column_name = edges[0]
        forward, backward = (spell("adjacency", direction) for direction in DIRECTIONS)
        raise InputError(
            f"an adjacency matrix does not say which way its edges point. Pass {forward} if "
            f"{row_name} -> {column_name}, or {backward} if {column_name} -> {row_name}."
        )
    sketch = Sketch({name: [] for name in names})
    for label, name in edges:
        sketch.edge(label, "->" if adjacency == DIRECTIONS[0] else "<-", name)
    return sketch


def _weight(cell: str) -> float | None:
    try:
        weight = float({"": "0", "false": "0", "true": "1"}.get(cell.lower(), cell.replace(",", ".")))
    except ValueError:
        return None
    return weight if math.isfinite(weight) else None


def write_edge_list(dag: Dag) -> str:
    """Return the graph as CSV. A latent node, or one on no edge, has a row to itself."""
    rows = [("source", "target", "latent")]
    rows += [(parent, child, "") for parent, child in dag.edges]
    for node in dag.nodes:
        if node in dag.latent:
            rows.append((node, "", "true"))
        elif not (dag.parents[node] or dag.children[node]):
            rows.append((node, "", ""))
    width = 3 if dag.latent else 2
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(guarded, row[:width]) for row in rows)
    return text.getvalue()
