"""How much each latent is used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec
from bnflow_cli.training.inference import Inference
from bnflow_cli.training.variational import Variational

INACTIVE = 0.01  # the paper's threshold
DRAWS = 100
MOST_ROWS = 2_000


def posterior_moments(model: Variational, rows: Tensor, draws: int = DRAWS) -> tuple[Tensor, Tensor]:
    """Each row's posterior means and variances: in the spec's units for inference, else in the model's own."""

    def moments(chunk: Tensor) -> Tensor:
        pieces = chunk.split(max(1, model.chunk_rows // draws))
        samples = (model.posterior(piece.repeat(draws, 1))[0].view(draws, len(piece), -1) for piece in pieces)
        in_units = (model.latent_units(z) if isinstance(model, Inference) else z for z in samples)
        return torch.cat([torch.stack([z.mean(0), z.var(0)], dim=1) for z in in_units])

    mean, variance = model.evaluate(moments, rows).unbind(1)
    return mean, variance


def activity(model: Variational, rows: Tensor, latents: Sequence[str]) -> pd.DataFrame:
    """The variance over rows of each posterior mean, less that mean's Monte Carlo variance, which hides collapse."""
    mean, variance = posterior_moments(model, rows[:MOST_ROWS])
    within = variance.mean(0)
    between = (mean.var(0, correction=int(len(mean) > 1)) - within / DRAWS).clamp(min=0)
    figures = {"activity": between, "explained": between / (between + within), "inactive": between <= INACTIVE}
    return pd.DataFrame({"node": latents} | {name: values.numpy() for name, values in figures.items()})


def true_activity(spec: Spec) -> dict[str, Any]:
    """The exact posterior's figures, for a linear Gaussian spec."""
    if (system := linear_system(spec)) is None:
        return {}
    latent = np.isin(spec.dag.nodes, spec.dag.latents)
    covariance, across = system.covariance, system.covariance[np.ix_(latent, ~latent)]
    between = (across * np.linalg.solve(covariance[np.ix_(~latent, ~latent)], across.T).T).sum(1)
    return {"true_activity": between, "true_explained": between / covariance.diagonal()[latent]}
