"""Loading a trained model, and drawing rows from it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch

from bnflow_cli.api.arguments import Runs, as_runs
from bnflow_cli.data.frames import beside
from bnflow_cli.errors import InputError
from bnflow_cli.network import Trained
from bnflow_cli.progress import progress
from bnflow_cli.ranges import parse_seeds
from bnflow_cli.store.runs import PathLike

CHUNK_CELLS = 2_000_000


def load(
    run: Runs = "latest", *, device: str = "cpu", backend: str | None = None, results: PathLike | None = None
) -> Trained:
    """A run's torch module (`.objective`), with its graph (`.spec`) and its scaling (`.columns`)."""
    found = as_runs(run, results)
    if len(found) > 1:
        raise InputError(f"load takes one run, and was given {len(found)}.")
    return Trained.load(found[0], device, backend)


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
                yield beside({"run": str(folder)}, table) if len(models) > 1 else table
                advance(len(table))


def sample(runs: Runs | None = "latest", n: int = 1000, **options: Any) -> pd.DataFrame:
    """`n` new rows from each run, in the data's units. The options are `seed`, `device`, `backend` and `results`."""
    return pd.concat(sample_chunks(runs, n, **options), ignore_index=True)
