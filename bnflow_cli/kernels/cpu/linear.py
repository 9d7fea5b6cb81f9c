"""A sparse linear path, as `kernels.layout.PathTables` describes it. torch would gather each edge by itself."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cpu.lanes import kernel
from bnflow_cli.kernels.layout import PathTables


@kernel
def _residuals(path: PathTables, x: Any, inputs: Any, residuals: Any) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            value = x[row, i] * path.gain[i] - path.offset[i]
            for edge in range(path.starts[i], path.starts[i + 1]):
                value -= path.weights[edge] * inputs[row, path.source[edge]]
            residuals[row, i] = value


@kernel
def _backward(starts: Any, source: Any, inputs: Any, by_residuals: Any, by_weights: Any) -> None:
    for row in range(len(inputs)):
        for i in range(by_residuals.shape[1]):
            for edge in range(starts[i], starts[i + 1]):
                by_weights[edge] -= by_residuals[row, i] * inputs[row, source[edge]]


def residuals(path: PathTables, x: Tensor, inputs: Tensor) -> Tensor:
    """Return what the path leaves of x."""
    found = np.empty(x.shape, np.float32)
    _residuals(path, x.contiguous().numpy(), inputs.contiguous().numpy(), found)
    return torch.from_numpy(found)


def weight_gradient(path: PathTables, inputs: Tensor, by_residuals: Tensor) -> Tensor:
    """Return the gradient of the path's weights."""
    found = np.zeros(len(path.source), np.float32)
    _backward(path.starts, path.source, inputs.contiguous().numpy(), by_residuals.contiguous().numpy(), found)
    return torch.from_numpy(found)
