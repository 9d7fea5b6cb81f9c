"""What a model infers of its latents: each row's posterior, how much each latent is used, and what it has learned."""

import numpy as np
import pandas as pd
import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.data.reading.matching import MissingColumns
from bnflow_cli.data.reading.sources import Source, Table
from bnflow_cli.data.simulate import simulate
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.options import spell
from bnflow_cli.studies.information import mutual_information
from bnflow_cli.training.objectives.variational import Variational

INACTIVE = 0.01  # the paper's threshold
POSTERIOR_DRAWS = 100
MOST_ACTIVITY_ROWS = 2_000
MOST_INFORMATION_ROWS = 10_000
FEWEST_INFORMATION_ROWS = 200


def _posterior_moments(model: Variational, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's posterior means and variances."""

    def moments(batch: Batch, generator: Generator | None) -> Tensor:
        parts = []
        for piece in batch.values.split(max(1, model.chunk_rows // POSTERIOR_DRAWS)):
            z = model.latent_units(
                model.posterior(piece.repeat(POSTERIOR_DRAWS, 1), generator).view(POSTERIOR_DRAWS, len(piece), -1)
            )
            parts.append(torch.stack([z.mean(0), z.var(0)], dim=1))
        return torch.cat(parts)

    mean, variance = model.evaluate(moments, Batch(rows), new_generator(0, model.device)).unbind(1)
    return mean, variance


def posteriors(model: Variational, columns: Columns, dag: Dag, table: pd.DataFrame) -> pd.DataFrame:
    """Return each latent's posterior mean and sd for each complete row."""
    values = columns.encode(table, closed=True).values
    complete = ~np.isnan(values).any(1)
    figures = np.full((len(table), len(dag.latents), 2), np.nan)
    if complete.any():
        mean, variance = _posterior_moments(model, torch.from_numpy(values[complete]))
        figures[complete] = torch.stack([mean, variance.sqrt()], dim=2).numpy()
    labels = [f"{name}_{figure}" for name in dag.latents for figure in ("mean", "sd")]
    return pd.DataFrame(figures.reshape(len(table), -1), table.index, labels)


def activity(model: Variational, spec: Spec, rows: Tensor) -> pd.DataFrame:
    """Return the variance over rows of each posterior mean, less its Monte Carlo variance, which hides collapse."""
    mean, variance = _posterior_moments(model, rows[:MOST_ACTIVITY_ROWS])
    within = variance.mean(0)
    between = (mean.var(0, correction=int(len(mean) > 1)) - within / POSTERIOR_DRAWS).clamp(min=0)
    figures = {"activity": between, "explained": between / (between + within), "inactive": between <= INACTIVE}
    table = pd.DataFrame({"node": spec.dag.latents} | {name: values.numpy() for name, values in figures.items()})
    return table.assign(**_true_activity(spec))


def _true_activity(spec: Spec) -> dict[str, Floats]:
    """Return the exact posterior's figures, for a linear Gaussian spec."""
    system = linear_system(spec)
    if system is None:
        return {}
    latent = np.isin(spec.dag.nodes, spec.dag.latents)
    across = system.covariance[np.ix_(latent, ~latent)]
    among_observed = system.covariance[np.ix_(~latent, ~latent)]
    between = (across * np.linalg.solve(among_observed, across.T).T).sum(1)
    return {"true_activity": between, "true_explained": between / system.covariance.diagonal()[latent]}


def _true_rows(spec: Spec, data: Source | None) -> pd.DataFrame:
    need = f"{spell('mi')} compares with the latents' true values"
    if data is None:
        if not spec.complete:
            raise InputError(f"{need}: give {spell('data')} with a column for each, as the graph cannot simulate them.")
        return simulate(spec, MOST_INFORMATION_ROWS, 0)
    try:
        table = read_table(Table.for_spec(data, spec), spec.dag.nodes).dropna()
    except MissingColumns as error:
        raise InputError(f"{need}, and the table has no column for {error.names[0]!r}.") from None
    if len(table) < FEWEST_INFORMATION_ROWS:
        raise InputError(
            f"{spell('mi')} needs at least {FEWEST_INFORMATION_ROWS} whole rows, and the table has {len(table)}."
        )
    return table.sample(min(len(table), MOST_INFORMATION_ROWS), random_state=0)


@torch.no_grad()
def information(model: Variational, columns: Columns, spec: Spec, data: Source | None) -> pd.DataFrame:
    """Return the mutual information between the true, inferred and sampled latents, and the observed nodes."""
    dag = spec.dag
    table = _true_rows(spec, data)
    true_z = torch.tensor(table[list(dag.latents)].to_numpy())
    x = torch.from_numpy(columns.encode(table, closed=True).values)
    generator = new_generator(0, model.device)
    inferred_z = model.evaluate(lambda batch, _: model.posterior(batch.values, generator), Batch(x))
    sampled_z, sampled_x = model.sample_jointly(len(x), new_generator(0, model.device))
    pairs = {
        "true latent, inferred latent": (true_z, inferred_z, dag.latents),
        "true latent, observed": (true_z, x, dag.observed),
        "sampled latent, sampled observed": (sampled_z.cpu(), sampled_x.cpu(), dag.observed),
    }
    tables = []
    for pair, (first, second, others) in pairs.items():
        index = pd.MultiIndex.from_product([[pair], dag.latents, others], names=["pair", "node", "other"])
        tables.append(pd.DataFrame({"mi": mutual_information(first, second).ravel().double().numpy()}, index))
    return pd.concat(tables).reset_index()
