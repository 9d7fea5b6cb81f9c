"""One of a few levels, which are numbers or words."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.data.kinds.base import Cells, CellValue, Column, Floats
from bnflow_cli.data.kinds.integer import as_integers, is_whole
from bnflow_cli.data.tables import place
from bnflow_cli.errors import InputError, did_you_mean

MOST_INFERRED_LEVELS = 10
FEWEST_ROWS_PER_LEVEL = 3  # with fewer repeats than this, few values may only mean few rows
MOST_EXACT_LEVELS = 200


def is_like_an_id(levels: int, rows: int) -> bool:
    """Say whether a column has too many levels for its rows, or for any model."""
    return levels > min(MOST_EXACT_LEVELS, max(MOST_INFERRED_LEVELS, rows / 2))


@dataclass(frozen=True)
class Categorical(Column):
    """The model sees the level's rank: with noise across its cell or, if `exact`, as it is."""

    kind = "categorical"
    precedence = 10
    continuous = False

    exact: bool = False

    @classmethod
    def suits(cls, values: Floats) -> bool:
        """It suits a few values that each occur several times."""
        # The first rows settle most columns without sorting them all.
        if len(np.unique(values[:1000])) > MOST_INFERRED_LEVELS:
            return False
        return len(np.unique(values)) <= min(MOST_INFERRED_LEVELS, len(values) / FEWEST_ROWS_PER_LEVEL)

    def with_support(self, values: np.ndarray, exact_levels: bool) -> Self:
        """Find the levels."""
        levels = tuple(sorted(pd.unique(values).tolist()))
        too_many = len(levels) > MOST_EXACT_LEVELS if self.stated else is_like_an_id(len(levels), len(values))
        if exact_levels and too_many:
            raise InputError(
                f"column {self.name!r} has {len(levels):,} levels in {len(values):,} rows, like an id. "
                f"Remove the node from the graph, or merge its levels (the limit is {MOST_EXACT_LEVELS})."
            )
        return replace(self, levels=levels, exact=exact_levels)

    def standardised(self, training: Floats) -> Self:
        """An exact rank is not scaled."""
        return self if self.exact else super().standardised(training)

    def warp(self, x: Floats) -> Floats:
        """Return the ranks. Words are ranks already."""
        if self.text:
            return x
        return np.where(np.isnan(x), np.nan, np.searchsorted(np.array(self.levels), x))

    def unwarp(self, warped: Floats) -> Cells:
        """Return the levels of the nearest ranks."""
        levels = np.array(self.levels)
        ranks = np.rint(np.nan_to_num(warped)).clip(0, len(levels) - 1).astype(int)
        if self.text:
            return pd.Series(levels[ranks], dtype="str").mask(np.isnan(warped)).array
        x = np.where(np.isnan(warped), np.nan, levels[ranks])
        return as_integers(x) if is_whole(levels).all() else x

    def support(self, x: Floats) -> tuple[NDArray[np.bool_], str]:
        """Only the levels lie in it."""
        shown = [f"{level:.15g}" for level in self.levels[:10]]
        if len(self.levels) > len(shown):
            shown.append("...")
        return np.isin(x, self.levels), f"is none of the levels {', '.join(shown)}"

    def cell_ends(self, value: float) -> tuple[float, float]:
        """The first and the last level take all that lies beyond them, as they do in samples."""
        levels = np.array(self.levels)
        borders = [-math.inf, *(rank + 0.5 for rank in range(len(levels) - 1)), math.inf]
        return borders[np.count_nonzero(levels < value)], borders[np.count_nonzero(levels <= value)]

    @property
    def dequantised(self) -> bool:
        """Whether the rank takes noise."""
        return not self.exact

    @property
    def grid(self) -> tuple[float, float]:
        """It is the ranks."""
        return 0, len(self.levels) - 1

    def typical(self, draws: np.ndarray) -> tuple[np.ndarray, Floats]:
        """They are the likeliest level and its probability."""
        shares = np.stack([(draws == level).mean(1) for level in self.levels], axis=1)
        return np.array(self.levels)[shares.argmax(1)], shares.max(1)

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """A word comes as its level's rank."""
        if not self.text:
            return super().numbers(frame)
        words = frame[self.name]
        ranks = pd.Index(self.levels).get_indexer(pd.Index(words))
        unknown = (ranks < 0) & words.notna().to_numpy()
        if unknown.any():
            row = int(unknown.argmax())
            word = str(words.iloc[row])
            raise InputError(
                f"{place(frame, row, self.name)}: {word!r:.60} is not a level that the model was trained with."
                f"{did_you_mean(word, map(str, self.levels))}"
            )
        return np.where(ranks < 0, np.nan, ranks)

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

    def check_value(self, value: float) -> None:
        """Refuse a number that is no level."""
        if value not in self.levels:
            raise InputError(f"{self.name!r} has no level {value:.15g}. The nearest is {self._nearest(value):.15g}.")

    def _nearest(self, value: float) -> float:
        return min(map(float, self.levels), key=lambda level: abs(level - value))

    def encode_value(self, given: object) -> float:
        """Return a level in the model's units."""
        return float(self.levels.index(self.parse(given))) if self.text else super().encode_value(given)
