"""The families of distributions that a spec can name. To add one, add an entry to FAMILIES.

A log-density comes as (array, constant). Callers add up the constants as floats, which saves one
array operation per node.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import and_
from types import ModuleType

import numpy as np

from bnflow_cli.graph.formulas import Array

LogDensity = tuple[Array, float]
MORE = "..."  # as the last parameter, it stands for any number of further ones


@dataclass(frozen=True)
class Family:
    """A family has a density and a sampler. `rule` says in words what `obeys_rule` asks of its parameters."""

    parameters: tuple[str, ...]
    log_density: Callable[..., LogDensity]  # (xp, x, *parameters)
    draw: Callable[..., np.ndarray]  # (generator, rows, *parameters)
    rule: str
    obeys_rule: Callable[..., Array]  # (*parameters)
    kind: str | None = None  # of a discrete family's column, whose log-density is a log-probability


def _over_scale(xp: ModuleType, term: Array, constant: float, scale: Array) -> LogDensity:
    """Divide a density by `scale`."""
    if isinstance(scale, float):
        return term, constant - math.log(scale)
    return term - xp.log(scale), constant


def _only_where(xp: ModuleType, inside: Array, term: Array) -> Array:
    return xp.where(inside, term, xp.full_like(term, -math.inf))


def _normal(xp: ModuleType, x: Array, mean: Array, sd: Array) -> LogDensity:
    return _over_scale(xp, xp.square(x - mean) * (-0.5 / sd / sd), -0.5 * math.log(2 * math.pi), sd)


def _laplace(xp: ModuleType, x: Array, location: Array, scale: Array) -> LogDensity:
    return _over_scale(xp, xp.abs(x - location) / -scale, -math.log(2), scale)


def _student_t(xp: ModuleType, x: Array, df: float, location: Array, scale: Array) -> LogDensity:
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)
    term = xp.log1p(xp.square((x - location) / scale) / df) * (-(df + 1) / 2)
    return _over_scale(xp, term, constant, scale)


def _lognormal(xp: ModuleType, x: Array, mean: Array, sd: Array) -> LogDensity:
    inside = x > 0
    log_x = xp.log(xp.where(inside, x, xp.ones_like(x)))
    term, constant = _normal(xp, log_x, mean, sd)
    return _only_where(xp, inside, term - log_x), constant


def _exponential(xp: ModuleType, x: Array, rate: Array) -> LogDensity:
    return _over_scale(xp, _only_where(xp, x >= 0, x * -rate), 0.0, 1 / rate)


def _uniform(xp: ModuleType, x: Array, low: Array, high: Array) -> LogDensity:
    return _over_scale(xp, _only_where(xp, (x >= low) & (x <= high), x * 0.0), 0.0, high - low)


def _bernoulli(xp: ModuleType, x: Array, p: Array) -> LogDensity:
    return xp.log((x == 1) * p + (x == 0) * (1 - p)), 0.0


def _categorical(xp: ModuleType, x: Array, *weights: Array) -> LogDensity:
    return xp.log(sum((x == level) * weight for level, weight in enumerate(weights)) / sum(weights)), 0.0


def _draw_categorical(generator: np.random.Generator, rows: int, *weights: Array) -> np.ndarray:
    totals = np.cumsum([np.broadcast_to(weight, rows) for weight in weights], axis=0)
    return (totals <= generator.random(rows) * totals[-1]).sum(axis=0).astype(float)


def _are_weights(*weights: Array) -> Array:
    return reduce(and_, [weight >= 0 for weight in weights], sum(weights) > 0)


def _poisson(xp: ModuleType, x: np.ndarray, rate: Array) -> LogDensity:
    """It takes numpy's arrays alone, as no flow is trained against a discrete node."""
    log_factorials = np.vectorize(math.lgamma, otypes=[float])(np.abs(x) + 1)
    term = x * np.log(np.where(x == 0, 1.0, rate)) - rate - log_factorials
    return _only_where(xp, (x >= 0) & (x % 1 == 0), term), 0.0


FAMILIES = {
    "normal": Family(
        ("mean", "sd"),
        _normal,
        lambda generator, rows, mean, sd: mean + sd * generator.standard_normal(rows),
        "the sd must be positive",
        lambda mean, sd: sd > 0,
    ),
    "laplace": Family(
        ("location", "scale"),
        _laplace,
        lambda generator, rows, location, scale: location + scale * generator.laplace(size=rows),
        "the scale must be positive",
        lambda location, scale: scale > 0,
    ),
    "student_t": Family(
        ("df", "location", "scale"),
        _student_t,
        lambda generator, rows, df, location, scale: location + scale * generator.standard_t(df, rows),
        "the scale must be positive, and df between 0 and a million",
        lambda df, location, scale: (df > 0) & (df <= 1e6) & (scale > 0),
    ),
    "lognormal": Family(
        ("mean", "sd"),
        _lognormal,
        lambda generator, rows, mean, sd: np.exp(mean + sd * generator.standard_normal(rows)),
        "the sd must be positive",
        lambda mean, sd: sd > 0,
    ),
    "exponential": Family(
        ("rate",),
        _exponential,
        lambda generator, rows, rate: generator.standard_exponential(rows) / rate,
        "the rate must be positive",
        lambda rate: rate > 0,
    ),
    "uniform": Family(
        ("low", "high"),
        _uniform,
        lambda generator, rows, low, high: low + (high - low) * generator.random(rows),
        "low must be less than high",
        lambda low, high: low < high,
    ),
    "bernoulli": Family(
        ("p",),
        _bernoulli,
        lambda generator, rows, p: (generator.random(rows) < p).astype(float),
        "p must be from 0 to 1",
        lambda p: (p >= 0) & (p <= 1),
        kind="ordinal",
    ),
    "categorical": Family(
        ("weight of 0", "weight of 1", MORE),
        _categorical,
        _draw_categorical,
        "the weights must not be negative, nor all zero",
        _are_weights,
        kind="categorical",
    ),
    "poisson": Family(
        ("rate",),
        _poisson,
        lambda generator, rows, rate: generator.poisson(rate, rows).astype(float),
        "the rate must be from 0 to 1e12",
        lambda rate: (rate >= 0) & (rate <= 1e12),
        kind="count",
    ),
}
