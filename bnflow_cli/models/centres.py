"""Discrete parents without their dequantisation noise."""

import math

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
            first, last = column.grid or (-math.inf, math.inf)
            scale = column.scale if column.coarse else 1
            whole = float(math.floor(column.shift))  # taken out first, as float32 cannot hold a large offset
            rows.append([column.coarse, scale, column.shift - whole, first - whole, last - whole])
        self.register_buffer("table", torch.tensor(rows).T.float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """Return x with its coarse columns rounded."""
        coarse, scale, shift, first, last = self.table
        centres = torch.addcmul(shift, x, scale).round().clamp(first, last)
        return torch.where(coarse > 0, (centres - shift) / scale, x)
