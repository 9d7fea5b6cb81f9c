"""The discrete columns of runs that were stored in format 1. Their models were trained on noise across each cell."""

from dataclasses import dataclass

import numpy as np

from bnflow_cli.data.censoring import Sides
from bnflow_cli.data.kinds.base import Column, Encoded, Floats
from bnflow_cli.data.kinds.categorical import Categorical
from bnflow_cli.data.kinds.integer import Integer

COARSE_CELLS = 10  # to the sd; children read the noise of a column with more


def _centres(column: Column, points: Floats) -> Floats:
    return column.point(column.decode(points)) if column.scale < COARSE_CELLS else points


@dataclass(frozen=True)
class NoisyInteger(Integer):
    """Every cell has width 1."""

    kind = "integer, format 1"
    noisy = True

    def read(self, points: Floats) -> Floats:
        """Children read the centre of a coarse cell."""
        return _centres(self, points)

    @property
    def reads_points(self) -> bool:
        """It is so for fine cells."""
        return self.scale >= COARSE_CELLS


@dataclass(frozen=True)
class NoisyLevels(Categorical):
    """The line is the ranks."""

    kind = "categorical, format 1"
    noisy = True

    def read(self, points: Floats) -> Floats:
        """Children read the rank."""
        return _centres(self, points)

    @property
    def grades(self) -> tuple[float, ...]:
        """They read nothing else."""
        return ()


@dataclass(frozen=True)
class NoisySpike(Column):
    """Values are counted in steps of `cell` from the `spike`, and the others are moved one step away from it."""

    kind = "spiked, format 1"
    noisy = True

    spike: float = 0.0
    cell: float = 1.0

    def warp(self, x: Floats) -> Floats:
        """Count steps from the spike."""
        return (x - self.spike) / self.cell + np.sign(x - self.spike)

    def unwarp(self, warped: Floats) -> Floats:
        """A spike at either end of the training range is a floor or a ceiling."""
        x = self.spike + (warped - warped.clip(-1, 1)) * self.cell
        floor = self.low if self.low == self.spike else -np.inf
        return x.clip(floor, self.high if self.high == self.spike else np.inf)

    def cell_ends(self, x: Floats) -> tuple[Floats, Floats]:
        """Only the spike's cell has a width."""
        at_spike = x == self.spike
        return self.warp(x) - at_spike, self.warp(x) + at_spike

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """But every value took noise."""
        return self.warp(x) - 0.5, self.warp(x) + 0.5

    def encode(self, x: Floats, sides: Sides | None = None, closed: bool = False) -> Encoded:
        """Away from the spike a value counts by its cell's mean density."""
        encoded = super().encode(x, sides, closed)
        return encoded._replace(log_jacobian=encoded.log_jacobian - np.log(self.cell) * (x != self.spike))

    @property
    def masses(self) -> object:
        """The spike has one."""
        return [self.spike]
