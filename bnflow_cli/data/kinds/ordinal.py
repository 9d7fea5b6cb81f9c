"""One of a few levels that have an order: yes or no, a rating, a dose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd

from bnflow_cli.data.kinds.base import Abilities, Cells, CellValue, Column, Floats, Mask, all_whole, as_integers
from bnflow_cli.data.traits import Traits, spread
from bnflow_cli.data.words import numeric_levels
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.options import spell

MOST_INFERRED_LEVELS = 10
FEWEST_ROWS_PER_LEVEL = 3  # with fewer repeats than this, few values may only mean few rows
MOST_LEVELS = 200
UNKNOWN_RANK = -1


@dataclass(frozen=True)
class Ordinal(Column):
    """The line is cut where a standard normal gives each level its share of the rows. Children read the level's value.

    Words are stated in their order, as `ordinal:low:middle:high`, and their values are their ranks.
    """

    kind = "ordinal"
    precedence = 10

    borders: tuple[float, ...] = ()  # between the levels
    readings: tuple[float, ...] = ()
    unseen: tuple[CellValue, ...] = ()  # the levels that no training row has

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits a few values most of which recur."""
        # The first rows settle most columns without sorting them all.
        if traits.censored or len(np.unique(traits.values[:1000])) > MOST_INFERRED_LEVELS:
            return False
        counts = traits.tally.counts
        few = len(counts) <= min(MOST_INFERRED_LEVELS, len(traits.values) / FEWEST_ROWS_PER_LEVEL)
        # Many zeros and a few amounts that never recur are no scale.
        return few and bool((counts > 1).mean() >= 0.5)

    def with_arguments(self, arguments: Sequence[str]) -> Self:
        """The arguments, if there are any, are the levels in their order."""
        levels = tuple(word.strip() for word in arguments)
        if len(levels) == 1 or len(set(levels)) < len(levels) or "" in levels:
            raise InputError("name each level once, in order, as in ordinal:low:middle:high.")
        return replace(self, levels=numeric_levels(levels) or levels)

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """Find the levels."""
        seen = sorted(pd.unique(traits.values).tolist())
        if not traits.text:
            return replace(self, levels=self.levels or tuple(seen))
        if not (self.text or traits.order):
            example = spell("types", {self.name: ":".join([self.kind, *seen[:3]])})
            raise InputError(f"column {self.name!r} holds words. Give them in their order, as in {example}.")
        return replace(self, levels=self.levels if self.text else traits.order)

    def with_range(self, training: Floats) -> Self:
        """Cut the line by the training rows."""
        counts = np.bincount(self._ranks(training), minlength=len(self.levels))
        shares = (counts + 0.5).cumsum() / (counts + 0.5).sum()
        return replace(
            super().with_range(training),
            borders=tuple(map(NormalDist().inv_cdf, shares[:-1])),
            readings=tuple(((self._values - training.mean()) / (spread(training) or spread(self._values))).tolist()),
            unseen=tuple(level for level, count in zip(self.levels, counts, strict=True) if not count),
        )

    def with_ends(self, training: Floats) -> Self:
        """The outer cells get the width at which noise across them has the normal's mean."""
        normal = NormalDist()
        first = self.borders[0]
        last = self.borders[-1]
        lower = -2 * normal.pdf(first) / normal.cdf(first) - first
        return replace(self, ends=(lower, 2 * normal.pdf(last) / normal.cdf(-last) - last))

    def standardised(self, training: Floats) -> Self:
        """The line is standard already."""
        return self

    @property
    def _values(self) -> Floats:
        return np.arange(len(self.levels), dtype=float) if self.text else np.array(self.levels, float)

    def _ranks(self, x: Floats) -> np.ndarray:
        return np.searchsorted(self._values, x).clip(max=len(self.levels) - 1)

    def warp(self, x: Floats) -> Floats:
        """Return the middles of the cells."""
        borders = np.array([self.ends[0], *self.borders, self.ends[1]])
        return np.where(np.isnan(x), np.nan, ((borders[:-1] + borders[1:]) / 2)[self._ranks(x)])

    def unwarp(self, warped: Floats) -> Floats:
        """Return the levels whose cells the points lie in."""
        return np.where(np.isnan(warped), np.nan, self._values[np.searchsorted(self.borders, warped)])

    def cell_ends(self, x: Floats) -> tuple[Floats, Floats]:
        """The first and the last level take all that lies beyond them."""
        borders = np.array([-np.inf, *self.borders, np.inf])
        below, above = (borders[np.searchsorted(self._values, x, side)] for side in ("left", "right"))
        return np.where(np.isnan(x), np.nan, below), np.where(np.isnan(x), np.nan, above)

    def read(self, points: Floats) -> Floats:
        """Children read the level's z-score."""
        return np.array(self.readings)[np.searchsorted(self.borders, points * self.scale + self.shift)]

    def present(self, x: Floats) -> Cells:
        """Words come as an ordered `Categorical`."""
        if self.text:
            ranks = np.nan_to_num(x, nan=UNKNOWN_RANK).astype(int)
            return pd.Categorical.from_codes(ranks, pd.Index(map(str, self.levels)), ordered=True)
        return as_integers(x) if self.whole else x

    def support(self, x: Floats) -> tuple[Mask, str]:
        """Only the levels lie in it."""
        shown = [level if isinstance(level, str) else f"{level:.15g}" for level in self.levels[:10]]
        if len(self.levels) > len(shown):
            shown.append("...")
        return np.isin(x, self._values), f"is none of the levels {', '.join(shown)}{'.' * self.text}"

    def log_z_units(self, x: Floats, sd: float) -> float:
        """A level's probability has no units."""
        return 0.0

    def typical(self, draws: np.ndarray) -> tuple[np.ndarray, Floats]:
        """They are the likeliest level and its probability."""
        shares = np.stack([(draws == level).mean(1) for level in self.levels], axis=1)
        return np.array(self.levels)[shares.argmax(1)], shares.max(1)

    @property
    def masses(self) -> object:
        """Every level has one."""
        return "levels"

    @property
    def reads_points(self) -> bool:
        """Children read the value, and not its place on the line."""
        return False

    @property
    def whole(self) -> bool:
        """It is so if the levels are."""
        return not self.text and all_whole(self._values.tolist())

    @property
    def grades(self) -> tuple[float, ...]:
        """Levels such as 0, 0.1, 1 and 100 would be hard to tell apart by their values alone."""
        return self.readings if 2 < len(self.levels) <= MOST_LEVELS else ()

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """A word comes as its level's rank."""
        if not self.text:
            return super().numbers(frame)
        words = frame[self.name]
        return np.where(words.notna(), pd.Index(self.levels).get_indexer(pd.Index(words)), np.nan)

    def parse(self, given: object) -> CellValue:
        """Return the level that is meant. A number counts as one that it matches but for rounding."""
        if not self.text:
            number = float(super().parse(given))
            nearest = self._nearest(number)
            return nearest if math.isclose(number, nearest, rel_tol=1e-7) and not number.is_integer() else number
        word = str(given).strip()
        if word not in self.levels:
            raise InputError(f"{self.name!r} has no level {word!r}.{did_you_mean(word, map(str, self.levels))}")
        return word

    def check_value(self, value: CellValue) -> None:
        """Refuse a number that is no level, and a level of which the model knows nothing."""
        if value not in self.levels:
            nearest = self._nearest(float(value))
            raise InputError(f"{self.name!r} has no level {value:.15g}. The nearest is {nearest:.15g}.")
        if value in self.unseen:
            shown = repr(value) if self.text else f"{value:.15g}"
            raise InputError(
                f"no training row has the level {shown} of {self.name!r}, so the model knows nothing of it. "
                "Train on rows that have it."
            )

    def _nearest(self, value: float) -> float:
        return min(map(float, self.levels), key=lambda level: abs(level - value))
