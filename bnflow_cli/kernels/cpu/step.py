"""The small parts of a training update. As torch calls they would take as long as the stack itself."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels import adam
from bnflow_cli.kernels.adam import BETA1, BETA2, CLIP_NORM, EPSILON
from bnflow_cli.kernels.cpu.lanes import LANES, dot, kernel, load, log, spread, store, total
from bnflow_cli.kernels.reference import log_peak


@kernel
def _adam(
    parameters: Any,
    mean: Any,
    square: Any,
    taken: Any,
    loss_sum: Any,
    decay: float,
    loss: float,
    gradient: Any,
    rate: float,
) -> None:
    norm = math.sqrt(dot(gradient, gradient))
    if math.isfinite(loss):
        loss_sum[0] += loss
    if not math.isfinite(loss + norm):
        return
    taken[0] += 1
    f32 = np.float32
    clip, step = f32(1 / max(1.0, norm / CLIP_NORM)), f32(rate / (1 - BETA1 ** taken[0]))
    unbias = f32(1 / math.sqrt(1 - BETA2 ** taken[0]))
    for j in range(len(parameters)):
        g = gradient[j] * clip + f32(decay) * parameters[j]
        mean[j] += f32(1 - BETA1) * (g - mean[j])
        square[j] += f32(1 - BETA2) * (g * g - square[j])
        parameters[j] -= step * mean[j] / (np.sqrt(square[j]) * unbias + f32(EPSILON))


class Adam(adam.Adam):
    def __init__(self, parameters: Tensor, weight_decay: float) -> None:
        super().__init__(parameters, weight_decay)
        self.arrays = [
            state.view(-1).numpy() for state in (parameters, self.mean, self.square, self.taken, self.loss_sum)
        ]

    def step(self, loss: Tensor, gradient: Tensor, rate: Tensor) -> None:
        _adam(*self.arrays, self.weight_decay, loss.item(), gradient.numpy(), rate.item())


@kernel
def _base_nll(y: Any, log_diag: Any, degrees: float, peak: float) -> Any:
    share, values = np.float32(1 / len(y)), np.zeros(-(-y.size // LANES) * LANES, np.float32)
    for j in range(y.size):
        values[j] = y.flat[j]
    sums = spread(0.0)
    for slot in range(len(values) // LANES):
        value = load(values, slot)
        if degrees == math.inf:
            sums += 0.5 * value * value
        else:
            stretch = value * value / degrees + 1.0
            sums += (degrees + 1) / 2 * log(stretch)
            value *= (1 + 1 / degrees) / stretch
        store(values, slot, value * share)
    by_log_diag = np.full(y.shape, -share)
    nll = total(sums) * share + dot(log_diag.ravel(), by_log_diag.ravel()) - y.shape[1] * peak
    return np.array(np.float32(nll)), values[: y.size].reshape(y.shape), by_log_diag


def base_nll(y: Tensor, log_diag: Tensor, degrees: float) -> tuple[Tensor, Tensor, Tensor]:
    nll, by_y, by_log_diag = _base_nll(y.numpy(), log_diag.numpy(), degrees, log_peak(degrees))
    return torch.from_numpy(nll), torch.from_numpy(by_y), torch.from_numpy(by_log_diag)
