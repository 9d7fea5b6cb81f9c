import logging
from typing import Any

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_runs
from bnflow_cli.errors import InputError, RunFailed, did_you_mean
from bnflow_cli.ranges import Numbers, parse_range
from bnflow_cli.store import runs as store
from bnflow_cli.store.tables import INVERT, csv_bytes, typed_table

METHODS = ("newton", "banach", "exact")
MOST_ALPHAS = 200


def parse_options(method: str | None, alpha: Numbers | None) -> tuple[list[str], list[float]]:
    """The methods named, if any, and the step sizes."""
    methods = list(dict.fromkeys(method.split(","))) if method else []
    for name in methods:
        if name not in METHODS:
            raise InputError(f"--method: unknown value {name!r}.{did_you_mean(name, METHODS)}")
    alphas = parse_range(1.0 if alpha is None else alpha, "--alpha", step="0.1")
    if not all(0 < value < 2 for value in alphas):
        raise InputError(f"--alpha {alpha}: a step size must lie between 0 and 2, ends excluded.")
    if len(alphas) > MOST_ALPHAS:
        raise InputError(f"--alpha {alpha}: that is {len(alphas):,} step sizes, and the most is {MOST_ALPHAS}.")
    if methods and "newton" not in methods and alphas != [1.0]:
        raise InputError(f"--alpha {alpha}: only --method newton has a step size.")
    return methods, alphas


def invert(
    runs: Runs | None = "latest",
    *,
    method: str | None = None,
    alpha: Numbers | None = None,
    rows: int = 100,
    device: str = "cpu",
    backend: str | None = None,
    results: store.PathLike | None = None,
) -> pd.DataFrame:
    """Invert each run's flow on its first test rows, store the study, and give a row per method and step size.

    `method` is one of newton, banach and exact, or several with commas; by default newton, or exact for a
    flow that needs no iteration. A failed run gets a row with no figures.
    """
    methods, alphas = parse_options(method, alpha)
    if rows < 1:
        raise InputError(f"--rows: expected 1 or more, not {rows}.")
    chosen = as_runs(runs, results)

    from bnflow_cli.network import Trained
    from bnflow_cli.studies.inversion import study
    from bnflow_cli.training.loop import seeded, torch_threads

    found: list[dict[Any, Any]] = []
    for run in chosen:
        label = {"run": str(run.folder), "model": run.record["settings"]["model"]}
        try:
            model = Trained.load(run, device, backend)
        except RunFailed as error:
            logging.getLogger("bnflow").error("%s", error)
            found.append(label)
            continue
        with seeded(0, model.device), torch_threads(1):
            flow, x, context = model.objective.inversion_case(model.test_rows[:rows].to(model.device))
            if refused := [name for name in methods if name not in flow.inverses]:
                raise InputError(f"--method {refused[0]}: {label['model']} inverts by {' or '.join(flow.inverses)}.")
            for name in methods or flow.inverses[:1]:
                result = study(flow, x, context, name, alphas)
                summary = typed_table((label | row for row in result.summary.to_dict("records")), INVERT)
                tables = {"-rows": result.rows, "-curves": result.curves, "": summary.drop(columns="run")}
                store.save(
                    run.folder, {f"inversion-{name}{part}.csv": csv_bytes(table) for part, table in tables.items()}
                )
                found += summary.to_dict("records")
    return typed_table(found, INVERT)
