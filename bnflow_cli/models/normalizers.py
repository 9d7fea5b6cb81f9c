"""Increasing maps of one node's value x, shaped by the `conditions` numbers c that a conditioner gives it.

x is [..., nodes] and c is [..., nodes, conditions]. `forward` gives the value and the log-slope.
"""

import math
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from zuko.transforms import MonotonicRQSTransform

from bnflow_cli.kernels import steps
from bnflow_cli.kernels.layout import Indices
from bnflow_cli.kernels.roots import solve_increasing
from bnflow_cli.models.randomness import CPU


class Normalizer(nn.Module):
    """An increasing map that a number of conditions shape."""

    conditions: int
    has_kernel = True  # whether the CPU has one that is faster than torch
    fewest_kernel_rows = 0

    def tables(self) -> steps.NormalizerTables:
        """Describe the map to the CPU's kernel."""
        raise NotImplementedError

    def inverse(self, y: Tensor, c: Tensor) -> Tensor:
        """Return the x that gives y, by a root search."""

        def value_and_slope(x: Tensor) -> tuple[Tensor, Tensor]:
            value, log_slope = self(x, c)
            return value, log_slope.exp()

        return solve_increasing(value_and_slope, y)


class Affine(Normalizer):
    """The map x exp(s) + m."""

    conditions = 2

    def tables(self) -> steps.NormalizerTables:
        """Describe the map to the CPU's kernel."""
        return steps.AffineTables()

    def forward(self, x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Return the value and the log-slope."""
        shift, log_scale = c.unbind(-1)
        return torch.addcmul(shift, x, log_scale.exp()), log_scale

    def inverse(self, y: Tensor, c: Tensor) -> Tensor:
        """Return the x that gives y."""
        return (y - c[..., 0]) / c[..., 1].exp()


class Spline(Normalizer):
    """An affine map, then zuko's rational-quadratic spline on [-BOUND, BOUND], continued as a logarithm.

    The spline alone is the identity outside its interval, where a value 80 sd out would cost 3,200 nats.
    """

    BOUND = 4.0
    # The knots move more slowly than the affine map, or they fit noise before it has found the mean.
    KNOT_GAIN = 0.1

    def __init__(self, bins: int = 8) -> None:
        super().__init__()
        self.knots = [bins, bins, bins - 1]
        self.affine = Affine()
        self.conditions = 2 + sum(self.knots)

    def tables(self) -> steps.NormalizerTables:
        """Describe the map to the CPU's kernel."""
        return steps.SplineTables(self.conditions, 2 * self.knots[0], self.knots[0], self.BOUND, self.KNOT_GAIN)

    def _parts(self, c: Tensor) -> tuple[Tensor, MonotonicRQSTransform]:
        affine, knots = c.tensor_split([2], dim=-1)
        return affine, MonotonicRQSTransform(*(self.KNOT_GAIN * knots).split(self.knots, dim=-1), bound=self.BOUND)

    def forward(self, x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Return the value and the log-slope."""
        affine, spline = self._parts(c)
        u, log_scale = self.affine(x, affine)
        inside = u.clamp(-self.BOUND, self.BOUND)
        y, log_slope = spline.call_and_ladj(inside)
        beyond = (u - inside).abs().log1p()
        return y + beyond * u.sign(), log_scale + log_slope - beyond

    def inverse(self, y: Tensor, c: Tensor) -> Tensor:
        """Return the x that gives y."""
        affine, spline = self._parts(c)
        inside = y.clamp(-self.BOUND, self.BOUND)
        u = spline.inv(inside)
        return self.affine.inverse(u + (y - inside).abs().expm1() * y.sign(), affine)


@cache
def clenshaw_curtis(intervals: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the points, from 1 down to 0, and the weights for an integral over [0, 1]. `intervals` is even."""
    angles = np.pi * np.arange(intervals + 1) / intervals
    k = np.arange(1, intervals // 2 + 1)
    terms = np.where(2 * k == intervals, 1, 2) / (4 * k**2 - 1)
    weights = (1 - np.cos(2 * np.outer(angles, k)) @ terms) / intervals
    weights[[0, -1]] /= 2
    return torch.tensor((1 + np.cos(angles)) / 2).to(device, dtype), torch.tensor(weights).to(device, dtype)


@cache
def _rules(fewest: int, most: int) -> tuple[NDArray[np.float32], Indices]:
    """Return the rules that double from `fewest` intervals until they reach `most`, as the kernel reads them."""
    rules: list[Tensor] = []
    while not rules or len(rules[-1]) <= most:
        intervals = fewest * 2 ** len(rules)
        rules.append(F.pad(torch.stack(clenshaw_curtis(intervals, torch.float32, CPU), dim=1), (0, 1)))
        if intervals < most:
            rules[-1][::2, 2] = clenshaw_curtis(intervals // 2, torch.float32, CPU)[1]
    return torch.cat(rules).numpy(), np.cumsum([0, *map(len, rules)]).astype(np.uint32)


class Monotonic(Normalizer):
    """The map c[0] + the integral from 0 to x of f(t, c), where f is one small network that ends in ELU + 1.05.

    Training uses a fixed rule, which a model could learn to exploit. Otherwise each integral's points are
    doubled until it settles.
    """

    TOLERANCE = 1e-4
    MOST_INTERVALS = 2_000
    # The integrand's activations are worked on in pieces of this many numbers, which stay in the cache.
    PIECE = 200_000
    WIDEST_FUSED = 48  # torch's matrix products win from here
    fewest_kernel_rows = 32  # the kernel always works on a whole tile of rows

    def __init__(self, embedding: int = 8, width: int = 16, layers: int = 2, intervals: int = 20) -> None:
        super().__init__()
        self.conditions = 1 + embedding
        self.intervals = 2 * math.ceil(intervals / 2)
        self.from_condition = nn.Linear(embedding, width)
        self.from_point = nn.Parameter(torch.randn(width))
        self.middle = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))
        self.last = nn.Linear(width, 1)
        self.width = width
        self.layers = layers
        self.has_kernel = width <= self.WIDEST_FUSED

    def tables(self) -> steps.NormalizerTables:
        """Describe the map to the CPU's kernel."""
        intervals = (self.intervals, self.intervals) if self.training else (2 * self.intervals, self.MOST_INTERVALS)
        scratch = self.width * (2 + 2 * self.layers)
        return steps.IntegralTables(
            self.conditions, scratch, self.width, self.layers, *_rules(*intervals), self.TOLERANCE
        )

    def _integrand(self, x: Tensor, c: Tensor, points: Tensor) -> Tensor:
        """Return f at x * points, as [points, values]. The first layer's share from c is the same at each."""
        size = max(1, self.PIECE * (500 if x.is_cuda else 1) // (len(points) * len(self.from_point)))
        pieces = []
        for x_piece, c_piece in zip(x.split(size), c.split(size), strict=True):
            ends = torch.stack([self.from_condition(c_piece), x_piece[:, None] * self.from_point])
            line = torch.stack([torch.ones_like(points), points], dim=1)
            hidden = F.silu((line @ ends.flatten(1)).view(-1, len(self.from_point)))
            for layer in self.middle:
                hidden = F.silu(layer(hidden))
            pieces.append((hidden @ self.last.weight[0]).view(len(points), -1))
        return F.elu(torch.cat(pieces, dim=1) + self.last.bias) + 1.05

    def _integral(self, x: Tensor, c: Tensor, intervals: int) -> tuple[Tensor, Tensor]:
        points, weights = clenshaw_curtis(intervals, x.dtype, x.device)
        f = self._integrand(x, c, points)
        integral = x * (weights @ f)
        if not self.training and intervals < self.MOST_INTERVALS:
            coarse = x * (clenshaw_curtis(intervals // 2, x.dtype, x.device)[1] @ f[::2])
            unsettled = (integral - coarse).abs() > self.TOLERANCE * (1 + integral.abs())
            if unsettled.any():
                finer, _ = self._integral(x[unsettled], c[unsettled], 2 * intervals)
                integral = integral.index_put((unsettled,), finer)
        return integral, f[0]

    def forward(self, x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Return the value and the log-slope."""
        intervals = self.intervals if self.training else 2 * self.intervals
        integral, slope = self._integral(x.flatten(), c[..., 1:].flatten(0, -2), intervals)
        return c[..., 0] + integral.view_as(x), slope.log().view_as(x)
