"""The small parts of a training update. As torch calls they would take as long as the stack itself."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels import adam
from bnflow_cli.kernels.adam import BETA1, BETA2, CLIP_NORM, EPSILON
from bnflow_cli.kernels.cpu.lanes import dot, kernel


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
def _normal_nll(y: Any, log_diag: Any) -> Any:
    share = np.float32(1 / len(y))
    by_log_diag = np.full(y.shape, -share)
    constant = y.shape[1] * math.log(2 * math.pi) / 2
    nll = dot(y.ravel(), y.ravel()) * share / 2 + dot(log_diag.ravel(), by_log_diag.ravel()) + constant
    by_y = np.empty_like(y)
    for j in range(y.size):
        by_y.flat[j] = y.flat[j] * share
    return np.array(np.float32(nll)), by_y, by_log_diag


def normal_nll(y: Tensor, log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    nll, by_y, by_log_diag = _normal_nll(y.numpy(), log_diag.numpy())
    return torch.from_numpy(nll), torch.from_numpy(by_y), torch.from_numpy(by_log_diag)
