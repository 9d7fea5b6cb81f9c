"""A number as it is recorded: perhaps rounded to a grid, held between bounds, and heaped on some values.

The kinds that derive from it differ only in which of these they state, and in the name that they give the column.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bnflow_cli.data.bends import Bend
from bnflow_cli.data.kinds.base import MARGIN_SDS, Abilities, Cells, Column, Floats, Mask, all_whole, as_integers
from bnflow_cli.data.splits import column_sd
from bnflow_cli.data.traits import ALL_WHOLE_FROM, OFF_GRID, Traits, spread, straightening

# A value that many rows share gets about the room that they would take among the others.
TYPICAL_SPAN_SDS = 3.0
WIDEST_ROOM_SDS = 4.0
LEAST_OTHERS = 0.02
LARGE_HEAP = 0.05  # of the rows
LOG_OFFSET_PERCENT = 1  # log(x + c) takes c from this percentile of the values above the floor


def _room(shares: Floats, others: float, sd: float) -> Floats:
    return sd * np.minimum(TYPICAL_SPAN_SDS * shares / max(others, LEAST_OTHERS), WIDEST_ROOM_SDS)


@dataclass(frozen=True)
class Number(Column):
    """The line is the bent value, with a gap set aside at each heap. All that lies past a bound is the bound's cell."""

    step: float = 0.0  # 0 if there is no grid
    origin: float = 0.0
    floor: float | None = None
    ceiling: float | None = None
    firm: tuple[bool, bool] = (False, False)  # whether a value past each bound is impossible, and not just unseen
    bend: Bend | None = None
    heaps: tuple[float, ...] = ()
    gaps: tuple[float, ...] = ()
    value_shift: float = 0.0  # these z-score what children read
    value_scale: float = 1.0

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """Find whatever the kind does not state."""
        column = self._with_grid(traits)._with_bounds(traits)
        heaps, counts = traits.heaps(column.step)
        if column.step and not abilities.bends:
            # On a grid a small heap has a cell already, and its gap would only make the line curve.
            large = counts >= LARGE_HEAP * len(traits.values)
            heaps = heaps[large]
            counts = counts[large]
        inner = ~column._at_bound(heaps)
        others = traits.values[~(column._at_bound(traits.values) | np.isin(traits.values, heaps))]
        if abilities.bends and column.bend is None:
            column = column._with_bend(traits, others)
        if not inner.any():
            return column
        rows = len(traits.values)
        bent = column._bent(traits.values)
        sd = spread(bent[~column._at_bound(traits.values)]) or spread(bent)
        gaps = _room(counts[inner] / rows, len(others) / rows, sd)
        return replace(column, heaps=tuple(heaps[inner].tolist()), gaps=tuple(gaps.tolist()))

    def _with_grid(self, traits: Traits) -> Self:
        step = self.step or traits.step
        if not step:
            return self
        place = traits.mode / step
        return replace(self, step=step, origin=0.0 if abs(place - round(place)) < OFF_GRID else float(place * step))

    def _with_bounds(self, traits: Traits) -> Self:
        floor = traits.floor(self.step) if self.floor is None else self.floor
        ceiling = traits.ceiling(self.step) if self.ceiling is None else self.ceiling
        # A type that the user stated allows whatever its own bounds do.
        tied = [not self.stated and np.count_nonzero(traits.values == bound) > 1 for bound in (floor, ceiling)]
        firm = (self.floor is not None or bool(tied[0]), self.ceiling is not None or bool(tied[1]))
        if self.step and floor is not None:
            inside = self._on_grid(np.ceil(self._places(np.array(floor)) - OFF_GRID))
            floor = float(min(inside, self._nearest(traits.values.min())))
        if self.step and ceiling is not None:
            inside = self._on_grid(np.floor(self._places(np.array(ceiling)) + OFF_GRID))
            ceiling = float(max(inside, self._nearest(traits.values.max())))
        return replace(self, floor=floor, ceiling=ceiling, firm=firm)

    def _with_bend(self, traits: Traits, others: Floats) -> Self:
        """A log's pole takes the place of a floor that no value can reach, and lies just below any other."""
        values = traits.values
        if self.floor is not None and self.ceiling is not None and not (self.step or self._at_bound(values).any()):
            return replace(self, bend=Bend("logit", self.floor, self.ceiling - self.floor))
        least = np.concatenate([values, traits.below, traits.above]).min()
        pole = 0.0 if least >= 0 else self.floor
        if pole is not None and pole == self.floor and (self.step or self.firm[0] or least == pole):
            pole -= max(self.step, float(np.percentile(values[values > pole] - pole, LOG_OFFSET_PERCENT)))
        bend = straightening(others, pole if pole is not None and pole < least else None)
        if bend is None or bend.poles[0] < self._bounds[0] or np.isinf(bend.poles[0]):
            return replace(self, bend=bend)
        return replace(self, bend=bend, floor=self._least_positive)

    @property
    def _least_positive(self) -> float | None:
        """It is the floor under a log, if there is a grid."""
        return (self.origin % self.step or self.step) if self.step else None

    def with_range(self, training: Floats) -> Self:
        """Past the training range the bend goes on as a straight line."""
        column = super().with_range(training)
        return replace(column, bend=self.bend and self.bend.straight_past(column.low, column.high))

    def with_ends(self, training: Floats) -> Self:
        """A bound that rows lie on ends the line, after as much room as they need."""
        first, last = super().with_ends(training).ends
        if self.heaps:  # the margin is in the values' own spread, which the gaps would inflate
            surplus = MARGIN_SDS * (spread(self.warp(training)) - spread(self._bent(training)))
            first += surplus
            last -= surplus
        free = ~self._at_bound(training)
        sd = spread(self.warp(training[free] if free.any() else training)) or spread(self.warp(training))
        below, above = self.cells(np.array([self.low, self.high]))
        rooms = _room(np.array([np.mean(training == self.low), np.mean(training == self.high)]), free.mean(), sd)
        rooms = np.maximum(rooms, self.step * np.exp(self._log_bend_slope(np.array([self.low, self.high]))))
        if np.isinf(below[0]):
            first = above[0] - max(rooms[0], sd / 10)
        if np.isinf(above[1]):
            last = below[1] + max(rooms[1], sd / 10)
        read = training if self._is_logit else self._bent(training)
        value_scale = float(column_sd(read)) or 1.0
        return replace(self, ends=(float(first), float(last)), value_shift=float(read.mean()), value_scale=value_scale)

    @property
    def _is_logit(self) -> bool:
        return self.bend is not None and self.bend.shape == "logit"

    def _bent(self, x: Floats) -> Floats:
        return self.bend.forward(x) if self.bend else x

    def _log_bend_slope(self, x: Floats) -> Floats | float:
        return self.bend.log_slope(x) if self.bend else 0.0

    def _places(self, x: Floats) -> Floats:
        return (x - self.origin) / self.step

    def _on_grid(self, places: Floats) -> Floats:
        x = self.origin + places * self.step + 0.0  # and not -0.0
        return x if self.whole else x.round(9 - math.floor(math.log10(self.step)))  # 0.3, not 0.30000000000000004

    def _nearest(self, x: Floats) -> Floats:
        return self._on_grid(np.rint(self._places(x))) if self.step else x

    def _at_bound(self, x: Floats) -> Mask:
        return np.isin(self._nearest(x), self._bounds)

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        return -np.inf if self.floor is None else self.floor, np.inf if self.ceiling is None else self.ceiling

    @cached_property
    def _gaps_before(self) -> Floats:
        return np.cumsum([0, *self.gaps])

    def _around(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the line's points just below and just above each number, which differ only at a heap."""
        bent = self._bent(x)
        if not self.heaps:
            return bent, bent
        below = bent + self._gaps_before[np.searchsorted(self.heaps, x, "left")]
        return below, bent + self._gaps_before[np.searchsorted(self.heaps, x, "right")]

    def _without_gaps(self, warped: Floats) -> tuple[Floats, Floats]:
        """Return the bent values, and the heap that each point lies in, or NaN."""
        heaps = np.array(self.heaps)
        bent = self._bent(heaps)
        passed = np.searchsorted(bent + self._gaps_before[:-1], warped, "right")
        beyond = warped - self._gaps_before[passed]
        inside = (passed > 0) & (beyond <= bent[passed - 1])
        return np.where(inside, bent[passed - 1], beyond), np.where(inside, heaps[passed - 1], np.nan)

    def warp(self, x: Floats) -> Floats:
        """A heap goes to the middle of its gap."""
        below, above = self._around(x)
        return below + (above - below) / 2 if self.heaps else below

    def point(self, x: Floats) -> Floats:
        """A bound's point lies just inside its cell, so that it stays there in float32."""
        points = super().point(x)
        if self.step or (self.floor is None and self.ceiling is None):
            return points
        floor, ceiling = self._bounds
        return points + 1e-5 * np.maximum(1, np.abs(points)) * (1.0 * (x == ceiling) - (x == floor))

    def unwarp(self, warped: Floats) -> Floats:
        """Close the gaps, undo the bend, round, and keep within the bounds."""
        bent, heaps = self._without_gaps(warped) if self.heaps else (warped, None)
        x = self.bend.inverse(bent) if self.bend else bent
        if heaps is not None:
            x = np.where(np.isnan(heaps), x, heaps)
        if self.whole:
            x = x.clip(-ALL_WHOLE_FROM, ALL_WHOLE_FROM)
        return self._nearest(x).clip(*self._bounds) if self.snaps else x

    def log_slope(self, x: Floats) -> Floats | float:
        """Return the log of the bend's slope, times any step."""
        return self._log_bend_slope(x) + math.log(self.step or 1)

    def _edges(self, x: Floats) -> tuple[Floats, Floats]:
        if not self.step:
            return self._around(x)
        places = self._places(x)
        below = self.origin + (np.ceil(places - OFF_GRID) - 0.5) * self.step
        above = self.origin + (np.floor(places + OFF_GRID) + 0.5) * self.step
        return self._around(below)[0], self._around(above)[1]

    def cell_ends(self, x: Floats) -> tuple[Floats, Floats]:
        """A cell on a grid reaches halfway to its neighbours. Nothing lies past a bound."""
        below, above = self._edges(x)
        floor, ceiling = self._bounds
        below = np.select([x <= floor, x > ceiling], [-np.inf, np.inf], below)
        return below, np.select([x < floor, x >= ceiling], [-np.inf, np.inf], above)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """A value off the grid has the nearest cell, and one past a bound its own place on the line."""
        x = self._nearest(x)
        below, above = self._edges(x)
        floor, ceiling = self._bounds
        return np.where(x == floor, -np.inf, below), np.where(x == ceiling, np.inf, above)

    def read(self, points: Floats) -> Floats:
        """Children read the bent value, with no gaps. A logit is undone, as it would put the bounds far out."""
        if self.reads_points:
            return points
        warped = points * self.scale + self.shift
        read = self._without_gaps(warped)[0] if self.heaps else warped
        if self.bend and self._is_logit:
            read = self.bend.inverse(read)
        return (read - self.value_shift) / self.value_scale

    def support(self, x: Floats) -> tuple[Mask | bool, str]:
        """A value must lie above a log's pole."""
        if self.bend is None or self.bend.shape != "log":
            return True, ""
        pole = self.bend.origin
        return x > pole, f"is not above {max(pole, self._bounds[0]):.15g}"

    def past_bounds(self, x: Floats) -> Mask:
        """Even a bound that is not firm counts."""
        floor, ceiling = self._bounds
        nearest = self._nearest(x)
        return (nearest < floor) | (nearest > ceiling)

    @property
    def limits(self) -> str:
        """They are its floor and its ceiling."""
        if self.ceiling is None:
            return "" if self.floor is None else f"at least {self.floor:.15g}"
        return f"at most {self.ceiling:.15g}" if self.floor is None else f"{self.floor:.15g} to {self.ceiling:.15g}"

    @property
    def span(self) -> float:
        """The gaps are left out, as no value past the ends lies in one."""
        return super().span - sum(self.gaps)

    def possible(self, x: Floats) -> tuple[Mask | bool, str]:
        """It must also lie within the firm bounds."""
        inside, problem = self.support(x)
        floor, ceiling = np.where(self.firm, self._bounds, (-np.inf, np.inf))
        nearest = self._nearest(x)
        past = (nearest < floor) | (nearest > ceiling)
        if not past.any():
            return inside, problem
        first = int((past | ~(inside | np.isnan(x))).argmax())
        if past[first]:
            problem = (
                f"is below the floor, {floor:.15g}" if x[first] < floor else f"is above the ceiling, {ceiling:.15g}"
            )
        return inside & ~past, problem

    def present(self, x: Floats) -> Cells:
        """Whole numbers get an integer type."""
        return as_integers(x) if self.whole else x

    def log_z_units(self, x: Floats, sd: float) -> Floats | float:
        """A cell of a grid counts by its mean density. A heap or a bound has no units."""
        if self.step:
            return math.log(sd / self.step)
        return np.where(self._at_bound(x) | np.isin(x, self.heaps), 0.0, math.log(sd))

    @property
    def masses(self) -> object:
        """They are the grid's cells, or else the heaps and the bounds that rows lie on."""
        if self.step:
            return self.step
        bounds = [bound for bound in self._bounds if self.low <= bound <= self.high]
        return [*bounds, *self.heaps] or None

    @property
    def snaps(self) -> bool:
        """A bound takes in many points, even if no row lies on it."""
        return bool(self.step or self.heaps) or self.floor is not None or self.ceiling is not None

    @property
    def reads_points(self) -> bool:
        """Only gaps and a logit change what children read."""
        return not (self.heaps or self._is_logit)

    @cached_property
    def whole(self) -> bool:
        """It is so if the grid is."""
        return bool(self.step) and all_whole([self.step, self.origin])
