"""Reading `--do a=1.5`, `--do a=0:10:1` and `--given "b>2"`. Nothing here imports torch."""

import logging
import math
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bnflow_cli.data.columns import Column, Columns
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.ranges import parse_range

# "a=1", several of those, or a mapping from nodes to values.
Clauses = str | Iterable[str] | Mapping[str, Any]
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Clause(NamedTuple):
    column: Column
    relation: str
    values: list[Any]  # in the data's units; several only for --do


def _split(text: str, columns: Columns, option: str) -> tuple[Column, str, str]:
    """A name may itself hold = or >, so each place where a relation stands is tried."""
    by_name, marks = dict(zip(columns.names, columns.columns, strict=True)), list(re.finditer(r"[<>]=?|==?", text))
    for mark in reversed(marks):
        if (name := text[: mark.start()].strip()) in by_name:
            return by_name[name], mark[0].replace("==", "="), text[mark.end() :].strip()
    if not marks:
        raise InputError(f"{option} {text}: expected NAME=VALUE.")
    name = text[: marks[0].start()].strip()
    raise InputError(f"{option} {text}: there is no node {name!r}.{did_you_mean(name, by_name)}")


def _values(column: Column, text: str, option: str) -> list[Any]:
    if column.text:
        return [text] if text in column.levels else [word.strip() for word in text.split(",")]
    return parse_range(text, f"{option} {column.name}") if re.search("[:,]", text) else [text]


def parse_clauses(clauses: Clauses, columns: Columns, option: str) -> list[Clause]:
    if isinstance(clauses, Mapping):
        lists = {name: value if isinstance(value, list | tuple) else [value] for name, value in clauses.items()}
        clauses = [f"{name}={','.join(map(str, values))}" for name, values in lists.items()]
    parsed = []
    for text in [clauses] if isinstance(clauses, str) else clauses:
        column, relation, rest = _split(text, columns, option)
        values = _values(column, rest, option)
        with located(f"{option} {text}"):
            if relation != "=" and (option != "--given" or column.text):
                raise InputError("only = goes here." if option != "--given" else "text levels have no order; use =.")
            if len(values) > 1 and option != "--do":
                raise InputError("expected one value. Write decimals with a point.")
            for value in values if relation == "=" else ():
                column.encode_value(value)
                if column.coarse and column.kind == "integer" and not _number(value).is_integer():
                    raise InputError(
                        f"the column holds whole numbers. For others, train with --type {column.name}=real."
                    )
            if not column.text:
                values = [_number(value) for value in values]
        if not column.text and (far := [value for value in values if not column.low <= value <= column.high]):
            logging.getLogger("bnflow").warning(
                "%s: %g is outside the training range of %r, %g to %g, so the answer is an extrapolation.",
                *(option, far[0], column.name, column.low, column.high),
            )
        parsed.append(Clause(column, relation, values))
    return parsed


def _number(value: Any) -> float:
    number = parse_number(value)
    if number is None or not math.isfinite(number):
        raise InputError(f"expected a finite number, not {value!r}.")
    return number


def interval(clause: Clause) -> tuple[float, float]:
    """The model's values that meet an inequality. For whole numbers and levels it ends at a cell's edge."""
    column, relation, (value,) = clause
    above = relation.startswith(">")
    if column.kind == "categorical":
        ranks = [rank for rank, level in enumerate(column.levels) if COMPARISONS[relation](level, value)]
        if not ranks:
            raise InputError(f"--given: no level of {column.name!r} is {relation} {value:g}.")
        edge = ((ranks[0] - 0.5 if above else ranks[-1] + 0.5) - column.shift) / column.scale
    elif column.kind == "integer":
        edge = column.encode_value(math.floor(value) + 0.5 if relation in (">", "<=") else math.ceil(value) - 0.5)
    elif column.kind == "spiked" and value == column.spike:
        edge = ((1 if relation in (">", "<=") else -1) - column.shift) / column.scale
    elif column.kind == "positive" and value <= 0:
        if not above:
            raise InputError(f"--given: {column.name!r} is a positive column, and is never {relation} {value:g}.")
        edge = -math.inf
    else:
        edge = column.encode_value(value)
    return (edge, math.inf) if above else (-math.inf, edge)
