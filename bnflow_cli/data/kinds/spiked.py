"""A number of which many rows share one value, such as daily rain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bnflow_cli.data.kinds.base import Column, Floats

LEAST_SHARE = 0.25
FEWEST_SPIKED_ROWS = 20


@dataclass(frozen=True)
class Spiked(Column):
    """Values are counted in steps of `cell` from the `spike`, and the others are moved one step away from it.

    So the spike has room to itself, and a probability where the other values have a density.
    """

    kind = "spiked"
    precedence = 30
    continuous = False

    spike: float = 0.0
    cell: float = 1.0

    @classmethod
    def suits(cls, values: Floats) -> bool:
        """It suits values of which many are at zero, at the minimum or at the maximum."""
        return len(values) >= FEWEST_SPIKED_ROWS and bool(np.mean(values == _commonest_end(values)) >= LEAST_SHARE)

    def with_support(self, values: np.ndarray, exact_levels: bool) -> Self:
        """The step is fine beside the spread of the other values, and beside their distance from the spike."""
        spike = _commonest_end(values)
        others = values[values != spike]
        spread = np.subtract(*np.percentile(others, [75, 25]))
        distance = np.median(np.abs(others - spike))
        return replace(self, spike=spike, cell=float(min(spread or distance, distance)) / 10)

    def warp(self, x: Floats) -> Floats:
        """Count steps from the spike."""
        return (x - self.spike) / self.cell + np.sign(x - self.spike)

    def unwarp(self, warped: Floats) -> Floats:
        """A spike at either end of the training range is a floor or a ceiling."""
        x = self.spike + (warped - warped.clip(-1, 1)) * self.cell
        floor = self.low if self.low == self.spike else -np.inf
        ceiling = self.high if self.high == self.spike else np.inf
        return x.clip(floor, ceiling)

    def log_slope(self, x: Floats) -> Floats:
        """The spike has a probability, and the other values a density."""
        return np.where(x == self.spike, 0.0, np.log(1 / self.cell))

    def cell_ends(self, value: float) -> tuple[float, float]:
        """Only the spike's cell has a width."""
        return (-1, 1) if value == self.spike else super().cell_ends(value)


def _commonest_end(values: Floats) -> float:
    """Return whichever of zero, the minimum and the maximum the most rows have."""
    return float(max((0.0, values.min(), values.max()), key=lambda end: (np.sum(values == end), end)))
