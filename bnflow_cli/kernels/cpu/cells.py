"""`kernels.cells.cell_terms` as one kernel. As torch calls it would take longer than the flow itself."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cells import LEAST_GAP, LOG_ROOT_TWO_PI, CellTerms, log_peak
from bnflow_cli.kernels.cpu.lanes import helper, kernel

FAR_TAIL = -30.0  # erfc underflows a little further out


@helper
def _normal_score(y: float, end: float, degrees: float) -> tuple[float, float]:
    if math.isinf(end):
        return end, 0.0
    if math.isinf(degrees):
        return y, 1.0
    a = degrees - 0.5
    w = math.copysign(math.sqrt(a * math.log(1 + y * y / degrees)), y)
    slope = a * y / ((degrees + y * y) * w) if abs(y) > 1e-3 else math.sqrt(a / degrees)
    return w * (1 + (w * w + 3) / (48 * a * a)), slope * (1 + (w * w + 1) / (16 * a * a))


@helper
def _log_far_tail(z: float) -> float:
    return -z * z / 2 - math.log(-z) - LOG_ROOT_TWO_PI - 1 / (z * z)


@helper
def _log_mass(low: float, high: float) -> float:
    mirrored = low + high > 0
    upper = -low if mirrored else high
    lower = min(-high if mirrored else low, upper - LEAST_GAP)
    if upper > FAR_TAIL:
        return math.log((math.erfc(-upper * 0.5**0.5) - math.erfc(-lower * 0.5**0.5)) / 2)
    return _log_far_tail(upper) + math.log(-math.expm1(_log_far_tail(lower) - _log_far_tail(upper)))


@kernel
def _cell_terms(
    y: Any, log_diag: Any, low: Any, high: Any, degrees: float, peak: float, terms: Any, by_y: Any, by_log_diag: Any
) -> None:
    count = len(low)
    for k in range(count):
        at = np.float64(y[k])
        if low[k] < high[k]:
            lower, lower_slope = _normal_score(at, np.float64(low[k]), degrees)
            upper, upper_slope = _normal_score(np.float64(y[count + k]), np.float64(high[k]), degrees)
            log_mass = _log_mass(lower, upper)
            terms[k] = log_mass
            by_y[k] = -math.exp(-lower * lower / 2 - LOG_ROOT_TWO_PI - log_mass) * lower_slope
            by_y[count + k] = math.exp(-upper * upper / 2 - LOG_ROOT_TWO_PI - log_mass) * upper_slope
            continue
        by_log_diag[k] = 1
        if math.isinf(degrees):
            terms[k] = peak + log_diag[k] - at * at / 2
            by_y[k] = -at
        else:
            terms[k] = peak + log_diag[k] - (degrees + 1) / 2 * math.log(1 + at * at / degrees)
            by_y[k] = -(degrees + 1) * at / (degrees + at * at)


def cell_terms(y: Tensor, log_diag: Tensor, low: Tensor, high: Tensor, degrees: float) -> CellTerms:
    """Do as `kernels.cells.cell_terms` does."""
    terms = np.empty(low.shape, np.float32)
    by_y, by_log_diag = np.zeros((2, 2, *low.shape), np.float32)
    operands = (tensor.numpy().ravel() for tensor in (y, log_diag, low, high))
    _cell_terms(*operands, degrees, log_peak(degrees), terms.ravel(), by_y.ravel(), by_log_diag.ravel())
    return CellTerms(torch.from_numpy(terms), torch.from_numpy(by_y), torch.from_numpy(by_log_diag))
