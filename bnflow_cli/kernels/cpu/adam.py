"""Adam as one kernel. As torch calls it would take as long as the stack itself."""

import math
from typing import Any

import numpy as np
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
    decay: Any,
    weight_decay: float,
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
    clip = f32(1 / max(1.0, norm / CLIP_NORM))
    step = f32(rate / (1 - BETA1 ** taken[0]))
    unbias = f32(1 / math.sqrt(1 - BETA2 ** taken[0]))
    for j in range(len(parameters)):
        g = gradient[j] * clip + f32(weight_decay) * parameters[j]
        mean[j] += f32(1 - BETA1) * (g - mean[j])
        square[j] += f32(1 - BETA2) * (g * g - square[j])
        parameters[j] -= step * mean[j] / (np.sqrt(square[j]) * unbias + f32(EPSILON))
    for j in range(len(decay)):
        parameters[j] /= decay[j] * f32(rate) + f32(1)


class Adam(adam.Adam):
    """The same optimiser, on the CPU's kernel."""

    def __init__(self, parameters: Tensor, weight_decay: float, decay: Tensor | None = None) -> None:
        super().__init__(parameters, weight_decay, decay)
        state = (
            parameters,
            self.mean,
            self.square,
            self.taken,
            self.loss_sum,
            parameters[:0] if decay is None else decay,
        )
        self.arrays = [tensor.view(-1).numpy() for tensor in state]

    def step(self, loss: Tensor, gradient: Tensor, rate: Tensor) -> None:
        """Make one update."""
        _adam(*self.arrays, self.weight_decay, loss.item(), gradient.numpy(), rate.item())
