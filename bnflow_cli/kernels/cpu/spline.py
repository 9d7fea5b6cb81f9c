"""The spline normalizer of `models.normalizers`. The slots from `c` hold its conditions, then scratch space."""

import math
from typing import Any

from bnflow_cli.kernels.cpu.lanes import (
    absolute,
    clamp,
    exp,
    helper,
    load,
    log,
    maximum,
    minimum,
    spread,
    sqrt,
    store,
    where,
    wide_exp,
)
from bnflow_cli.kernels.steps import Spline

# zuko squashes the knots' logits, so that no slope falls below 0.001.
_SQUASH = 1 / math.log(1000)


@helper
def _logit(s: Spline, condition: Any, squash: float) -> Any:
    """And its derivative."""
    shrink = 1.0 / (1.0 + absolute(condition) * (s.gain * squash))
    return s.gain * condition * shrink, s.gain * shrink * shrink


@helper
def _bin(s: Spline, work: Any, c: int, value: Any, side: int) -> Any:
    """The bin that holds `value` on the x (0) or y (1) side. The bins' widths and heights go to the scratch slots."""
    sizes = c + s.conditions
    for first in (0, s.bins):
        whole = spread(0.0)
        for j in range(first, first + s.bins):
            store(work, sizes + j, exp(_logit(s, load(work, c + 2 + j), 2 * _SQUASH)[0]))
            whole += load(work, sizes + j)
        share = 2 * s.bound / whole
        for j in range(first, first + s.bins):
            store(work, sizes + j, load(work, sizes + j) * share)
    k, edge = spread(0.0), spread(-s.bound)
    for j in range(s.bins - 1):
        edge += load(work, sizes + side * s.bins + j)
        k += value > edge
    return k


@helper
def _extent(s: Spline, work: Any, sizes: int, k: Any) -> Any:
    """The k-th bin's start and size."""
    start, size = spread(-s.bound), load(work, sizes)
    for j in range(1, s.bins):
        start += where(k > j - 0.5, load(work, sizes + j - 1), 0.0)
        size = where(k > j - 0.5, load(work, sizes + j), size)
    return start, size


@helper
def _piece(s: Spline, work: Any, c: int, k: Any) -> Any:
    """The k-th bin's corner, width and height, and the slopes at its ends."""
    x0, width = _extent(s, work, c + s.conditions, k)
    y0, height = _extent(s, work, c + s.conditions + s.bins, k)
    left, right = spread(0.0), spread(0.0)
    for j in range(s.bins - 1):
        knot = load(work, c + 2 + 2 * s.bins + j)
        left, right = where(k > j + 0.5, knot, left), where(absolute(k - j) <= 0.5, knot, right)
    return x0, y0, width, height, exp(_logit(s, left, _SQUASH)[0]), exp(_logit(s, right, _SQUASH)[0])


@helper
def _terms(z: Any, slope: Any, d0: Any, d1: Any) -> Any:
    """At z in [0, 1], the value is above / below, and the derivative slope^2 top / below^2."""
    q = z * (1.0 - z)
    top = 2.0 * slope * q + d0 * (1.0 - z) * (1.0 - z) + d1 * z * z
    return q, slope * z * z + d0 * q, slope + (d0 + d1 - 2.0 * slope) * q, top


@helper
def _locate(s: Spline, work: Any, c: int, x: Any) -> Any:
    scale = wide_exp(load(work, c + 1))
    u = load(work, c) + x * scale
    inside = clamp(u, s.bound)
    k = _bin(s, work, c, inside, 0)
    piece = _piece(s, work, c, k)
    return scale, u - inside, k, piece, maximum(minimum((inside - piece[0]) / piece[2], 1.0), 0.0)


@helper
def apply(s: Spline, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
    _, excess, _, (_, y0, width, height, d0, d1), z = _locate(s, work, c, x)
    slope = height / width
    _, above, below, top = _terms(z, slope, d0, d1)
    beyond, ratio = log(1.0 + absolute(excess)) + 0.0 * excess, slope / below  # an infinite x must not look finite
    y = y0 + height * above / below + where(excess > 0.0, beyond, 0.0 - beyond)
    return y, load(work, c + 1) + log(ratio * ratio * top) - beyond


@helper
def undo(s: Spline, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
    inside = clamp(y, s.bound)
    x0, y0, width, height, d0, d1 = _piece(s, work, c, _bin(s, work, c, inside, 1))
    slope, rise = height / width, inside - y0
    bulge = rise * (d0 + d1 - 2.0 * slope)
    a, b = height * (slope - d0) + bulge, height * d0 - bulge
    z = 2.0 * slope * rise / (b + sqrt(maximum(b * b + 4.0 * a * slope * rise, 0.0)))
    beyond = wide_exp(absolute(y - inside)) - 1.0
    u = x0 + z * width + where(y > inside, beyond, 0.0) - where(inside > y, beyond, 0.0) + 0.0 * y
    return (u - load(work, c)) * wide_exp(0.0 - load(work, c + 1))


@helper
def _pull_sizes(s: Spline, work: Any, logits: int, sizes: int, k: Any, by_start: Any, by_size: Any, mean: Any) -> None:
    """Through the softmax. `mean` is the gradient's mean over the bins, weighted by their sizes."""
    for j in range(s.bins):
        own = where(k > j + 0.5, by_start, where(k > j - 0.5, by_size, 0.0))
        store(
            work, logits + j, load(work, sizes + j) * (own - mean) * _logit(s, load(work, logits + j), 2 * _SQUASH)[1]
        )


@helper
def pull(s: Spline, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, by_y: Any, by_log: Any) -> Any:
    scale, excess, k, (x0, y0, width, height, d0, d1), z = _locate(s, work, c, x)
    slope, outside = height / width, absolute(excess) > 0.0
    q, above, below, top = _terms(z, slope, d0, d1)
    by_value, by_slope_log = where(outside, 0.0, by_y), where(outside, 0.0, by_log)
    by_above, by_top = by_value * height / below, by_slope_log / top
    by_below = (0.0 - by_above * above - 2.0 * by_slope_log) / below
    by_slope = by_above * z * z + by_below * (1.0 - 2.0 * q) + 2.0 * (by_top * q + by_slope_log / slope)
    by_q = by_above * d0 + by_below * (d0 + d1 - 2.0 * slope) + 2.0 * by_top * slope
    by_z = by_q * (1.0 - 2.0 * z) + 2.0 * (by_above * slope * z + by_top * (d1 * z - d0 * (1.0 - z)))
    by_inside, by_height = by_z / width, by_value * above / below + by_slope / width
    by_width = 0.0 - by_inside * z - by_slope * slope / width
    sizes, half = c + s.conditions, 0.5 / s.bound
    mean = (by_width * width - by_inside * (x0 + s.bound)) * half
    _pull_sizes(s, work, c + 2, sizes, k, 0.0 - by_inside, by_width, mean)
    mean = (by_height * height + by_value * (y0 + s.bound)) * half
    _pull_sizes(s, work, c + 2 + s.bins, sizes + s.bins, k, by_value, by_height, mean)
    by_left = ((by_above + by_below) * q + by_top * (1.0 - z) * (1.0 - z)) * d0
    by_right = (by_below * q + by_top * z * z) * d1
    for j in range(s.bins - 1):
        own = where(k > j + 1.5, 0.0, where(k > j + 0.5, by_left, where(k > j - 0.5, by_right, 0.0)))
        store(work, c + 2 + 2 * s.bins + j, own * _logit(s, load(work, c + 2 + 2 * s.bins + j), _SQUASH)[1])
    by_u = where(outside, (by_y - where(excess > 0.0, by_log, 0.0 - by_log)) / (1.0 + absolute(excess)), by_inside)
    store(work, c, by_u)
    store(work, c + 1, by_u * x * scale + by_log)
    return by_u * scale
