"""A whole number."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.data.kinds.base import Cells, Column, Floats
from bnflow_cli.errors import InputError
from bnflow_cli.options import spell

ALL_WHOLE_FROM = 2.0**52  # from here on every float is whole


def is_whole(values: Floats) -> NDArray[np.bool_]:
    """Say which values are whole numbers."""
    return (values == np.rint(values)) & (np.abs(values) < ALL_WHOLE_FROM)


def as_integers(values: Floats) -> Cells:
    """Return whole floats as integers, in pandas' nullable type if some are missing."""
    return pd.Series(values).astype("Int64").array if np.isnan(values).any() else values.astype(np.int64)


@dataclass(frozen=True)
class Integer(Column):
    """The model sees it with noise across its cell. Samples are negative only if a training value was."""

    kind = "integer"
    precedence = 20
    continuous = False

    never_negative: bool = False

    @classmethod
    def suits(cls, values: Floats) -> bool:
        """It suits whole numbers."""
        return bool(is_whole(values).all())

    def with_range(self, training: Floats) -> Self:
        """Note whether any training value is negative."""
        return replace(super().with_range(training), never_negative=bool(training.min() >= 0))

    def unwarp(self, warped: Floats) -> Cells:
        """Round."""
        return as_integers(np.rint(warped).clip(0 if self.never_negative else -ALL_WHOLE_FROM, ALL_WHOLE_FROM))

    def support(self, x: Floats) -> tuple[NDArray[np.bool_], str]:
        """Only whole numbers lie in it."""
        return is_whole(x), "is not a whole number under 2^52"

    def cell_ends(self, value: float) -> tuple[float, float]:
        """A whole number's cell reaches halfway to its neighbours, and a fraction lies where two cells meet."""
        return math.ceil(value) - 0.5, math.floor(value) + 0.5

    @property
    def grid(self) -> tuple[float, float]:
        """It starts at 0 if no training value was negative."""
        return 0 if self.never_negative else -math.inf, math.inf

    def typical(self, draws: np.ndarray) -> tuple[np.ndarray, Floats]:
        """They are the rounded mean and the sd."""
        return draws.mean(1).round(), draws.std(1)

    def check_value(self, value: float) -> None:
        """A fraction is refused only where children would read it rounded."""
        if self.coarse and not value.is_integer():
            advice = spell("types", {self.name: "real"})
            raise InputError(f"the column holds whole numbers. For others, train with {advice}.")
