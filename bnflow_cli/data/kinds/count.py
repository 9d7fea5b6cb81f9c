"""A count: 0, 1, 2 and so on."""

from dataclasses import dataclass, replace
from typing import Self

from bnflow_cli.data.kinds.base import Abilities, CellValue, Floats, Mask
from bnflow_cli.data.kinds.integer import Integer
from bnflow_cli.data.kinds.ordinal import MOST_INFERRED_LEVELS
from bnflow_cli.data.traits import FEWEST_IN_A_HEAP, Traits

FEWEST_COUNTED_VALUES = 4
THIN_TAIL = 0.01  # of the rows


@dataclass(frozen=True)
class Count(Integer):
    """A whole number with a floor at 0."""

    kind = "count"
    precedence = 5

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """The values start at 0. If they are few, they must thin out as the steps of a scale do not."""
        if not (traits.whole and traits.values.min() == 0 and traits.step == 1):
            return False
        values, counts = traits.tally
        if len(values) > MOST_INFERRED_LEVELS:
            return True
        thin = counts[-1] < min(4 * FEWEST_IN_A_HEAP, max(FEWEST_IN_A_HEAP, THIN_TAIL * counts.sum()))
        return len(values) >= FEWEST_COUNTED_VALUES and values[2] == 2 and bool(thin)

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """The floor is 0, even if no row lies on it."""
        return Integer.with_support(replace(self, floor=0.0), traits, abilities)

    def support(self, x: Floats) -> tuple[Mask | bool, str]:
        """No negative value lies in it."""
        inside, problem = super().support(x)
        return inside & (x >= 0), "is negative" if (x < 0).any() else problem

    @property
    def listed(self) -> tuple[CellValue, ...]:
        """A summary gives the probabilities of a small count."""
        return tuple(map(float, range(int(self.high) + 1))) if self.high < MOST_INFERRED_LEVELS else ()
