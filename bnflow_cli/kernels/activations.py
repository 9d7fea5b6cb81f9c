"""Each activation's value, slope and curvature, in the arithmetic that numba and Triton both compile.

Every function takes the input `u` and `e`, which is exp(u) with u clipped to +-EXP_RANGE. LipMish and LipSwish
appear at sharpness 1: f(a; s) = f(s a; 1) / s, so the kernels fold s into the weights. Neither compiler branches on
a tile, so a comparison becomes a factor of 1 or 0.
"""

from typing import Any

Value = Any  # A tile of numbers. Triton reads these annotations too, and finds `cuda.tiles.Value` by the name.

# Beyond this every activation is linear to float32's precision, and e**4 is still finite.
EXP_RANGE = 20.0


def lipmish(u: Value, e: Value) -> Value:
    """Return u tanh(softplus(u)) / 1.088 and its first two derivatives."""
    # With n = e (e + 2), tanh(softplus(u)) = n / (n + 2).
    n = e * (e + 2.0)
    r = 1.0 / (n + 2.0)
    er = e * r
    gate = n * r * (1.0 / 1.088)
    common = er * r * (4.0 / 1.088)
    gate_slope = common * (e + 1.0)
    gate_curve = common * (2.0 * e + 1.0 - 4.0 * er * (n + 1.0))
    return u * gate, gate + u * gate_slope, 2.0 * gate_slope + u * gate_curve


def lipswish(u: Value, e: Value) -> Value:
    """Return u sigmoid(u) / 1.1 and its first two derivatives."""
    r = 1.0 / (e + 1.0)
    gate = e * r * (1.0 / 1.1)
    gate_slope = gate * r
    return u * gate, gate + u * gate_slope, gate_slope * (2.0 + u * (2.0 * r - 1.0))


def tanh(u: Value, e: Value) -> Value:
    """Return tanh(u) and its first two derivatives."""
    value = 1.0 - 2.0 / (e * e + 1.0)
    slope = 1.0 - value * value
    return value, slope, -2.0 * value * slope


def elu(u: Value, e: Value) -> Value:
    """Return u where it is positive and exp(u) - 1 elsewhere, and the first two derivatives of that."""
    on = (u > 0.0) * 1.0
    off = 1.0 - on
    return on * u + off * (e - 1.0), on + off * e, off * e


def relu(u: Value, e: Value) -> Value:
    """Return max(u, 0) and its first two derivatives."""
    on = (u > 0.0) * 1.0
    return on * u, on, on * 0.0
