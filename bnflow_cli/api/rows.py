"""Using a trained model on rows: making new ones, and scoring given ones."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from bnflow_cli.api.arguments import Runs, as_list, as_runs
from bnflow_cli.data.tables import Source, place, read_table
from bnflow_cli.errors import InputError
from bnflow_cli.progress import progress
from bnflow_cli.ranges import parse_seeds
from bnflow_cli.runs.store import PathLike
from bnflow_cli.runs.trained import Trained
from bnflow_cli.training.loop import seeded

CHUNK_CELLS = 2_000_000
# The probability of a row with discrete columns is the density's mean over this many points of its cell.
CELL_POINTS = 16


def load(
    run: Runs = "latest", *, device: str = "cpu", backend: str | None = None, results: PathLike | None = None
) -> Trained:
    """A run's torch module (`.objective`), with its graph (`.spec`) and its scaling (`.columns`)."""
    found = as_runs(run, results)
    if len(found) > 1:
        raise InputError(f"load takes one run, and was given {len(found)}.")
    return Trained.load(found[0], device, backend)


def _labelled(table: pd.DataFrame, run: PathLike) -> pd.DataFrame:
    if "run" in table:
        raise InputError("a column named 'run' clashes with the one that names the run. Rename it.")
    table.insert(0, "run", str(run))
    return table


def sample_chunks(
    runs: Runs | None,
    n: int,
    *,
    seed: int = 0,
    device: str = "cpu",
    backend: str | None = None,
    results: PathLike | None = None,
) -> Iterator[pd.DataFrame]:
    """`sample`, a bounded number of rows at a time."""
    if n < 1:
        raise InputError(f"--n: expected 1 or more, not {n}.")
    parse_seeds(seed)
    models = {run.folder: Trained.load(run, device, backend) for run in as_runs(runs, results)}
    if len({(model.columns.names, model.settings.task) for model in models.values()}) > 1:
        raise InputError("the runs have different nodes, so their samples do not fit in one table.")
    with progress("sampling", n * len(models)) as advance:
        for folder, model in models.items():
            generator, size = (
                torch.Generator(model.device).manual_seed(seed),
                max(1, CHUNK_CELLS // len(model.columns.names)),
            )
            for first in range(0, n, size):
                table = model.sample(min(size, n - first), generator)
                yield _labelled(table, folder) if len(models) > 1 else table
                advance(len(table))


def sample(runs: Runs | None = "latest", n: int = 1000, **options: Any) -> pd.DataFrame:
    """`n` new rows from each run, in the data's units. The options are `seed`, `device`, `backend` and `results`."""
    return pd.concat(sample_chunks(runs, n, **options), ignore_index=True)


def _log_prob(model: Trained, table: pd.DataFrame) -> Any:
    """NaN for a row with an empty cell."""
    values, log_jacobian = model.columns.encode(table)
    whole = ~np.isnan(values).any(1)
    rows, widths = torch.from_numpy(values[whole]), torch.from_numpy(model.columns.cell_widths)
    points = CELL_POINTS if model.columns.discrete else 1
    with seeded(0, model.device):
        # A Latin hypercube, the same for every row, so that a row's score does not depend on its place.
        offsets = ((torch.rand(points, len(widths)).argsort(0) + 0.5) / points - 0.5) * widths
        terms = torch.stack([model.objective.evaluate(model.objective.log_prob, rows + offset) for offset in offsets])
    log_prob = np.full(len(table), np.nan)
    log_prob[whole] = terms.logsumexp(0).numpy() - np.log(points) + log_jacobian[whole].sum(1)
    if (wild := whole & ~np.isfinite(log_prob)).any():
        row = int(wild.argmax())
        column = model.columns.names[np.abs(values[row]).argmax()]
        raise InputError(f"{place(table, row, column)}: the value is too far from the training rows to be scored.")
    return log_prob


def score(
    runs: Runs | None = "latest",
    data: Source | None = None,
    *,
    keep: str | Iterable[str] = (),
    device: str = "cpu",
    backend: str | None = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Each row's `log_prob` under each run, in the data's units and order, after the columns in `keep`."""
    if data is None:
        raise InputError("score needs the rows to score: pass data.")
    keep, scored = list(dict.fromkeys(as_list(keep))), []
    if "log_prob" in keep:
        raise InputError("--keep log_prob: that clashes with the column that score adds. Rename it.")
    tables: dict[tuple[str, ...], pd.DataFrame] = {}
    for run in as_runs(runs, results):
        model = Trained.load(run, device, backend)
        names = model.columns.names
        if names not in tables:
            tables[names] = read_table(data, names, keep)
        table, size = tables[names], max(1, CHUNK_CELLS // len(names))
        log_prob = np.concatenate(
            [_log_prob(model, table.iloc[first : first + size]) for first in range(0, len(table), size)]
        )
        if gaps := int(np.isnan(log_prob).sum()):
            logging.getLogger("bnflow").warning(
                "%d of %d rows have an empty cell, and so no log_prob.", gaps, len(table)
            )
        scored.append(_labelled(table[keep].assign(log_prob=log_prob), run.folder))
    return pd.concat(scored, ignore_index=True)
