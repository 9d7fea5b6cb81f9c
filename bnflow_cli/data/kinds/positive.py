"""A positive, skewed number, such as an income or a concentration."""

from dataclasses import dataclass, replace
from typing import Self

from bnflow_cli.data.bends import Bend
from bnflow_cli.data.kinds.base import Abilities, Floats, Mask
from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.traits import Traits, is_skewed_from


@dataclass(frozen=True)
class Positive(Number):
    """Where it is stated, every model sees its log."""

    kind = "positive"
    precedence = 50

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits positive values that a log makes less skewed."""
        return is_skewed_from(traits.values, 0.0)

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """The least value is then the first positive one of any grid."""
        if not self.stated:
            return super().with_support(traits, abilities)
        if traits.values.min() <= 0:
            return self  # which `support` then refuses
        column = Number.with_support(replace(self, bend=Bend("log")), traits, abilities)
        if column.floor:
            return column
        return replace(column, floor=column._least_positive)

    def support(self, x: Floats) -> tuple[Mask | bool, str]:
        """Only positive values have a log."""
        return (x > 0, "is not positive") if self.stated or self.bend else (True, "")
