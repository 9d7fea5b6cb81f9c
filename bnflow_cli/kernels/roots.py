"""Inverting a triangular map in plain torch. The map gives its value and its Jacobian's diagonal."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bnflow_cli.kernels.tolerances import MAX_STEPS, RESIDUAL_TOLERANCE, STEP_TOLERANCE

Map = Callable[[Tensor], tuple[Tensor, Tensor]]


class Iteration(NamedTuple):
    """A fixed number of steps x -= alpha (f(x) - y) / d, where d is the diagonal (Newton) or 1 (Banach)."""

    steps: int
    alpha: float = 1.0
    newton: bool = True


def invert(f: Map, y: Tensor, generations: Sequence[Sequence[int]], iteration: Iteration | None) -> Tensor:
    """Solve f(x) = y by the iteration or, without one, exactly: a generation of nodes at a time."""
    if iteration is not None:
        return iterate(f, y, y, iteration)
    x = y.clone()
    for generation in generations:
        _solve_columns(f, x, y, torch.tensor(generation, device=y.device))
    return x


def iterate(f: Map, y: Tensor, x: Tensor, iteration: Iteration) -> Tensor:
    """Take the iteration's steps towards f(x) = y, from the given x."""
    for _ in range(iteration.steps):
        value, diagonal = f(x)
        if iteration.newton:
            x = torch.addcdiv(x, value - y, diagonal, value=-iteration.alpha)
        else:
            x = torch.add(x, value - y, alpha=-iteration.alpha)
    return x


def _solve_columns(f: Map, x: Tensor, y: Tensor, columns: Tensor) -> None:
    """Solve for one generation's columns of x, in place. Their parents must be solved already."""

    def restricted(values: Tensor) -> tuple[Tensor, Tensor]:
        value, diagonal = f(x.index_copy_(1, columns, values))
        return value[:, columns], diagonal[:, columns]

    x.index_copy_(1, columns, solve_increasing(restricted, y[:, columns]))


def solve_increasing(f: Map, target: Tensor) -> Tensor:
    """Solve f(x) = target for an elementwise, increasing f, with NaN where no root was found.

    This is safeguarded Newton: it bisects once the root is bracketed and a step leaves the bracket or stalls.
    """
    precision = torch.finfo(target.dtype).eps / torch.finfo(torch.float32).eps
    x = target
    done = torch.zeros_like(x, dtype=torch.bool)
    high = torch.full_like(x, torch.inf)
    low = -high
    last_error = high
    for _ in range(MAX_STEPS):
        value, slope = f(x)
        residual = value - target
        low = torch.where(residual > 0, low, x)
        high = torch.where(residual > 0, x, high)
        error = residual.abs()
        newton = x - residual / slope
        scale = 1 + x.abs()
        converged = error <= RESIDUAL_TOLERANCE * precision * (scale + target.abs())
        safe = (low <= newton) & (newton <= high) & (error <= last_error / 2)
        proposal = torch.where(converged | safe | (high - low).isinf(), newton, (low + high) / 2)
        x = torch.where(done, x, proposal)
        done = done | converged | (high - low <= STEP_TOLERANCE * precision * scale)
        last_error = error
        if done.all():
            break
    return torch.where(done, x, torch.nan)
