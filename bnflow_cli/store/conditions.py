"""Conditions on the settings and figures of runs, such as `model=grf,rf` or `excess<0.1`."""

import operator
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from bnflow_cli.errors import InputError
from bnflow_cli.models.entry import BUDGETS
from bnflow_cli.options import spell

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _canonical(value: object) -> float | str:
    """Return the form in which a value equals its text. None and NaN are both "default"."""
    if value is None or value != value:
        return "default"
    text = str(value)
    try:
        return float(text)
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else text


class Condition(NamedTuple):
    """A column's name, a relation, and the text of a number or of values with commas between them."""

    name: str
    relation: str
    text: str

    @classmethod
    def parse(cls, given: str) -> Self:
        """Read a condition as the user wrote it."""
        match = re.fullmatch(r"\s*([\w-]+)\s*(!=|<=|>=|==?|<|>)\s*(.+?)\s*", given, re.DOTALL)
        if not match or (match[2] in _ORDERS and isinstance(_canonical(match[3]), str)):
            raise InputError(
                f"{spell('where', given)}: expected NAME=A,B or NAME!=A,B, or NAME<NUMBER with <, <=, > or >=."
            )
        return cls(match[1].replace("-", "_"), match[2], match[3])

    def holds(self, value: object) -> bool:
        """Return whether a value meets the condition."""
        value = _canonical(value)
        wanted: Sequence[object] = [self.text, *self.text.split(",")]
        if self.name == "budget":
            wanted = [BUDGETS.get(str(text), text) for text in wanted]
            if value == "default":
                value = float(BUDGETS["small"])
        if self.relation in _ORDERS:
            return isinstance(value, float) and _ORDERS[self.relation](value, float(self.text))
        return (value in map(_canonical, wanted)) == (self.relation != "!=")

    def unmatched(self, values: Sequence[object]) -> list[str]:
        """Return the listed values that equal none of `values`, and so may be misspelt."""
        if self.relation in _ORDERS:
            return []
        return [text for text in self.text.split(",") if not any(map(Condition(self.name, "=", text).holds, values))]
