"""Matching a table's columns to the nodes, by name."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

from bnflow_cli.data.reading.sources import Table
from bnflow_cli.errors import InputError, did_you_mean, listed
from bnflow_cli.options import spell
from bnflow_cli.text import fold, normalised


class MissingColumns(InputError):
    """The table has no column for the nodes in `names`."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def stated_header(table: Table, width: int) -> list[str]:
    """Return the names that the caller gave for a table that has `width` columns and no header."""
    if not table.columns:
        raise InputError(
            f"{table.label}: the columns have no names. Give them in order, with {spell('columns', 'A,B,C')}."
        )
    if len(table.columns) != width:
        raise InputError(
            f"{table.label}: the table has {width} columns, but {len(table.columns)} are named by "
            f"{spell('columns')} or the spec. Name them all, even those that are no node."
        )
    return list(table.columns)


def _find(label: str, header: list[str], wanted: Sequence[str]) -> dict[str, int]:
    """Return the position of each name that has a column. An exact spelling wins over one that is only alike."""
    alike = defaultdict(list)
    for position, column in enumerate(header):
        alike[fold(column)].append(position)
    spellings = [normalised(column) for column in header]
    taken = set(map(normalised, wanted))
    found = {}
    for name in wanted:
        candidates = alike[fold(name)]
        exact = [position for position in candidates if spellings[position] == normalised(name)]
        positions = exact or [position for position in candidates if spellings[position] not in taken]
        if len(positions) > 1:
            both = " and ".join(f"{position + 1} ({header[position]!r})" for position in positions[:2])
            raise InputError(f"{label}: columns {both} both match {name!r}. Rename or remove one.")
        if positions:
            found[name] = positions[0]
    return found


def renamed(table: Table, header: list[str]) -> list[str]:
    """Return the header after the table's renaming. A column that already had one of the new names loses it."""
    found = _find(table.label, header, list(table.rename))
    new_names = set(map(normalised, table.rename.values()))
    for old, new in table.rename.items():
        if old not in found:
            problem = f"{table.label}: {spell('rename', {old: new})}: there is no column {old!r}"
            if fold(new) not in map(fold, header):
                raise InputError(f"{problem}.{did_you_mean(old, filter(None, header))}")
            logging.getLogger("bnflow").warning("%s, so the column %r is read.", problem, new)
            new_names.discard(normalised(new))
    names = ["" if normalised(column) in new_names else column for column in header]
    for old, position in found.items():
        names[position] = table.rename[old]
    return names


def match(table: Table, header: list[str], names: Sequence[str], keep: Sequence[str]) -> list[int]:
    """Return the position in `header` of each of `names`, and then of each of `keep`."""
    label = table.label
    header = renamed(table, header)
    found = _find(label, header, [*names, *keep])
    used = set(found.values())
    unused = [column for position, column in enumerate(header) if column and position not in used]
    missing = [name for name in names if name not in found]
    if missing:
        advice = _advice(missing, unused, none_found=not found)
        raise MissingColumns(f"{label}: no column for {listed(missing)}.{advice}", missing)
    for name in keep:
        if name not in found:
            raise InputError(f"{label}: there is no column {name!r} to keep.{did_you_mean(name, unused)}")
    owners: dict[int, str] = {}
    for name, position in found.items():
        if owners.setdefault(position, name) != name:
            raise InputError(
                f"{label}: the column {header[position]!r} matches both {owners[position]!r} and {name!r}."
            )
    return list(found.values())


def _advice(missing: list[str], unused: list[str], none_found: bool) -> str:
    """Return the sentences that say what to do about nodes with no column."""
    numbers = [column for column in unused if re.fullmatch(r"[-+\d.,eE ]*\d", column)]
    if none_found and 2 * len(numbers) > len(unused):
        return f" The first row holds numbers: add a header, or give one with {spell('columns', 'A,B,C')}."
    name = missing[0]
    advice = did_you_mean(name, unused)
    if advice and len(missing) > 1:
        advice = f" For {name!r}: {advice[1].lower()}{advice[2:]}"
    if unused:
        advice += f" If it has another name, add {spell('rename', {'COLUMN': name})}."
    return f"{advice} If a node is not observed, train with {spell('latent', name)}."
