"""What every kind of column does."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.splits import column_sd
from bnflow_cli.data.tables import place
from bnflow_cli.errors import InputError
from bnflow_cli.options import spell

Floats = NDArray[np.float64]
Cells = np.ndarray | pd.api.extensions.ExtensionArray
CellValue = float | str

NOISE_SD = 12**-0.5  # of U(-0.5, 0.5)
COARSE_CELLS = 10  # to the sd; with more, the noise shrinks an effect by under 0.1%


@dataclass(frozen=True)
class Column:
    """A column's map from the data's units to the model's, which is (warp(x) + noise - shift) / scale.

    A kind overrides the methods in which it differs from a plain real number. Its fields are stored with a run.
    """

    kind: ClassVar[str]
    # A column with no stated type takes the first kind, in this order, that suits it.
    precedence: ClassVar[int]
    # A continuous column has a density everywhere. In the others, some values have a probability.
    continuous: ClassVar[bool] = True

    name: str
    stated: bool = False
    shift: float = 0.0
    scale: float = 1.0
    low: float = 0.0  # the training range, in the data's units
    high: float = 0.0
    levels: tuple[CellValue, ...] = ()  # only a categorical column has any

    @classmethod
    def suits(cls, values: Floats) -> bool:
        """Say whether these values, which vary and hold no NaN, show the column to be of this kind."""
        return False

    def with_support(self, values: np.ndarray, exact_levels: bool) -> Self:
        """Return the column with what it learns from all rows, which no split may change."""
        return self

    def with_range(self, training: Floats) -> Self:
        """Return the column with what it learns from the training rows."""
        return replace(self, low=float(training.min()), high=float(training.max()))

    def standardised(self, training: Floats) -> Self:
        """Return the column with the shift and scale that z-score the training rows."""
        warped = self.warp(training)
        # Counting the noise also gives a scale to a column whose training rows all have one level.
        scale = np.hypot(column_sd(warped), NOISE_SD if self.dequantised else 0.0)
        return replace(self, shift=float(warped.mean()), scale=float(scale))

    def warp(self, x: Floats) -> Floats:
        """Map values to the line on which the model fits them. A discrete value's cell there has width 1."""
        return x

    def unwarp(self, warped: Floats) -> Cells:
        """Map any points of that line back to values in the column's support."""
        return warped

    def log_slope(self, x: Floats) -> Floats | float:
        """Return the log of the warp's slope, which is 0 where a value has a probability."""
        return 0.0

    def support(self, x: Floats) -> tuple[NDArray[np.bool_] | bool, str]:
        """Return which values the column can hold, and the words that describe one that it cannot."""
        return True, ""

    def cell_ends(self, value: float) -> tuple[float, float]:
        """Return the ends of a value's cell on the warped line. Smaller values lie below it, and larger above."""
        point = float(self.warp(np.array(value)))
        return point, point

    @property
    def dequantised(self) -> bool:
        """Whether the model sees each value with uniform noise across its cell."""
        return not self.continuous

    @property
    def grid(self) -> tuple[float, float] | None:
        """The first and last cell's centre on the warped line, if every value is the centre of a cell."""
        return None

    @property
    def coarse(self) -> bool:
        """Whether children must read the cell's centre, because the noise is large beside the column's spread."""
        return self.dequantised and self.grid is not None and self.scale < COARSE_CELLS

    @property
    def text(self) -> bool:
        """Whether the values are words."""
        return bool(self.levels) and isinstance(self.levels[0], str)

    def typical(self, draws: np.ndarray) -> tuple[np.ndarray, Floats]:
        """Summarise each row of draws by one value for the cell, and by how uncertain that value is."""
        return draws.mean(1), draws.std(1)

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """Return this column of a table, with NaN for a missing value. Refuse a value outside the support."""
        x = frame[self.name].to_numpy(dtype=float, na_value=np.nan)
        inside, problem = self.support(x)
        outside = ~(inside | np.isnan(x))
        if outside.any():
            row = int(outside.argmax())
            raise InputError(
                f"{place(frame, row, self.name)}: {float(x[row])!r} {problem}, but the column's type was "
                f"{'stated' if self.stated else 'inferred'} to be {self.kind}. "
                f"To allow any value, train with {spell('types', {self.name: 'real'})}."
            )
        return x

    def parse(self, given: object) -> CellValue:
        """Return a value that a user gave, or its text, as a finite number."""
        number = float(given) if isinstance(given, int | float | np.number) else parse_number(given)
        if number is None or not np.isfinite(number):
            raise InputError(f"{self.name!r} takes a finite number, not {given!r}.")
        return number

    def check_value(self, value: float) -> None:
        """Refuse a number to which a query cannot set the column."""
        inside, problem = self.support(np.array(value))
        if not inside:
            raise InputError(f"{self.name!r} is a {self.kind} column, and {value:.15g} {problem}.")

    def encode_value(self, given: object) -> float:
        """Return a value that a user gave in the model's units."""
        value = float(self.parse(given))
        self.check_value(value)
        return self.standardise(float(self.warp(np.array(value))))

    def standardise(self, warped: float) -> float:
        """Take a point of the warped line to the model's units."""
        return (warped - self.shift) / self.scale
