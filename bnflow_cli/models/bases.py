"""The distributions that flows map to."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# torch is quicker with a constant that is a tensor already. One with no axes serves on any device.
_LOG_ROOT_TWO_PI = torch.tensor(LOG_ROOT_TWO_PI)


class Normal(nn.Module):
    """The standard normal distribution, for each node."""

    def log_prob(self, y: Tensor, log_diag: Tensor | None = None) -> Tensor:
        """Return each cell's log-density, plus `log_diag` if the cells are the values of a flow."""
        return self.log_prob_vjp(y, log_diag)[0]

    def log_prob_vjp(self, y: Tensor, log_diag: Tensor | None) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the same, and a pullback to the gradient of y."""
        peak = torch.full_like(y, -LOG_ROOT_TWO_PI) if log_diag is None else log_diag - _LOG_ROOT_TWO_PI
        return torch.addcmul(peak, y, y, value=-0.5), lambda by_log_prob: (y * by_log_prob).neg_()

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Draw rows of noise."""
        return torch.randn(rows, size, generator=generator, device=device)


class StudentT(Normal):
    """Under a normal base one far-out row can cost thousands of nats. A categorical node's noise stays normal."""

    DEGREES = 30.0
    LOG_PEAK = math.lgamma((DEGREES + 1) / 2) - math.lgamma(DEGREES / 2) - math.log(DEGREES * math.pi) / 2
    _LOG_PEAK = torch.tensor(LOG_PEAK)
    _SLOPE = torch.tensor(-1 - 1 / DEGREES)
    _ONE = torch.tensor(1.0)
    categorical: Tensor | None

    def __init__(self, levels: Sequence[int] = ()) -> None:
        super().__init__()
        self.register_buffer("categorical", torch.tensor(levels) > 0 if any(levels) else None, persistent=False)

    def log_prob_vjp(self, y: Tensor, log_diag: Tensor | None) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return each cell's log-density plus any `log_diag`, and a pullback to the gradient of y."""
        peak = torch.full_like(y, self.LOG_PEAK) if log_diag is None else log_diag + self._LOG_PEAK
        stretch = torch.add(self._ONE, y * y, alpha=1 / self.DEGREES)  # on CUDA, addcmul refuses a CPU constant
        heavy = torch.add(peak, stretch.log(), alpha=-(self.DEGREES + 1) / 2)

        def pullback(by_log_prob: Tensor) -> Tensor:
            return (y * by_log_prob).div_(stretch).mul_(self._SLOPE)

        categorical = self.categorical
        if categorical is None:
            return heavy, pullback
        normal, through_normal = super().log_prob_vjp(y, log_diag)
        return (
            torch.where(categorical, normal, heavy),
            lambda by_log_prob: torch.where(categorical, through_normal(by_log_prob), pullback(by_log_prob)),
        )

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Draw by Bailey's polar method, as torch's own sampler takes no generator. Its limit is Box and Muller's."""
        uniform, angle = torch.rand(2, rows, size, generator=generator, device=device)
        normal_square = -2 * (-uniform).log1p()
        square = self.DEGREES * (normal_square / self.DEGREES).expm1()
        if self.categorical is not None:
            square = torch.where(self.categorical, normal_square, square)
        return square.sqrt() * (2 * math.pi * angle).cos()
