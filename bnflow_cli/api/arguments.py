"""The forms in which the functions take runs."""

import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Union

import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.store.runs import Run, all_runs, find_run

if TYPE_CHECKING:
    from bnflow_cli.network import Network

# A model in memory; a run's folder, its name in the store or "latest"; several of those; or a table of runs.
Runs = Union["Network", PathLike, Iterable[Union["Network", PathLike]], pd.DataFrame]


def find_runs(runs: Runs | None, results: PathLike | None) -> dict[str, "Run | Network"]:
    """Return each run once, in the order given, under its label. None stands for every run in the store."""
    if runs is None:
        return {str(run.folder): run for run in all_runs(results)}
    if isinstance(runs, pd.DataFrame):
        if "run" not in runs:
            raise InputError("the table has no column 'run'.")
        runs = runs["run"][runs["selected"]] if runs.dtypes.get("selected") == "bool" else runs["run"]
    found: dict[object, tuple[str, Run | Network]] = {}
    for given in runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]:
        if isinstance(given, str | os.PathLike):
            run = find_run(given, results)
            found[run.folder.resolve()] = (str(run.folder), run)
            if given == "latest":
                logging.getLogger("bnflow").info("Using the newest run, %s.", run.folder)
        elif hasattr(given, "objective"):  # importing Network would load torch
            found.setdefault(given, (f"network {len(found) + 1}", given))
        else:
            raise InputError(f"expected a Network or a run's folder, not this {type(given).__name__}.")
    if not found:
        raise InputError("no run was given.")
    return dict(found.values())


def _as_run(run: "Run | Network") -> Run:
    return run if isinstance(run, Run) else Run.temporary(run.files())


def as_runs(runs: Runs | None, results: PathLike | None) -> list[Run]:
    """Return the runs as folders. A model in memory gets a temporary one."""
    return [_as_run(run) for run in find_runs(runs, results).values()]


def as_network(run: "Run | Network", device: str | None = None, backend: str | None = None) -> "Network":
    """Return a run as a model in memory. One that is there already is copied only to change its device or back end."""
    from bnflow_cli.network import Network

    if isinstance(run, Network) and device is None and backend is None:
        return run
    return Network.from_run(_as_run(run), device, backend)
