"""What every kind of column does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.data.bends import Floats as Floats
from bnflow_cli.data.censoring import Sides, sides_of, written
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.splits import column_sd
from bnflow_cli.data.tables import place
from bnflow_cli.data.traits import Traits, is_whole
from bnflow_cli.errors import InputError
from bnflow_cli.options import spell

Cells = np.ndarray | pd.api.extensions.ExtensionArray
CellValue = float | str
Mask = NDArray[np.bool_]
AnyFloats = NDArray[np.floating]

NARROWEST_CELL = 1e-3  # in the model's units; float32 would lose the difference between the ends of a narrower one
MARGIN_SDS = 1.0  # from the training range to the line's ends
LEAST_CLOSED_SDS = 0.1


class Abilities(NamedTuple):
    """What the model that will fit a column can use."""

    bends: bool = False  # a line that is not linear in the value
    softmax: bool = False  # levels that have no order


class Encoded(NamedTuple):
    """Cells in the model's units. `low` equals `high` where a value has a density, and `values` is NaN if unknown."""

    values: AnyFloats
    low: AnyFloats
    high: AnyFloats
    log_jacobian: Floats  # what takes the model's term to the data's units


def as_integers(values: Floats) -> Cells:
    """Return whole floats as integers, in pandas' nullable type if some are missing."""
    return pd.Series(values).astype("Int64").array if np.isnan(values).any() else values.astype(np.int64)


def all_whole(values: Sequence[float]) -> bool:
    """Say whether these are whole numbers."""
    return bool(is_whole(np.array(values, float)).all())


@dataclass(frozen=True)
class Column:
    """A column's map from the data's units to a line on which the model fits it. Each value has a cell of that line.

    The model's units are (warp(x) - shift) / scale. A kind overrides the methods in which it differs from a plain
    real number, whose cells are points. Its fields are stored with a run.
    """

    kind: ClassVar[str]
    # A column with no stated type takes the first kind, in this order, that suits it.
    precedence: ClassVar[int]
    # Whether even a flow that factorises sees its cells as noise.
    noisy: ClassVar[bool] = False

    name: str
    stated: bool = False
    shift: float = 0.0
    scale: float = 1.0
    low: float = 0.0  # the training range, in the data's units
    high: float = 0.0
    ends: tuple[float, float] = (0.0, 0.0)  # of the part of the warped line that the training rows speak for
    levels: tuple[CellValue, ...] = ()  # only a categorical or ordinal column has any

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """Say whether the values show the column to be of this kind."""
        return False

    def with_arguments(self, arguments: Sequence[str]) -> Self:
        """Return the column with what follows the kind's name in a stated type."""
        if arguments:
            raise InputError(f"nothing may follow {self.kind!r}.")
        return self

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """Return the column with what it learns from all rows, which no split may change."""
        return self

    def with_range(self, training: Floats) -> Self:
        """Return the column with what it learns from the training rows."""
        return replace(self, low=float(training.min()), high=float(training.max()))

    def with_ends(self, training: Floats) -> Self:
        """Return the column with ends a little outside the training rows."""
        below, above = self.cells(np.array([self.low, self.high]))
        warped = self.warp(training)
        margin = MARGIN_SDS * (float(column_sd(warped)) or 1.0)
        first = below[0] if np.isfinite(below[0]) else warped.min()
        last = above[1] if np.isfinite(above[1]) else warped.max()
        return replace(self, ends=(float(first - margin), float(last + margin)))

    def standardised(self, training: Floats) -> Self:
        """Return the column with the shift and scale that z-score the training rows, spread across their cells."""
        below, above = self.cells(training)
        below = np.where(np.isinf(below), self.ends[0], below)
        above = np.where(np.isinf(above), self.ends[1], above)
        centres = below + (above - below) / 2
        # Counting the cells' widths also gives a scale to a column whose training rows all have one value.
        scale = np.hypot(column_sd(centres), np.hypot.reduce(above - below) / np.sqrt(12 * len(training)))
        return replace(self, shift=float(centres.mean()), scale=float(scale))

    def warp(self, x: Floats) -> Floats:
        """Map values to the line, each to a point of its cell."""
        return x

    def unwarp(self, warped: Floats) -> Floats:
        """Map any points of that line to the values whose cells they lie in."""
        return warped

    def log_slope(self, x: Floats) -> Floats | float:
        """Return the log of the warp's slope, for each step if the values lie on a grid."""
        return 0.0

    def cell_ends(self, x: Floats) -> tuple[Floats, Floats]:
        """Return two points for each number: smaller values lie below the first, and larger above the second."""
        warped = self.warp(x)
        return warped, warped

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the ends of each value's cell."""
        return self.cell_ends(x)

    def read(self, points: Floats) -> Floats:
        """Return what the node's children read, given its points in the model's units."""
        return points

    def support(self, x: Floats) -> tuple[Mask | bool, str]:
        """Return which values the column can hold, and the words that describe one that it cannot."""
        return True, ""

    def possible(self, x: Floats) -> tuple[Mask | bool, str]:
        """Return the same for the values to which the model gives any probability."""
        return self.support(x)

    def past_bounds(self, x: Floats) -> Mask:
        """Mark the values that lie past the least or the greatest that a sample can have."""
        return np.zeros(len(x), bool)

    @property
    def limits(self) -> str:
        """The words for those bounds, if there are any."""
        return ""

    @property
    def span(self) -> float:
        """The length of the warped line between its ends."""
        return self.ends[1] - self.ends[0]

    def present(self, x: Floats) -> Cells:
        """Return values as a table shows them."""
        return x

    def log_z_units(self, x: Floats, sd: float) -> Floats | float:
        """Return what z-scoring a column with this sd adds to each value's term."""
        return float(np.log(sd))

    def typical(self, draws: np.ndarray) -> tuple[np.ndarray, Floats]:
        """Summarise each row of draws by one value for the cell, and by how uncertain that value is."""
        return draws.mean(1), draws.std(1)

    @property
    def masses(self) -> object:
        """What tells which values have a probability and not a density. It is None if none has."""
        return None

    @property
    def snaps(self) -> bool:
        """Whether many points of the line stand for one value."""
        return self.masses is not None

    @property
    def reads_points(self) -> bool:
        """Whether `read` changes nothing."""
        return True

    @property
    def whole(self) -> bool:
        """Whether every value is a whole number."""
        return False

    @property
    def text(self) -> bool:
        """Whether the values are words."""
        return bool(self.levels) and isinstance(self.levels[0], str)

    @property
    def ordered(self) -> bool:
        """Whether one value can be greater than another."""
        return True

    @property
    def softmax(self) -> bool:
        """Whether the model gives each level a probability of its own, with no line."""
        return False

    @property
    def grades(self) -> tuple[float, ...]:
        """What children read at each level, if they should also be told which level it is."""
        return ()

    @property
    def listed(self) -> tuple[CellValue, ...]:
        """The values whose probabilities a summary gives."""
        return self.levels

    def standardise(self, warped: Floats) -> Floats:
        """Take points of the warped line to the model's units."""
        return (warped - self.shift) / self.scale

    def point(self, x: Floats) -> Floats:
        """Return a point of each value's cell, in the model's units."""
        return self.standardise(self.warp(x))

    def decode(self, points: Floats) -> Floats:
        """Return the value that each point in the model's units stands for."""
        return self.unwarp(points * self.scale + self.shift)

    def interval(self, x: Floats, sides: Sides) -> tuple[Floats, Floats]:
        """Return the part of the line, in the model's units, that lies to a side of each number."""
        below, above = map(self.standardise, self.cell_ends(x))
        low = np.select([sides == 2, sides == 1], [above, below], -np.inf)
        return low, np.select([sides == -2, sides == -1], [below, above], np.inf)

    @np.errstate(divide="ignore", invalid="ignore")
    def encode(self, x: Floats, sides: Sides | None = None, closed: bool = False) -> Encoded:
        """Return the values' cells. With `closed` they are finite, for a model that sees noise across each."""
        values = self.point(x)
        log_jacobian = self.log_slope(x) - np.log(self.scale) + 0 * x
        censored = sides is not None and sides.any()
        if not (self.snaps or censored):
            return Encoded(values, values, values, log_jacobian)
        low, high = map(self.standardise, self.cells(x))
        width = high - low
        log_jacobian = np.where(width > 1e-7, np.log(width), log_jacobian)
        wide = width >= NARROWEST_CELL
        low = np.where(wide, low, values)
        high = np.where(wide, high, values)
        if sides is not None and censored:
            least, most = self.interval(x, sides)
            values = np.where(sides != 0, np.nan, values)
            low = np.where(sides != 0, least, low)
            high = np.where(sides != 0, most, high)
            wide |= sides != 0
        if not closed:
            return Encoded(values, low, high, np.where(wide, 0.0, log_jacobian))
        low, high = self._closed(low, high)
        return Encoded((low + high) / 2, low, high, np.where(wide, np.log(high - low), log_jacobian))

    def _closed(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        first, last = self.standardise(np.array(self.ends))
        low = np.where(np.isinf(low), np.where(first < high, first, high - LEAST_CLOSED_SDS), low)
        return low, np.where(np.isinf(high), np.where(last > low, last, low + LEAST_CLOSED_SDS), high)

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """Return this column of a table, with NaN for a missing value."""
        return frame[self.name].to_numpy(dtype=float, na_value=np.nan)

    def impossible(self, frame: pd.DataFrame, for_score: bool = False) -> tuple[Mask, str]:
        """Mark the cells outside the support or, `for_score`, with no probability. Also describe the first."""
        x = self.numbers(frame)
        inside, problem = self.possible(x) if for_score else self.support(x)
        sides = sides_of(frame, self.name)
        if sides.any():
            low, high = self.interval(x, sides)
            inside = np.where(sides != 0, low < high, inside)
        outside = ~(inside | np.isnan(x))
        if not outside.any():
            return outside, ""
        row = int(outside.argmax())
        cell = frame[self.name].iloc[row]
        if self.text:
            return outside, f"{place(frame, row, self.name)}: {cell!r:.60} {problem}"
        found = f"no value is {written(cell, sides[row])}" if sides[row] else f"{float(cell)!r} {problem}"
        freer = "integer" if self.whole and is_whole(x[outside]).all() and not self.stated else "real"
        return outside, (
            f"{place(frame, row, self.name)}: {found}, as the column's type was "
            f"{'stated' if self.stated else 'inferred'} to be {self.kind}. "
            f"To allow it, train with {spell('types', {self.name: freer})}."
        )

    def check(self, frame: pd.DataFrame) -> None:
        """Refuse a table with a value outside the support."""
        _, problem = self.impossible(frame)
        if problem:
            raise InputError(problem)

    def parse(self, given: object) -> CellValue:
        """Return a value that a user gave, or its text, as a finite number."""
        number = float(given) if isinstance(given, int | float | np.number) else parse_number(given)
        if number is None or not np.isfinite(number):
            raise InputError(f"{self.name!r} takes a finite number, not {given!r}.")
        return number

    def number(self, value: CellValue) -> Floats:
        """Return a value that was parsed as `numbers` would give it."""
        return np.array([self.levels.index(value) if self.text else value], float)

    def check_value(self, value: CellValue) -> None:
        """Refuse a value to which a query cannot set the column."""
        inside, problem = self.support(self.number(value))
        if not np.all(inside):
            raise InputError(f"{self.name!r} is a {self.kind} column, and {value:.15g} {problem}.")
