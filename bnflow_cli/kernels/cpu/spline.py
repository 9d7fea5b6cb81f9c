"""The spline normalizer of `models.normalizers`: an affine map, then a rational-quadratic spline.

The slots from `c` hold a shift, a log-scale, the logits of the bins' widths and of their heights, and the inner
knots' log-slopes. The scratch slots that follow take the widths and the heights. Beyond the bound, the tails are
logarithmic. Each lane has its own bin k, a float, so a loop over all bins picks from them with `where`.
"""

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
from bnflow_cli.kernels.steps import SplineTables

# zuko squashes the knots' logits, so that no slope falls below 0.001.
_SQUASH = 1 / math.log(1000)


@helper
def _logit(t: SplineTables, condition: Any, squash: float) -> Any:
    """Return a condition's squashed logit, and the derivative of that."""
    shrink = 1.0 / (1.0 + absolute(condition) * (t.gain * squash))
    return t.gain * condition * shrink, t.gain * shrink * shrink


@helper
def _bin(t: SplineTables, work: Any, c: int, value: Any, side: int) -> Any:
    """Return the bin that holds `value` on the x (0) or y (1) side, and put the bins' sizes in the scratch slots."""
    sizes = c + t.conditions
    for first in (0, t.bins):
        unnormalised = spread(0.0)
        for j in range(first, first + t.bins):
            store(work, sizes + j, exp(_logit(t, load(work, c + 2 + j), 2 * _SQUASH)[0]))
            unnormalised += load(work, sizes + j)
        share = 2 * t.bound / unnormalised
        for j in range(first, first + t.bins):
            store(work, sizes + j, load(work, sizes + j) * share)
    k = spread(0.0)
    edge = spread(-t.bound)
    for j in range(t.bins - 1):
        edge += load(work, sizes + side * t.bins + j)
        k += value > edge
    return k


@helper
def _extent(t: SplineTables, work: Any, sizes: int, k: Any) -> Any:
    """Return the k-th bin's start and size, on the side whose sizes are in the slots from `sizes`."""
    start = spread(-t.bound)
    size = load(work, sizes)
    for j in range(1, t.bins):
        start += where(k > j - 0.5, load(work, sizes + j - 1), 0.0)
        size = where(k > j - 0.5, load(work, sizes + j), size)
    return start, size


@helper
def _piece(t: SplineTables, work: Any, c: int, k: Any) -> Any:
    """Return the k-th bin's lower corner, its width and height, and the slopes at its two ends."""
    x0, width = _extent(t, work, c + t.conditions, k)
    y0, height = _extent(t, work, c + t.conditions + t.bins, k)
    left = spread(0.0)
    right = spread(0.0)
    for j in range(t.bins - 1):
        knot = load(work, c + 2 + 2 * t.bins + j)
        left = where(k > j + 0.5, knot, left)
        right = where(absolute(k - j) <= 0.5, knot, right)
    d0 = exp(_logit(t, left, _SQUASH)[0])
    d1 = exp(_logit(t, right, _SQUASH)[0])
    return x0, y0, width, height, d0, d1


@helper
def _terms(z: Any, slope: Any, d0: Any, d1: Any) -> Any:
    """Return z (1 - z) and the three quadratics in z that make up a bin's curve.

    The curve rises by top / bottom of the bin's height, and its derivative is slope^2 blend / bottom^2.
    """
    q = z * (1.0 - z)
    blend = 2.0 * slope * q + d0 * (1.0 - z) * (1.0 - z) + d1 * z * z
    top = slope * z * z + d0 * q
    bottom = slope + (d0 + d1 - 2.0 * slope) * q
    return q, top, bottom, blend


@helper
def _locate(t: SplineTables, work: Any, c: int, x: Any) -> Any:
    """Apply the affine map, and find the result's bin.

    Return the map's scale, the excess beyond the bound, the bin, its `_piece`, and the place z in [0, 1] within it.
    """
    scale = wide_exp(load(work, c + 1))
    u = load(work, c) + x * scale
    inside = clamp(u, t.bound)
    k = _bin(t, work, c, inside, 0)
    piece = _piece(t, work, c, k)
    x0, _, width, _, _, _ = piece
    z = maximum(minimum((inside - x0) / width, 1.0), 0.0)
    return scale, u - inside, k, piece, z


@helper
def forward(t: SplineTables, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
    """Return the value and the log-slope."""
    _, excess, _, piece, z = _locate(t, work, c, x)
    _, y0, width, height, d0, d1 = piece
    slope = height / width
    _, top, bottom, blend = _terms(z, slope, d0, d1)
    tail = log(1.0 + absolute(excess)) + 0.0 * excess  # an infinite x must not look finite
    ratio = slope / bottom
    y = y0 + height * top / bottom + where(excess > 0.0, tail, 0.0 - tail)
    return y, load(work, c + 1) + log(ratio * ratio * blend) - tail


@helper
def inverse(t: SplineTables, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
    """Return the x that gives y. Within a bin, z is the root of a quadratic."""
    inside = clamp(y, t.bound)
    x0, y0, width, height, d0, d1 = _piece(t, work, c, _bin(t, work, c, inside, 1))
    slope = height / width
    rise = inside - y0
    bulge = rise * (d0 + d1 - 2.0 * slope)
    a = height * (slope - d0) + bulge
    b = height * d0 - bulge
    z = 2.0 * slope * rise / (b + sqrt(maximum(b * b + 4.0 * a * slope * rise, 0.0)))
    tail = wide_exp(absolute(y - inside)) - 1.0
    u = x0 + z * width + where(y > inside, tail, 0.0) - where(inside > y, tail, 0.0) + 0.0 * y  # NaN stays NaN
    return (u - load(work, c)) * wide_exp(0.0 - load(work, c + 1))


@helper
def _sizes_backward(
    t: SplineTables, work: Any, logits: int, sizes: int, k: Any, grad_start: Any, grad_size: Any, mean: Any
) -> None:
    """Replace one side's logits by their gradients, given those of the k-th bin's start and size.

    The softmax needs `mean`, the gradient's mean over the bins, weighted by their sizes.
    """
    for j in range(t.bins):
        grad_bin = where(k > j + 0.5, grad_start, where(k > j - 0.5, grad_size, 0.0))
        grad_logit = load(work, sizes + j) * (grad_bin - mean)
        store(work, logits + j, grad_logit * _logit(t, load(work, logits + j), 2 * _SQUASH)[1])


@helper
def backward(
    t: SplineTables, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, grad_y: Any, grad_log: Any
) -> Any:
    """Return x's gradient, and put the conditions' gradients in their place."""
    scale, excess, k, piece, z = _locate(t, work, c, x)
    x0, y0, width, height, d0, d1 = piece
    slope = height / width
    outside = absolute(excess) > 0.0
    q, top, bottom, blend = _terms(z, slope, d0, d1)

    # Back through the rational quadratic, which the lanes in a tail do not depend on.
    grad_value = where(outside, 0.0, grad_y)
    grad_log_slope = where(outside, 0.0, grad_log)
    grad_top = grad_value * height / bottom
    grad_blend = grad_log_slope / blend
    grad_bottom = (0.0 - grad_top * top - 2.0 * grad_log_slope) / bottom
    grad_slope = grad_top * z * z + grad_bottom * (1.0 - 2.0 * q) + 2.0 * (grad_blend * q + grad_log_slope / slope)
    grad_q = grad_top * d0 + grad_bottom * (d0 + d1 - 2.0 * slope) + 2.0 * grad_blend * slope
    grad_z = grad_q * (1.0 - 2.0 * z) + 2.0 * (grad_top * slope * z + grad_blend * (d1 * z - d0 * (1.0 - z)))
    grad_inside = grad_z / width
    grad_height = grad_value * top / bottom + grad_slope / width
    grad_width = 0.0 - grad_inside * z - grad_slope * slope / width

    # Back to the widths and the heights.
    sizes = c + t.conditions
    per_length = 0.5 / t.bound
    mean = (grad_width * width - grad_inside * (x0 + t.bound)) * per_length
    _sizes_backward(t, work, c + 2, sizes, k, 0.0 - grad_inside, grad_width, mean)
    mean = (grad_height * height + grad_value * (y0 + t.bound)) * per_length
    _sizes_backward(t, work, c + 2 + t.bins, sizes + t.bins, k, grad_value, grad_height, mean)

    # Back to the slopes at the bin's two knots.
    grad_left = ((grad_top + grad_bottom) * q + grad_blend * (1.0 - z) * (1.0 - z)) * d0
    grad_right = (grad_bottom * q + grad_blend * z * z) * d1
    for j in range(t.bins - 1):
        knot = c + 2 + 2 * t.bins + j
        grad_knot = where(k > j + 1.5, 0.0, where(k > j + 0.5, grad_left, where(k > j - 0.5, grad_right, 0.0)))
        store(work, knot, grad_knot * _logit(t, load(work, knot), _SQUASH)[1])

    # Back through the tails and the affine map.
    grad_excess = (grad_y - where(excess > 0.0, grad_log, 0.0 - grad_log)) / (1.0 + absolute(excess))
    grad_u = where(outside, grad_excess, grad_inside)
    store(work, c, grad_u)
    store(work, c + 1, grad_u * x * scale + grad_log)
    return grad_u * scale
