"""A whole number."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bnflow_cli.data.kinds.base import Abilities, CellValue, Floats, Mask
from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.traits import Traits, is_whole
from bnflow_cli.errors import InputError
from bnflow_cli.options import spell

FEWEST_CELLS_FOR_FRACTIONS = 10  # to the sd


@dataclass(frozen=True)
class Integer(Number):
    """Unless it is stated, its step is the values' common divisor, such as a day among timestamps."""

    kind = "integer"
    precedence = 20

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits whole numbers."""
        return traits.whole

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """A stated one may take every whole number."""
        return Number.with_support(replace(self, step=1.0) if self.stated else self, traits, abilities)

    def support(self, x: Floats) -> tuple[Mask | bool, str]:
        """Only whole numbers lie in it."""
        inside, problem = super().support(x)
        whole = is_whole(x) | np.isnan(x)
        return whole & inside, problem if whole.all() else "is not a whole number under 2^52"

    def typical(self, draws: np.ndarray) -> tuple[np.ndarray, Floats]:
        """They are the rounded mean and the sd."""
        return self._nearest(draws.mean(1)), draws.std(1)

    def check_value(self, value: CellValue) -> None:
        """A fraction is refused only where the steps are large beside the column's spread."""
        number = float(value)
        if not number.is_integer() and self.value_scale < FEWEST_CELLS_FOR_FRACTIONS and self.bend is None:
            advice = spell("types", {self.name: "real"})
            raise InputError(f"the column holds whole numbers. For others, train with {advice}.")
        super().check_value(float(round(number)))
