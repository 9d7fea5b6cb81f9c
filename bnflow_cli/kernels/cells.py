"""The probability that a base distribution gives to an interval, in plain torch. `cpu.cells` has the CPU's kernel.

A base is Student's t with so many `degrees` of freedom, or the normal if they are infinite. All of it is in float64.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
LEAST_GAP = 1e-6  # rounding can leave a cell's ends in the wrong order where a map is nearly flat


class CellTerms(NamedTuple):
    """Each cell's term, and its slopes by the flow's values and log-diagonals at the [lower, upper] ends."""

    terms: Tensor
    by_y: Tensor
    by_log_diag: Tensor


def log_peak(degrees: float) -> float:
    """Return the base's log-density at 0."""
    if math.isinf(degrees):
        return -LOG_ROOT_TWO_PI
    return math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2) - math.log(degrees * math.pi) / 2


def _normal_scores(y: Tensor, degrees: float) -> tuple[Tensor, Tensor]:
    """Return the normal's points of the same quantiles, and their slopes, by the first terms of Hill (1970)."""
    if math.isinf(degrees):
        return y, torch.ones_like(y)
    a = degrees - 0.5
    w = (a * (y * y / degrees).log1p()).sqrt().copysign(y)
    slope = torch.where(y.abs() > 1e-6, a * y / (degrees + y * y) / w, math.sqrt(a / degrees))
    return w * (1 + (w * w + 3) / (48 * a * a)), slope * (1 + (w * w + 1) / (16 * a * a))


def to_normal(y: Tensor, degrees: float) -> Tensor:
    """Map the base's noise to the normal's. With 30 degrees, a tail of 1e-6 is right to four digits."""
    return _normal_scores(y.double(), degrees)[0]


def from_normal(z: Tensor, degrees: float) -> Tensor:
    """Undo `to_normal`."""
    z = z.double()
    if math.isinf(degrees):
        return z
    a = degrees - 0.5
    w = z
    for _ in range(4):
        w = z / (1 + (w * w + 3) / (48 * a * a))
    return (degrees * (w * w / a).expm1()).sqrt().copysign(z)


def _in_lower_tail(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mirror each interval that lies mostly above 0. Return the log of the CDF at its ends, and which were mirrored."""
    mirrored = low + high > 0
    upper = torch.where(mirrored, -low, high)
    lower = torch.minimum(torch.where(mirrored, -high, low), upper - LEAST_GAP)
    return torch.special.log_ndtr(lower), torch.special.log_ndtr(upper), mirrored


def truncated(noise: Tensor, low: Tensor, high: Tensor, degrees: float) -> Tensor:
    """Move the base's noise to the same quantiles of the base cut to an interval."""
    log_lower, log_upper, mirrored = _in_lower_tail(to_normal(low, degrees), to_normal(high, degrees))
    z = to_normal(noise, degrees)
    z = torch.where(mirrored, -z, z)
    log_share = torch.logaddexp(log_lower + torch.special.log_ndtr(-z), log_upper + torch.special.log_ndtr(z))
    found = torch.special.ndtri(log_share.exp().clamp(1e-300, 1 - 1e-16))
    return from_normal(torch.where(mirrored, -found, found), degrees).to(noise).clamp(low, high.maximum(low))


def cell_terms(y: Tensor, log_diag: Tensor, low: Tensor, high: Tensor, degrees: float) -> CellTerms:
    """Return each cell's log-probability or, where it is a point, its log-density.

    `y` and `log_diag` are a flow's at the lower ends, and then in as many further rows at the upper ends. They are
    ignored at an infinite end.
    """
    both = y.double().view(2, *low.shape)
    z, slopes = _normal_scores(both, degrees)
    ends = torch.stack([low, high])
    z = torch.where(ends.isinf(), ends, z)
    log_lower, log_upper, _ = _in_lower_tail(z[0], z[1])
    log_mass = log_upper + (-(log_lower - log_upper).expm1()).log()
    by_y = (-z * z / 2 - LOG_ROOT_TWO_PI - log_mass).exp() * slopes
    by_y[0] *= -1
    at = both[0]
    if math.isinf(degrees):
        log_density = -at * at / 2
        by_point = -at
    else:
        log_density = -(degrees + 1) / 2 * (at * at / degrees).log1p()
        by_point = -(degrees + 1) * at / (degrees + at * at)
    is_point = low == high
    nothing = torch.zeros_like(at)
    terms = torch.where(is_point, log_density + log_peak(degrees) + log_diag[: len(low)], log_mass)
    by_y = torch.where(is_point, torch.stack([by_point, nothing]), by_y)
    return CellTerms(terms.to(y), by_y.to(y), torch.stack([nothing + is_point, nothing]).to(y))
