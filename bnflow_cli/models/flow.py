"""What every flow is."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.wiring import Wiring


class Normal:
    """The standard normal base distribution, for each node."""

    def log_prob(self, y: Tensor) -> Tensor:
        return torch.addcmul(torch.full_like(y, -0.5 * math.log(2 * math.pi)), y, y, value=-0.5)

    def sample(self, rows: int, size: int, generator: torch.Generator) -> Tensor:
        return torch.randn(rows, size, generator=generator, device=generator.device)


class Flow(nn.Module, ABC):
    """An invertible map of the nodes' values, given a context. Both take rows: [rows, size], [rows, context]."""

    base = Normal()
    # The ways in which `inverse` can work, the default for `bnflow invert` first.
    inverses: tuple[str, ...] = ("exact",)

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self.wiring = wiring

    @abstractmethod
    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The value, and each node's term of the log-determinant."""

    @abstractmethod
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Exact, with NaN in a row that it cannot invert, unless `iteration` asks for a fixed number of steps."""

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """Each node's term of the log-density."""
        y, log_diag = self(x, context)
        return self.base.log_prob(y) + log_diag


def with_context(x: Tensor, context: Tensor | None) -> Tensor:
    return x if context is None else torch.cat([x, context], dim=1)
