"""A normal linear regression of a node that is recorded in cells. All of it is in float64, on the CPU."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cells import cell_terms

MOST_STEPS = 50
# A normal prior this weak keeps the coefficients finite where a parent predicts a level perfectly.
PRIOR_PRECISION = 0.01
GRID_POINTS = 8_001
REACH_SDS = 8


def most_likely(design: Tensor, low: Tensor, high: Tensor, start: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    """Return the coefficients and the sd under which the cells are likeliest. It is a probit or a Tobit, as they say.

    Newton's method works on the coefficients over the sd and on one over the sd, in which the loss is convex
    (Olsen 1978).
    """
    ends = torch.cat([low, high]).nan_to_num(0.0, 0.0, 0.0)
    both = torch.cat([-design.repeat(2, 1), ends[:, None]], 1)
    lower, upper = both.chunk(2)
    is_point = low == high
    first = torch.cat([start, start.new_ones(1)]) / sd

    def log_posterior(weights: Tensor) -> tuple[Tensor, Tensor]:
        terms, slopes, _ = cell_terms(both @ weights, weights[-1].log().expand(len(both)), low, high, torch.inf)
        return terms.sum() - PRIOR_PRECISION * (weights - first).square().sum() / 2, slopes

    weights = first
    value, slopes = log_posterior(weights)
    for _ in range(MOST_STEPS):
        curves = slopes * ((both @ weights).view(2, -1) + slopes)
        curves[0, is_point] = 1
        across = (lower * slopes.prod(0)[:, None]).T @ upper
        hessian = (both * curves.view(-1, 1)).T @ both + across + across.T + PRIOR_PRECISION * torch.eye(len(weights))
        gradient = slopes.view(-1) @ both - PRIOR_PRECISION * (weights - first)
        gradient[-1] += is_point.sum() / weights[-1]
        hessian[-1, -1] += is_point.sum() / weights[-1] ** 2
        step = torch.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-6:
            break
        for halvings in range(30):
            trial = weights + step / 2**halvings
            trial_value, trial_slopes = log_posterior(trial)
            if trial[-1] > 0 and trial_value > value:
                weights = trial
                value = trial_value
                slopes = trial_slopes
                break
    return weights[:-1] / weights[-1], 1 / weights[-1]


def matching_means(
    design: Tensor, values: Tensor, start: Tensor, sd: Tensor, record: Callable[[Tensor], Tensor]
) -> Tensor:
    """Return the coefficients at which the recorded values' residuals are uncorrelated with the design.

    That is the rule of least squares, so that a group's mean is right even if the noise is far from normal.
    `record` maps points of the node's line to the values that they stand for.
    """
    centres = design @ start
    grid = torch.linspace(centres.min() - 2 * REACH_SDS * sd, centres.max() + 2 * REACH_SDS * sd, GRID_POINTS).double()
    spacing = (grid[-1] - grid[0]) / (GRID_POINTS - 1)
    reach = int(REACH_SDS * sd / spacing)
    if reach < 2 * REACH_SDS:  # there is next to no noise for a bound to cut
        return start
    kernel = (-(torch.arange(-reach, reach + 1) * spacing / sd).square() / 2).softmax(0)
    means = np.convolve(record(grid).numpy(), kernel.numpy(), "valid")
    inner = grid[reach:-reach].numpy()
    slopes = np.gradient(means, inner).clip(min=0)
    coefficients = start
    for _ in range(MOST_STEPS):
        centres = design @ coefficients
        mean, slope = (torch.from_numpy(np.interp(centres.numpy(), inner, curve)) for curve in (means, slopes))
        hessian = (design * slope[:, None]).T @ design + PRIOR_PRECISION * torch.eye(len(start))
        step = torch.linalg.solve(hessian, (values - mean) @ design - PRIOR_PRECISION * (coefficients - start))
        largest = (design @ step).abs().max() / sd
        coefficients = coefficients + step / largest.clamp(min=1)
        if largest < 1e-4:
            break
    return coefficients
