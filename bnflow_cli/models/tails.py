"""A flow continued as a straight line past the ends of each column, where no training row constrains it.

Nothing else bounds how far a deep stack stretches its tails, and a thousandth of the mass at a million sds costs the
likelihood next to nothing. The line is the tangent, so that a linear map stays as it is, but never a flat one.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from bnflow_cli.data.columns import Columns
from bnflow_cli.models.flow import Flow

LEAST_NOISE_BETWEEN_ENDS = 6.0  # the least slope is that of a line which covers so much noise from end to end

Map = Callable[[Tensor], tuple[Tensor, Tensor]]


class Tails(nn.Module):
    """The ends of each column, in the model's units."""

    first: Tensor
    last: Tensor
    least_log_slope: Tensor

    def __init__(self, columns: Columns) -> None:
        super().__init__()
        ends = torch.tensor(np.array([column.standardise(np.array(column.ends)) for column in columns.columns]))
        first, last = ends.clamp(-1e30, 1e30).float().T
        self.register_buffer("first", first.clone(), persistent=False)
        self.register_buffer("last", last.clone(), persistent=False)
        spans = torch.tensor([min(column.span / column.scale, 1e30) for column in columns.columns])
        self.register_buffer("least_log_slope", (LEAST_NOISE_BETWEEN_ENDS / spans.float()).log(), persistent=False)

    def outside(self, x: Tensor) -> Tensor:
        """Mark the cells that lie past an end, or that an inverse did not find."""
        return ~((x >= self.first) & (x <= self.last))

    def continued(self, flow: Map, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the continued flow's value and log-diagonal."""
        inner = x.clamp(self.first, self.last)
        y, log_diag = flow(inner)
        if torch.equal(inner, x):
            return y, log_diag
        past = inner != x
        log_diag = torch.where(past, log_diag.maximum(self.least_log_slope), log_diag)
        return torch.where(past, y + (x - inner) * log_diag.exp(), y), log_diag

    def on_line(self, flow: Map, x: Tensor, y: Tensor, stray: Tensor) -> tuple[Tensor, Tensor]:
        """Move the `stray` cells of x to where the straight line gives the noise y. Also return the ends' noise."""
        side = torch.where(x.isnan(), y * torch.inf, x).nan_to_num(0.0)
        inner = torch.where(stray, side, x.nan_to_num(0.0)).clamp(self.first, self.last)
        at_end, log_diag = flow(inner)
        line = inner + (y - at_end) / log_diag.maximum(self.least_log_slope).exp()
        return torch.where(stray, line, x), at_end

    def inverse(self, flow: Flow, y: Tensor) -> Tensor:
        """Invert a triangular flow, in which a node's descendants see it held at its end."""
        x = flow.inverse(y, None)
        rows = self.outside(x).any(1)
        if not rows.any():
            return x
        found = x[rows]
        noise = y[rows]
        settled = torch.zeros_like(found, dtype=torch.bool)
        for nodes in map(list, flow.wiring.generations):
            settled[:, nodes] = True
            stray = torch.zeros_like(settled)
            stray[:, nodes] = self.outside(found)[:, nodes]
            if stray.any():
                found, at_end = self.on_line(flow, found, noise, stray)
                noise = torch.where(stray, at_end, noise)
                found = torch.where(settled, found, flow.inverse(noise, None))
        return x.index_put((rows,), found)
