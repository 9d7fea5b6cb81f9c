"""A positive, skewed number, such as an income or a concentration."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bnflow_cli.data.kinds.base import Column, Floats


@dataclass(frozen=True)
class Positive(Column):
    """The model sees its log, which goes on as a straight line past the training maximum, `knee`."""

    kind = "positive"
    precedence = 40

    knee: float = 0.0

    @classmethod
    def suits(cls, values: Floats) -> bool:
        """The values must be skewed to the right by more than chance gives so many rows, and less so after a log."""
        if values.min() <= 0:
            return False
        skewness = _skewness(values / values.max())
        by_chance = 2 * math.sqrt(6 / len(values))
        return skewness > max(1.0, by_chance) and abs(_skewness(np.log(values))) < skewness

    def with_range(self, training: Floats) -> Self:
        """The knee is the training maximum."""
        return replace(super().with_range(training), knee=float(training.max()))

    def warp(self, x: Floats) -> Floats:
        """Take the log."""
        return np.log(np.minimum(x, self.knee)) + np.maximum(x - self.knee, 0) / self.knee

    def unwarp(self, warped: Floats) -> Floats:
        """Undo the log."""
        bend = np.log(self.knee)
        x = np.exp(np.minimum(warped, bend)) + np.maximum(warped - bend, 0) * self.knee
        return np.maximum(x, np.finfo(float).tiny)

    def log_slope(self, x: Floats) -> Floats:
        """Return the log of 1 / x, up to the knee."""
        return -np.log(np.minimum(x, self.knee))

    def support(self, x: Floats) -> tuple[NDArray[np.bool_], str]:
        """Only positive values lie in it."""
        return x > 0, "is not positive"

    def cell_ends(self, value: float) -> tuple[float, float]:
        """Every value lies above one that is not positive."""
        return super().cell_ends(value) if value > 0 else (-math.inf, -math.inf)


def _skewness(values: Floats) -> float:
    centred = values - values.mean()
    squares = centred * centred
    return float((squares * centred).mean() / squares.mean() ** 1.5) if squares.any() else 0.0
