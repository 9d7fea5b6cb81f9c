"""Which column is which node's."""

import logging
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from bnflow_cli.data.reading.sources import Table
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.text import unguarded


class MissingColumns(InputError):
    """The table has no column for the nodes in `names`."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", unguarded(name).strip())


def fold(name: str) -> str:
    """What two spellings of one column name have in common."""
    return " ".join(_plain(name).casefold().split())


def stated_header(table: Table, width: int) -> list[str]:
    if not table.columns:
        raise InputError(f"{table.label}: the columns have no names. Give them in order, with --columns A,B,C.")
    if len(table.columns) != width:
        raise InputError(
            f"{table.label}: the table has {width} columns, but {len(table.columns)} are named by --columns or "
            "the spec. Name them all, even those that are no node."
        )
    return list(table.columns)


def _find(label: str, header: list[str], wanted: Sequence[str]) -> dict[str, int]:
    """The position of each name that has a column. An exact spelling wins over one that is only alike."""
    alike = defaultdict(list)
    for position, column in enumerate(header):
        alike[fold(column)].append(position)
    found, taken = {}, set(map(_plain, wanted))
    for name in wanted:
        positions = alike[fold(name)]
        exact = [position for position in positions if _plain(header[position]) == _plain(name)]
        positions = exact or [position for position in positions if _plain(header[position]) not in taken]
        if len(positions) > 1:
            both = " and ".join(f"{position + 1} ({header[position]!r})" for position in positions[:2])
            raise InputError(f"{label}: columns {both} both match {name!r}. Rename or remove one.")
        if positions:
            found[name] = positions[0]
    return found


def renamed(table: Table, header: list[str]) -> list[str]:
    """A column that already had one of the new names gives way."""
    found, new_names = _find(table.label, header, list(table.rename)), set(map(_plain, table.rename.values()))
    for old, new in table.rename.items():
        if old not in found:
            problem = f"{table.label}: --rename {old}={new}: there is no column {old!r}"
            if fold(new) not in map(fold, header):
                raise InputError(f"{problem}.{did_you_mean(old, filter(None, header))}")
            logging.getLogger("bnflow").warning("%s, so the column %r is read.", problem, new)
            new_names.discard(_plain(new))
    names = ["" if _plain(column) in new_names else column for column in header]
    for old, position in found.items():
        names[position] = table.rename[old]
    return names


def match(table: Table, header: list[str], names: Sequence[str], keep: Sequence[str]) -> list[int]:
    """The position in `header` of each of `names`, and then of each of `keep`."""
    label, header = table.label, renamed(table, header) if table.rename else header
    found = _find(label, header, [*names, *keep])
    used = set(found.values())
    unused = [column for position, column in enumerate(header) if column and position not in used]
    if missing := [name for name in names if name not in found]:
        raise MissingColumns(f"{label}: {_missing_message(missing, unused, none_found=not found)}", missing)
    if absent := [name for name in keep if name not in found]:
        raise InputError(f"{label}: there is no column {absent[0]!r} to keep.{did_you_mean(absent[0], unused)}")
    owners: dict[int, str] = {}
    for name, position in found.items():
        if (owner := owners.setdefault(position, name)) != name:
            raise InputError(f"{label}: the column {header[position]!r} matches both {owner!r} and {name!r}.")
    return list(found.values())


def _missing_message(missing: list[str], unused: list[str], none_found: bool) -> str:
    listed = ", ".join(map(repr, missing[:8])) + (f" and {len(missing) - 8} more" if len(missing) > 8 else "")
    numbers = sum(bool(re.fullmatch(r"[-+\d.,eE ]*\d", column)) for column in unused)
    if none_found and 2 * numbers > len(unused):
        return f"no column for {listed}. The first row holds numbers: add a header, or give one with --columns A,B,C."
    hint, name = did_you_mean(missing[0], unused), shlex.quote(missing[0])
    if hint and len(missing) > 1:
        hint = f" For {missing[0]!r}: {hint[1].lower()}{hint[2:]}"
    rename = f" If it has another name, add --rename COLUMN={name}." if unused else ""
    return f"no column for {listed}.{hint}{rename} If a node is not observed, train with --latent {name}."
