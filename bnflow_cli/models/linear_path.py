"""A linear regression of each output on its own inputs, which goes before a network and is not decayed with it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bnflow_cli.kernels import fused
from bnflow_cli.kernels.backends import Fusable
from bnflow_cli.kernels.layout import PathTables, as_indices

RIDGE = 1.0  # in rows; it settles what too few rows, or a full set of indicators, leave open
LEAST_RESIDUAL_SHARE = 1e-3  # of the output's sd


class LinearPath(Fusable):
    """The map from x to its residuals, x gain - offset - W inputs. Only W is trained."""

    source: Tensor
    target: Tensor
    gain: Tensor
    offset: Tensor

    def __init__(self, parents: Sequence[Sequence[int]], backend: str) -> None:
        super().__init__()
        self.backend = backend
        self.parents = parents
        counts = list(map(len, parents))
        self._starts = as_indices(np.cumsum([0, *counts]))
        self._source = as_indices([i for inputs in parents for i in inputs])
        self.weights = nn.Parameter(torch.zeros(len(self._source)))
        self.register_buffer("source", torch.tensor(self._source.astype(np.int64)), persistent=False)
        self.register_buffer("target", torch.tensor(np.repeat(np.arange(len(parents)), counts)), persistent=False)
        self.register_buffer("gain", torch.ones(len(parents)))
        self.register_buffer("offset", torch.zeros(len(parents)))

    def tables(self) -> PathTables:
        """Describe the path to the CPU's kernels."""
        return PathTables(
            self._starts, self._source, self.weights.detach().numpy(), self.gain.numpy(), self.offset.numpy()
        )

    def forward(self, x: Tensor, inputs: Tensor) -> Tensor:
        """Return the residuals."""
        if self.runs_fused(x) and not torch.is_grad_enabled():
            return fused.path_residuals(self.tables(), x, inputs)
        along_edges = inputs.index_select(1, self.source) * self.weights
        return (x * self.gain - self.offset).index_add(1, self.target, along_edges, alpha=-1)

    def weight_gradient(self, inputs: Tensor, by_residuals: Tensor) -> Tensor:
        """Pull the residuals' gradient back to the weights."""
        if self.runs_fused(inputs):
            return fused.path_weight_gradient(self.tables(), inputs, by_residuals)
        return -(inputs.index_select(1, self.source) * by_residuals.index_select(1, self.target)).sum(0)

    @torch.no_grad()
    def fit(self, x: Tensor, inputs: Tensor) -> None:
        """Make the residuals those of least squares, with an sd of 1. A missing input counts as its mean."""
        outputs = x.cpu().double()
        inputs = inputs.cpu().double()
        inputs = torch.where(inputs.isnan(), inputs.nanmean(0).nan_to_num(0.0), inputs)
        for node, parents in enumerate(map(list, self.parents)):
            known = ~outputs[:, node].isnan()
            y = outputs[known, node]
            if len(y) <= 2 * len(parents) + 2 or not y.std() > 0:
                continue
            design = inputs[:, parents][known]
            centred = design - design.mean(0)
            ridge = RIDGE * torch.diag(centred.square().mean(0) + 1e-9)
            slopes = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ y)
            residuals = y - design @ slopes
            sd = residuals.std(correction=1 + len(parents)).clamp(min=LEAST_RESIDUAL_SHARE * y.std())
            self.weights[self._starts[node] : self._starts[node + 1]] = slopes / sd
            self.gain[node] = 1 / sd
            self.offset[node] = residuals.mean() / sd
