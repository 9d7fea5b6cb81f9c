from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.api.arguments import Runs, as_list, as_runs, as_table
from bnflow_cli.data.frames import beside
from bnflow_cli.data.simulate import simulate
from bnflow_cli.data.tables import MissingColumns, Source, read_table
from bnflow_cli.errors import InputError
from bnflow_cli.network import Trained
from bnflow_cli.store import runs as store
from bnflow_cli.store.tables import csv_bytes
from bnflow_cli.studies.collapse import posterior_moments, true_activity
from bnflow_cli.studies.information import mutual_information
from bnflow_cli.training.loop import seeded

MI_ROWS, FEWEST_MI_ROWS = 10_000, 200


def _posteriors(model: Trained, data: Source, keep: Sequence[str]) -> pd.DataFrame:
    table, names = read_table(as_table(data, model.spec), model.columns.names, keep), model.spec.dag.latents
    values = model.columns.encode(table)[0]
    whole, figures = ~np.isnan(values).any(1), np.full((len(table), len(names), 2), np.nan)
    if whole.any():
        mean, variance = posterior_moments(model.variational, torch.from_numpy(values[whole]))
        figures[whole] = torch.stack([mean, variance.sqrt()], dim=2).numpy()
    labels = [f"{name}_{figure}" for name in names for figure in ("mean", "sd")]
    return beside(table[list(keep)], pd.DataFrame(figures.reshape(len(table), -1), table.index, labels))


def _true_rows(model: Trained, data: Source | None) -> pd.DataFrame:
    need = "--mi compares with the latents' true values"
    if data is None:
        if not model.spec.complete:
            raise InputError(f"{need}: give --data with a column for each, as the graph cannot simulate them.")
        return simulate(model.spec, MI_ROWS, 0)
    try:
        table = read_table(as_table(data, model.spec), model.spec.dag.nodes).dropna()
    except MissingColumns as error:
        raise InputError(f"{need}, and the table has no column for {error.names[0]!r}.") from None
    if len(table) < FEWEST_MI_ROWS:
        raise InputError(f"--mi needs at least {FEWEST_MI_ROWS} whole rows, and the table has {len(table)}.")
    return table.sample(min(len(table), MI_ROWS), random_state=0)


@torch.no_grad()
def _pairs(model: Trained, data: Source | None) -> dict[str, tuple[Tensor, Tensor, Sequence[str]]]:
    table, dag, objective = _true_rows(model, data), model.spec.dag, model.variational
    true, x = torch.tensor(table[list(dag.latents)].to_numpy()), torch.from_numpy(model.columns.encode(table)[0])
    inferred = objective.evaluate(lambda rows: objective.posterior(rows)[0], x)
    sampled = objective.sample_jointly(len(x), torch.Generator(model.device).manual_seed(0))
    return {
        "true latent, inferred latent": (true, inferred, dag.latents),
        "true latent, observed": (true, x, dag.observed),
        "sampled latent, sampled observed": (sampled[0].cpu(), sampled[1].cpu(), dag.observed),
    }


def _information(model: Trained, data: Source | None) -> pd.DataFrame:
    tables = []
    for pair, (first, second, others) in _pairs(model, data).items():
        index = pd.MultiIndex.from_product([[pair], model.spec.dag.latents, others], names=["pair", "node", "other"])
        tables.append(pd.DataFrame({"mi": mutual_information(first, second).ravel().double().numpy()}, index))
    return pd.concat(tables).reset_index()


def latents(
    runs: Runs | None = "latest",
    *,
    data: Source | None = None,
    mi: bool = False,
    keep: str | Iterable[str] = (),
    device: str = "cpu",
    results: store.PathLike | None = None,
) -> pd.DataFrame:
    """Each latent's activity; with `data`, each row's posterior means and sds; with `mi`, mutual information."""
    keep, tables = as_list(keep), []
    if keep and (mi or data is None):
        raise InputError("--keep carries the columns of --data through, and does not go with --mi.")
    for run in as_runs(runs, results):
        model = Trained.load(run, device)
        model.variational.eval()
        with seeded(0, model.device):
            if mi:
                table = _information(model, data)
                store.save(run.folder, {"information.csv": csv_bytes(table)})
            else:
                table = (
                    model.activity.assign(**true_activity(model.spec))
                    if data is None
                    else _posteriors(model, data, keep)
                )
        tables.append(beside({"run": str(run.folder)}, table))
    return pd.concat(tables, ignore_index=True)
