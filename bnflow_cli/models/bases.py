"""The distributions that flows map to."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(nn.Module):
    """The standard normal distribution, for each node."""

    def log_prob(self, y: Tensor, log_diag: Tensor | None = None) -> Tensor:
        """Return each cell's log-density, plus `log_diag` if the cells are the values of a flow."""
        peak = torch.full_like(y, -LOG_ROOT_TWO_PI) if log_diag is None else log_diag - LOG_ROOT_TWO_PI
        return torch.addcmul(peak, y, y, value=-0.5)

    def pullback(self, y: Tensor, by_log_prob: Tensor) -> Tensor:
        """Return the gradient of y, given that of its log-density."""
        return (y * by_log_prob).neg_()

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Draw rows of noise."""
        return torch.randn(rows, size, generator=generator, device=device)


class StudentT(Normal):
    """Under a normal base one far-out row can cost thousands of nats. A categorical node's noise stays normal."""

    DEGREES = 30.0
    LOG_PEAK = math.lgamma((DEGREES + 1) / 2) - math.lgamma(DEGREES / 2) - math.log(DEGREES * math.pi) / 2
    categorical: Tensor | None

    def __init__(self, levels: Sequence[int] = ()) -> None:
        super().__init__()
        self.register_buffer("categorical", torch.tensor(levels) > 0 if any(levels) else None, persistent=False)

    def _stretch(self, y: Tensor) -> Tensor:
        return torch.addcmul(y.new_ones(()), y, y, value=1 / self.DEGREES)

    def log_prob(self, y: Tensor, log_diag: Tensor | None = None) -> Tensor:
        """Return each cell's log-density, plus `log_diag` if the cells are the values of a flow."""
        peak = torch.full_like(y, self.LOG_PEAK) if log_diag is None else log_diag + self.LOG_PEAK
        heavy = torch.add(peak, self._stretch(y).log(), alpha=-(self.DEGREES + 1) / 2)
        categorical = self.categorical
        return heavy if categorical is None else torch.where(categorical, super().log_prob(y, log_diag), heavy)

    def pullback(self, y: Tensor, by_log_prob: Tensor) -> Tensor:
        """Return the gradient of y, given that of its log-density."""
        heavy = (y * by_log_prob).div_(self._stretch(y)).mul_(-1 - 1 / self.DEGREES)
        categorical = self.categorical
        return heavy if categorical is None else torch.where(categorical, super().pullback(y, by_log_prob), heavy)

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Draw by Bailey's polar method, as torch's own sampler takes no generator. Its limit is Box and Muller's."""
        uniform, angle = torch.rand(2, rows, size, generator=generator, device=device)
        normal_square = -2 * (-uniform).log1p()
        square = self.DEGREES * (normal_square / self.DEGREES).expm1()
        if self.categorical is not None:
            square = torch.where(self.categorical, normal_square, square)
        return square.sqrt() * (2 * math.pi * angle).cos()
