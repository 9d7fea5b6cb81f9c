"""`--where`: conditions on settings and figures."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from bnflow_cli.errors import InputError
from bnflow_cli.models.entry import BUDGETS

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _canonical(value: Any) -> Any:
    text = "default" if value is None else str(value)
    try:
        return float(text)
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else text


class Condition(NamedTuple):
    name: str
    relation: str
    text: str

    @classmethod
    def parse(cls, given: str) -> "Condition":
        match = re.fullmatch(r"\s*([\w-]+)\s*(!=|<=|>=|==?|<|>)\s*(.+?)\s*", given, re.DOTALL)
        if not match or (match[2] in _ORDERS and not isinstance(_canonical(match[3]), float)):
            raise InputError(f"--where {given}: expected NAME=A,B or NAME!=A,B, or NAME<NUMBER with <, <=, > or >=.")
        return cls(match[1].replace("-", "_"), match[2], match[3])

    def holds(self, value: Any) -> bool:
        wanted: list[Any] = [self.text, *self.text.split(",")]
        if self.name == "budget":
            value, wanted = value or BUDGETS["small"], [BUDGETS.get(own, own) for own in wanted]
        value = _canonical(value)
        if self.relation in _ORDERS:
            return isinstance(value, float) and _ORDERS[self.relation](value, float(self.text))
        return (value in map(_canonical, wanted)) == (self.relation != "!=")

    def unmatched(self, values: Sequence[Any]) -> list[str]:
        """The listed values that none of `values` is, which may be misspelt."""
        listed = () if self.relation in _ORDERS else self.text.split(",")
        return [text for text in listed if not any(map(Condition(self.name, "=", text).holds, values))]
