"""What a column's values show of how they were recorded: a grid, bounds, heaps and skew."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnflow_cli.data.bends import Bend, Floats

ALL_WHOLE_FROM = 2.0**52  # from here on every float is whole
SAMPLED_ROWS = 20_000  # enough to see ties, spread and skew
FEWEST_VALUES_FOR_A_STEP = 11  # fewer may share a divisor by chance
TIED_SHARE = 0.1  # with fewer repeats than this, rounding is too fine to matter
MOST_STEPS_PER_SD = 100_000
OFF_GRID = 0.02  # of a step, which allows for values that were once float32
MOST_OFF_GRID = 0.05  # of the rows
NEAR_ZERO_SDS = 2.0
NEAR_CEILING_SDS = 0.25
CROWDED_SDS = 0.5
FEWEST_IN_A_CROWD = 12
FEWEST_AT_A_CLIFF = 8
FEWEST_IN_A_HEAP = 5
HEAP_SHARE = 0.005
HEAP_RATIO = 3  # on a grid, to the median count of the NEIGHBOURS on each side
NEIGHBOURS = 5
HEAVY_TAILS = 4  # the sd, over that of a normal with the same quartiles


def is_whole(values: Floats) -> NDArray[np.bool_]:
    """Say which values are whole numbers."""
    return (values == np.rint(values)) & (np.abs(values) < ALL_WHOLE_FROM)


def sampled(values: Floats) -> Floats:
    """Return at most SAMPLED_ROWS of the values, from all through the table."""
    return values[:: math.ceil(len(values) / SAMPLED_ROWS)]


def spread(values: Floats) -> float:
    """Return the sd, in any units."""
    size = np.abs(values).max()
    return float((values / size).std() * size) if size else 0.0


def skewness(values: Floats) -> float:
    """Return the third moment of the z-scores."""
    sd = spread(values)
    return float((((values - values.mean()) / sd) ** 3).mean()) if sd else 0.0


class Tally(NamedTuple):
    """The distinct values, in order, and how many rows have each."""

    values: Floats
    counts: NDArray[np.int64]


@dataclass(frozen=True)
class Traits:
    """The known values of a column, from every part of the table.

    Attributes:
        values: Numbers or, with the type `object`, words.
        below: The limits of the cells that were written as `<0.5`.
        above: The limits of those written as `>100`.
        order: The words in their order, if the table gives one.
    """

    values: np.ndarray
    below: Floats
    above: Floats
    order: tuple[str, ...] = ()

    @property
    def text(self) -> bool:
        """Whether the values are words."""
        return self.values.dtype == object

    @property
    def censored(self) -> bool:
        """Whether any cell gives only a limit."""
        return bool(len(self.below) or len(self.above))

    @cached_property
    def tally(self) -> Tally:
        """The count of each value. It takes a sort, which `tied` spares most continuous columns."""
        return Tally(*np.unique(self.values, return_counts=True))

    @cached_property
    def tied(self) -> bool:
        """Whether any value occurs twice."""
        sample = sampled(self.values)
        return len(np.unique(sample)) < len(sample)

    @cached_property
    def whole(self) -> bool:
        """Whether all the values are whole numbers."""
        return bool(is_whole(self.values[:100]).all() and is_whole(self.values).all())

    @cached_property
    def sd(self) -> float:
        """The values' spread."""
        return spread(sampled(self.values)) or spread(self.values)

    @cached_property
    def mode(self) -> float:
        """The commonest value."""
        return float(self.tally.values[self.tally.counts.argmax()])

    @cached_property
    def step(self) -> float:
        """The spacing of the grid on which the values lie, or 0 if there is none that matters."""
        if not (self.whole or self.tied):
            return 0.0
        distinct = self.tally.values
        if self.whole:
            enough = len(distinct) >= FEWEST_VALUES_FOR_A_STEP
            return float(np.gcd.reduce(np.diff(distinct).astype(np.int64))) if enough else 1.0
        if len(distinct) < FEWEST_VALUES_FOR_A_STEP or len(distinct) > (1 - TIED_SHARE) * len(self.values):
            return 0.0
        step = self._step_of_most_rows() or _common_step(distinct)
        return step if step * MOST_STEPS_PER_SD > self.sd else 0.0

    def _step_of_most_rows(self) -> float:
        """A few values, such as infants' ages or means of two readings, may lie between the points of the grid."""
        distinct, counts = self.tally
        common = counts >= max(FEWEST_IN_A_HEAP, HEAP_SHARE * len(self.values))
        step = _common_step(distinct[common]) if common.sum() >= FEWEST_VALUES_FOR_A_STEP else 0.0
        if not step:
            return 0.0
        places = (distinct - self.mode) / step
        off_grid = counts[np.abs(places - np.rint(places)) > OFF_GRID].sum()
        return step if off_grid <= MOST_OFF_GRID * len(self.values) else 0.0

    def floor(self, step: float) -> float | None:
        """Return the least value that the column can take, if the values show one."""
        least = float(self.values.min())
        if not len(self.below) and self._ends_abruptly(least, step):
            return least
        near_zero = (step and self.whole) or least < NEAR_ZERO_SDS * self.sd or len(self.below)
        return 0.0 if least >= 0 and near_zero and (self.below > 0).all() else None

    def ceiling(self, step: float) -> float | None:
        """Return the greatest value, if the values show one. It may be a power of ten, as for shares."""
        most = float(self.values.max())
        if len(self.above):
            return None
        if self._ends_abruptly(most, -step):
            return most
        if self.values.min() < 0 or most <= 0:
            return None
        power = 10.0 ** math.ceil(math.log10(most))
        # Any small sample may end near 100. A smooth tail with so many rows just below would have passed it.
        crowded = np.count_nonzero(power - self.values < CROWDED_SDS * self.sd) >= FEWEST_IN_A_CROWD
        return power if power - most < NEAR_CEILING_SDS * self.sd and (crowded or power == 1) else None

    def _ends_abruptly(self, end: float, inwards: float) -> bool:
        """Say whether rows tie at an end or, on a grid, fill it as they do the next few points."""
        count = int(np.count_nonzero(self.values == end))
        if not inwards:
            return count > 1
        next_three = int(np.count_nonzero(np.abs(self.values - end) < 3.5 * abs(inwards))) - count
        fewest = FEWEST_AT_A_CLIFF if next_three else FEWEST_IN_A_HEAP
        return count >= max(fewest, next_three / 6)

    def heaps(self, step: float) -> Tally:
        """Return the values that far more rows have than a smooth density would give them."""
        if not self.tied:
            return Tally(np.empty(0), np.empty(0, np.int64))
        values, counts = self.tally
        heaped = counts >= max(FEWEST_IN_A_HEAP, HEAP_SHARE * len(self.values))
        if step:
            places = np.rint((values - values[0]) / step)
            count_at = dict(zip(places, counts, strict=True))
            for k in np.flatnonzero(heaped):
                near = [places[k] + apart for apart in range(-NEIGHBOURS, NEIGHBOURS + 1) if apart]
                usual = np.median([count_at.get(place, 0) for place in near if 0 <= place <= places[-1]] or [0])
                closest = min(count_at.get(places[k] + apart, 0) for apart in (-1, 1))
                usual = max(usual, closest)  # the peak of a narrow density is no heap
                heaped[k] = counts[k] > max(HEAP_RATIO * usual, usual + 6 * math.sqrt(usual + 2))
        return Tally(values[heaped], counts[heaped])


def _common_step(distinct: Floats) -> float:
    gaps = np.diff(distinct)
    for parts in range(1, 11):
        places = np.rint(gaps / gaps.min() * parts).cumsum()
        step = float((distinct[-1] - distinct[0]) / places[-1])
        if np.abs((distinct[1:] - distinct[0]) / step - places).max() < OFF_GRID:
            short = float(f"{step:.3g}")
            return short if math.isclose(short, step, rel_tol=1e-5) else step
    return 0.0


def is_skewed_from(values: Floats, pole: float) -> bool:
    """Say whether values above a pole are skewed to the right by more than chance gives, and less so after a log."""
    if len(values) < 3 or values.min() <= pole:
        return False
    values = sampled(values)
    skew = skewness(values)
    return skew > max(1.0, 2 * math.sqrt(6 / len(values))) and abs(skewness(np.log(values - pole))) < skew


def straightening(values: Floats, pole: float | None) -> Bend | None:
    """Return a log if the values are skewed away from the pole, or an asinh if their tails are very heavy."""
    if pole is not None and is_skewed_from(values, pole):
        return Bend("log", pole)
    if len(values) < 3:
        return None
    values = sampled(values)
    lower, middle, upper = map(float, np.percentile(values, [25, 50, 75]))
    heavy = upper > lower and spread(values) > HEAVY_TAILS * (upper - lower) / 1.35
    return Bend("asinh", middle, upper - lower) if heavy else None
