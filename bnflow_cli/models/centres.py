"""Discrete parents without their dequantisation noise."""

import numpy as np
import torch
from torch import Tensor, nn

from bnflow_cli.data.columns import Columns


class Centres(nn.Module):
    """Moves each coarse column's value to the centre of its cell.

    A child depends on its parent's level, not on the noise that was added to it. Reading the noise too would
    shrink every effect: that of a 0/1 treatment by a quarter or more.
    """

    table: Tensor

    def __init__(self, columns: Columns) -> None:
        super().__init__()
        rows = []
        for column in columns.columns:
            last = len(column.levels) - 1 if column.levels else np.inf
            first = 0 if column.levels or column.never_negative else -np.inf
            whole = np.floor(column.shift)  # taken out first, as float32 cannot hold a large offset
            rows.append(
                [column.coarse, column.scale if column.coarse else 1, column.shift - whole, first - whole, last - whole]
            )
        self.register_buffer("table", torch.tensor(rows).T.float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        coarse, scale, shift, first, last = self.table
        return torch.where(coarse > 0, (torch.addcmul(shift, x, scale).round().clamp(first, last) - shift) / scale, x)
