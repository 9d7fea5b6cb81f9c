"""`run`: train the runs of a recipe."""

from collections.abc import Mapping
from contextlib import closing

import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.models.devices import find_device
from bnflow_cli.options import check_number, spell
from bnflow_cli.store.runs import check_room, runs_folder
from bnflow_cli.sweeps.plan import plan
from bnflow_cli.sweeps.recipe import Recipe
from bnflow_cli.sweeps.run import Sweep
from bnflow_cli.sweeps.workers import Cluster, Processes


def run(
    recipe: PathLike,
    *,
    options: Mapping[str, object] | None = None,
    only: Mapping[str, object] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    quick: bool = False,
    dry_run: bool = False,
    force: bool = False,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Train those runs of a recipe that are not stored yet, choose among them, and make the studies that it asks for.

    Args:
        recipe: A YAML file, or the name of a built-in recipe from `catalogue()`.
        options: Values that replace the recipe's for the models that use them, as `{key: value}`. A list or an array
            is an axis of the grid, None is the default, and the key "PART.KEY" reaches one part only.
        only: Keep only the runs with these values, as in `{"model": ["grf", "rf"]}`.
        jobs: The number of runs to train at a time, each in a process of its own on one core.
        scheduler: The address of a dask scheduler, whose workers then train the runs.
        quick: Try the recipe out, with one seed, few rows and two epochs. The figures mean nothing.
        dry_run: Check the recipe and list its runs, but train none.
        force: Train the runs again even if they are stored.
        results: As for `train`.

    Returns:
        A row for each run, with `train`'s columns, `part`, `selected`, `reused`, `error` and the options that vary.

    Example:
        >>> with open("rates.yaml", "w") as file:
        ...     print("{graph: tree, model: [gaussian, grf]}", file=file)
        >>> bn.run("rates.yaml", options={"lr": [0.01, 0.001]}, dry_run=True)[["model", "lr", "status"]]
              model     lr   status
        0  gaussian   None  planned
        1       grf   0.01  planned
        2       grf  0.001  planned
    """
    jobs = check_number(spell("jobs"), jobs, high=1024)
    if scheduler and jobs > 1:
        raise InputError(f"{spell('jobs')} does not go with {spell('scheduler')}, whose workers take the runs.")
    requests = plan(Recipe.load(recipe), options or {}, only or {}, quick)
    if not scheduler:
        for device in {request.planned.settings.device for request in requests} - {"cpu"}:
            find_device(device)
    sweep = Sweep(requests, runs_folder(results), force)
    if not dry_run:
        check_room(sweep.folder)
        with closing(Cluster(scheduler) if scheduler else Processes(jobs)) as workers:
            sweep.train(workers)
            sweep.follow_up(workers)
    return sweep.table()
