"""The distributions that flows map to."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.cells import LOG_ROOT_TWO_PI as LOG_ROOT_TWO_PI
from bnflow_cli.kernels.cells import from_normal, log_peak

# torch is quicker with a constant that is a tensor already. One with no axes serves on any device.
_LOG_ROOT_TWO_PI = torch.tensor(LOG_ROOT_TWO_PI)


class Normal(nn.Module):
    """The standard normal distribution, for each node."""

    DEGREES = math.inf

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

    def stratified(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Return rows of noise in which each node has evenly spaced quantiles, in a random order."""
        quantiles = from_normal(torch.special.ndtri((torch.arange(rows, device=device) + 0.5) / rows), self.DEGREES)
        return quantiles.float()[torch.rand(rows, size, generator=generator, device=device).argsort(0)]


class StudentT(Normal):
    """Under a normal base one far-out row can cost thousands of nats."""

    DEGREES = 30.0
    LOG_PEAK = log_peak(DEGREES)
    _LOG_PEAK = torch.tensor(LOG_PEAK)
    _SLOPE = torch.tensor(-1 - 1 / DEGREES)
    _ONE = torch.tensor(1.0)

    def log_prob_vjp(self, y: Tensor, log_diag: Tensor | None) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return each cell's log-density plus any `log_diag`, and a pullback to the gradient of y."""
        peak = torch.full_like(y, self.LOG_PEAK) if log_diag is None else log_diag + self._LOG_PEAK
        stretch = torch.add(self._ONE, y * y, alpha=1 / self.DEGREES)  # on CUDA, addcmul refuses a CPU constant
        log_prob = torch.add(peak, stretch.log(), alpha=-(self.DEGREES + 1) / 2)
        return log_prob, lambda by_log_prob: (y * by_log_prob).div_(stretch).mul_(self._SLOPE)

    def sample(self, rows: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Draw by Bailey's polar method, as torch's own sampler takes no generator. Its limit is Box and Muller's."""
        uniform, angle = torch.rand(2, rows, size, generator=generator, device=device)
        square = self.DEGREES * (-2 * (-uniform).log1p() / self.DEGREES).expm1()
        return square.sqrt() * (2 * math.pi * angle).cos()
