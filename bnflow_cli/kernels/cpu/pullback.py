"""Running a backward kernel over a table's rows, for the flows whose parameters are one row."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cpu.launch import Float32s, by_chunk


def pull_back(
    backward: Callable[..., None], slots: int, row: Float32s, x: Float32s, context: Float32s, *grads: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the row, x and the context, given those of y and the log-diagonal in `grads`.

    For each chunk of rows it calls `backward(rows, row, work, grad_row, x, context, grad_y, grad_log_diag, grad_x,
    grad_context)`, with the tables cut to those rows, `slots` slots of scratch space and `grad_row` zeroed.
    """
    grad_x = np.empty_like(x)
    grad_context = np.empty_like(context)
    tables = x, context, *[grad.contiguous().numpy() for grad in grads], grad_x, grad_context

    def job(rows: slice, work: Float32s) -> Float32s:
        grad_row = np.zeros(len(row), np.float32)
        backward(rows, row, work, grad_row, *[table[rows] for table in tables])
        return grad_row

    first, *others = by_chunk(slots, len(x), job)
    return torch.from_numpy(sum(others, first)), torch.from_numpy(grad_x), torch.from_numpy(grad_context)
