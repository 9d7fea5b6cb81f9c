"""The interventions and conditions of a question, from texts such as "a=0:10:1" and "b>2", or from a mapping."""

import itertools
import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnflow_cli.data.censoring import SIDES
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import CellValue, Column
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.options import as_list, spell
from bnflow_cli.ranges import parse_range

# A text, several of those, or a mapping from nodes to a value or to several.
Clauses = str | Iterable[str] | Mapping[str, object] | pd.Series
MOST_SETTINGS = 1_000


class Clause(NamedTuple):
    """A node, its relation to some values, and those values in the data's units."""

    column: Column
    relation: str
    values: list[CellValue]

    def interval(self) -> tuple[float, float]:
        """Return the range of the model's values that meet an inequality."""
        low, high = self.column.interval(self.column.number(self.values[0]), np.array([SIDES[self.relation]]))
        return low.item(), high.item()


def _cut(text: str, columns: Columns, label: str) -> tuple[str, str, str]:
    """Return the name, the relation and the rest. A name may itself hold = or >, so each such place is tried."""
    marks = list(re.finditer(r"[<>]=?|==?", text))
    if not marks:
        raise InputError(f"{label} {text}: expected NAME=VALUE.")
    mark = next((mark for mark in reversed(marks) if text[: mark.start()].strip() in columns.by_name), marks[0])
    return text[: mark.start()].strip(), mark[0].replace("==", "="), text[mark.end() :].strip()


def _parts(clauses: Clauses, columns: Columns, option: str) -> Iterator[tuple[str, str, str, object]]:
    """Yield each clause's label for messages, its node, its relation and what follows that."""
    if isinstance(clauses, Mapping | pd.Series):
        for name, given in clauses.items():
            yield f"{spell(option)} {name}", str(name), "=", given
    else:
        for text in as_list(clauses):
            yield f"{spell(option)} {text}", *_cut(text, columns, spell(option))


def _items(column: Column, given: object) -> Iterable[object]:
    """Return the one or more values that were given."""
    if not isinstance(given, str):
        return given if isinstance(given, Iterable) and getattr(given, "ndim", None) != 0 else [given]
    if column.text:
        return [given] if given in column.levels else given.split(",")
    return parse_range(given, "the values") if re.search("[:,]", given) else [given]


def parse_clauses(clauses: Clauses, columns: Columns, option: str) -> list[Clause]:
    """Read the clauses of the option "do", "given" or "versus"."""
    parsed = []
    for label, name, relation, given in _parts(clauses, columns, option):
        with located(label):
            if name not in columns.by_name:
                raise InputError(f"there is no node {name!r}.{did_you_mean(name, columns.names)}")
            column = columns.by_name[name]
            if relation != "=" and option != "given":
                raise InputError("only = goes here.")
            if relation != "=" and column.text and not column.ordered:
                raise InputError("text levels have no order; use =.")
            values = [column.parse(item) for item in itertools.islice(_items(column, given), MOST_SETTINGS + 1)]
            if not values or (len(values) > 1 and option != "do"):
                raise InputError("expected one value. Write decimals with a point.")
            if relation == "=":
                for value in values:
                    column.check_value(value)
        _warn_of_extrapolation(column, values, option)
        parsed.append(Clause(column, relation, values))
    return parsed


def _warn_of_extrapolation(column: Column, values: list[CellValue], option: str) -> None:
    outside = [] if column.text else [value for value in values if not column.low <= float(value) <= column.high]
    if outside:
        logging.getLogger("bnflow").warning(
            f"{spell(option)}: {outside[0]:g} is outside the training range of {column.name!r}, "
            f"{column.low:g} to {column.high:g}, so the answer is an extrapolation."
        )


def parse_settings(clauses: Clauses, columns: Columns, option: str) -> list[dict[str, CellValue]]:
    """Return every combination of the values that the clauses set."""
    values: dict[str, Sequence[CellValue]] = {}
    for clause in parse_clauses(clauses, columns, option):
        name = clause.column.name
        if name in values:
            raise InputError(f"{spell(option)}: {name!r} is set twice. For several values, write {name}=A,B.")
        values[name] = clause.values
    if math.prod(map(len, values.values())) > MOST_SETTINGS:
        raise InputError(f"{spell(option)}: the values make more than {MOST_SETTINGS:,} combinations.")
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]
