"""The log-density of a row's known cells under a model that does not factorise, by importance sampling.

The first proposal for the empty cells is the conditional of a normal that fits the model's samples. Each later one
follows the weighted draws. All have Student's tails.
"""

import math

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.kernels.cells import log_peak
from bnflow_cli.models.evidence import effective_size
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.training.objectives.base import Objective

FITTED_SAMPLES = 2_000
DRAWS = 256
ROUNDS = 3
DEGREES = 2.0  # this Student's t has its quantiles in closed form
CELLS_AT_ONCE = 2_000_000
ROWS_OF_PRIOR = 2  # the weight of the last proposal in the next, so that a single draw cannot collapse it


class Marginal:
    """Estimates under one model. All rows share their random numbers, so that none depends on its place."""

    @torch.no_grad()
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.generator: Generator = new_generator(0, objective.device)
        samples = objective.eval().sample(FITTED_SAMPLES, self.generator).cpu().double()
        samples = samples[samples.isfinite().all(1)]
        samples = samples.clamp(*samples.quantile(samples.new_tensor([0.001, 0.999]), dim=0))
        size = samples.shape[1]
        self.mean = samples.mean(0)
        covariance = samples.T.cov().view(size, size)
        self.precision = (covariance + 1e-4 * covariance.diag().diag()).inverse()
        ranks = torch.rand(2, DRAWS, size, generator=new_generator(0)).argsort(1)
        self.shares, quantiles = (ranks.double() + 0.5) / DRAWS
        self.noise = (2 * quantiles - 1) / (2 * quantiles * (1 - quantiles)).sqrt()

    def log_prob(self, rows: Batch) -> Tensor:
        """Return an estimate for each row. Its known cells must be finite."""
        estimates = torch.empty(len(rows), dtype=torch.float64)
        patterns, pattern_of = rows.values.isnan().unique(dim=0, return_inverse=True)
        for number, empty in enumerate(patterns):
            for some in (pattern_of == number).nonzero()[:, 0].split(max(1, CELLS_AT_ONCE // self.noise.numel())):
                estimates[some] = self._with_one_pattern(rows[some], empty)
        return estimates

    def _with_one_pattern(self, rows: Batch, empty: Tensor) -> Tensor:
        low, high = (end.double()[:, None] for end in rows.bounds())
        points = low + (high - low) * self.shares
        covariance = self.precision[empty][:, empty].inverse()
        known = rows.values.double()[:, ~empty] - self.mean[~empty]
        mean = (self.mean[empty] - known @ self.precision[~empty][:, empty] @ covariance)[:, None]
        noise = self.noise[:, empty]
        log_noise = (log_peak(DEGREES) - (DEGREES + 1) / 2 * (noise.square() / DEGREES).log1p()).sum(1)
        for _ in range(ROUNDS):
            root = torch.linalg.cholesky(covariance)
            drawn = mean + noise @ root.mT
            points[..., empty] = drawn
            joint = self.objective.evaluate(self.objective.log_prob, Batch(points.flatten(0, 1)), self.generator)
            log_volume = root.diagonal(dim1=-2, dim2=-1).log().sum(-1, keepdim=True)
            log_weights = joint.view(-1, DRAWS).nan_to_num(-1e300) - log_noise + log_volume
            weights = log_weights.softmax(1)[..., None]
            mean = (weights * drawn).sum(1, keepdim=True)
            size = effective_size(log_weights)[:, None, None]
            scatter = (weights * (drawn - mean)).mT @ (drawn - mean)
            covariance = (size * scatter + ROWS_OF_PRIOR * covariance) / (size + ROWS_OF_PRIOR)
        return log_weights.logsumexp(1) - math.log(DRAWS)
