"""The distributions that flows map to."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.reference import log_peak


class Normal(nn.Module):
    """The standard normal base distribution, for each node."""

    degrees = math.inf

    def log_prob(self, y: Tensor) -> Tensor:
        return torch.addcmul(torch.full_like(y, -0.5 * math.log(2 * math.pi)), y, y, value=-0.5)

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        return torch.randn(rows, size, generator=generator, device=device)


class StudentT(Normal):
    """Under a normal base one far-out row can cost thousands of nats. A categorical node's noise stays normal."""

    degrees = 30.0
    normal: Tensor | None

    def __init__(self, levels: Sequence[int] = ()) -> None:
        super().__init__()
        self.register_buffer("normal", torch.tensor(levels) > 0 if any(levels) else None, persistent=False)

    def log_prob(self, y: Tensor) -> Tensor:
        heavy = torch.rsub((y.square() / self.degrees).log1p(), log_peak(self.degrees), alpha=(self.degrees + 1) / 2)
        return heavy if self.normal is None else torch.where(self.normal, super().log_prob(y), heavy)

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        # Bailey's polar method, as torch's own sampler takes no generator. Its limit is Box and Muller's.
        uniform, angle = torch.rand(2, rows, size, generator=generator, device=device)
        normal_square = -2 * (-uniform).log1p()
        square = self.degrees * (normal_square / self.degrees).expm1()
        square = square if self.normal is None else torch.where(self.normal, normal_square, square)
        return square.sqrt() * (2 * math.pi * angle).cos()
