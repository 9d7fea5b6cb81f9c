"""The increasing maps that straighten a skewed or bounded column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

NO_KNEE = 1e300


class Shape(NamedTuple):
    """A map, its inverse and the log of its slope. It is defined strictly between its `poles`."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_slope: Callable[[Floats], Floats]
    poles: tuple[float, float] = (-np.inf, np.inf)


def _log(u: Floats) -> Floats:
    return np.log(np.maximum(u, 0))


SHAPES = {
    "log": Shape(_log, np.exp, lambda u: -_log(u), (0, np.inf)),
    "logit": Shape(
        lambda u: _log(u) - _log(1 - u),
        lambda t: np.exp(-np.logaddexp(0, -t)),
        lambda u: -_log(u) - _log(1 - u),
        (0, 1),
    ),
    "asinh": Shape(np.arcsinh, np.sinh, lambda u: -np.log(np.hypot(1, u))),
}


@dataclass(frozen=True)
class Bend:
    """One of SHAPES, applied to (x - origin) / unit. Past its `knees` it goes on as a straight line."""

    shape: str
    origin: float = 0.0
    unit: float = 1.0
    knees: tuple[float, float] = (-NO_KNEE, NO_KNEE)  # in those units

    @property
    def poles(self) -> tuple[float, float]:
        """The values that the map takes to infinity. A side with a knee has none."""
        first, last = SHAPES[self.shape].poles
        first = first if self.knees[0] == -NO_KNEE else -np.inf
        last = last if self.knees[1] == NO_KNEE else np.inf
        return self.origin + first * self.unit, self.origin + last * self.unit

    def straight_past(self, low: float, high: float) -> Self:
        """Return the bend with knees at these values. A log keeps its pole, so that values stay above it."""
        lower = -NO_KNEE if self.shape == "log" else (low - self.origin) / self.unit
        return replace(self, knees=(lower, (high - self.origin) / self.unit))

    @np.errstate(all="ignore")
    def forward(self, x: Floats) -> Floats:
        """Map values to the line. One at or past a pole goes to infinity."""
        shape = SHAPES[self.shape]
        u = (x - self.origin) / self.unit
        inner = np.clip(u, *self.knees)
        return shape.forward(inner) + np.where(u == inner, 0, (u - inner) * np.exp(shape.log_slope(inner)))

    @np.errstate(all="ignore")
    def inverse(self, t: Floats) -> Floats:
        """Map points of the line to values strictly between the poles."""
        shape = SHAPES[self.shape]
        inner = np.clip(t, *shape.forward(np.array(self.knees)))
        u = shape.inverse(inner)
        x = self.origin + self.unit * (u + np.where(t == inner, 0, (t - inner) / np.exp(shape.log_slope(u))))
        first, last = self.poles
        return np.clip(x, np.nextafter(first, last), np.nextafter(last, first))

    @np.errstate(all="ignore")
    def log_slope(self, x: Floats) -> Floats:
        """Return the log of the map's slope."""
        inner = np.clip((x - self.origin) / self.unit, *self.knees)
        return SHAPES[self.shape].log_slope(inner) - np.log(self.unit)
