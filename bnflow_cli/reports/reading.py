"""Reading stored runs into a table with a row for each run."""

import logging
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.store.runs import Run

# These part runs whose settings are alike. They are shown where nothing else tells two rows apart.
COMPARED_HASHES = ("test_id", "code", "train_id", "plugin", "graph_id", "data_id")
FIGURES = ("nll", "nll_z", "neg_elbo", "excess", "inactive", "params", "seconds")
ERRORS = ("nll_se", "excess_se")
INVERSION = ("converged", "iters_min", "iters_max", "alpha_min", "alpha_max", "invert_ms")
AVERAGED = [*FIGURES, *ERRORS, *INVERSION, "_loss"]


def loss_name(task: object) -> str:
    """Return the figure by which the runs of a task are ranked."""
    return "neg_elbo" if task == "inference" else "nll"


def _inversion(run: Run, method: str) -> dict[str, object]:
    """Return the figures of the paper's Table 3, in which each test row counts at its own best step size."""
    trials = defaultdict(list)
    for row in run.table(f"inversion-{method}-rows.csv"):
        if row["converged"] == "True":
            alpha = float(row["alpha"] or 1)
            trials[row["row"]].append((int(row["iters"] or 0), abs(alpha - 1), alpha))
    summary = run.table(f"inversion-{method}.csv")
    timed = min(summary, key=lambda row: (-int(row["converged"]), int(row["iters_max"] or 0), float(row["ms"])))
    figures = {
        "study": str([method, timed["rows"], *(row["alpha"] for row in summary)]),
        "method": method,
        "rows": float(timed["rows"]),
        "converged": len(trials),
        "invert_ms": float(timed["ms"]),
    }
    if trials and method != "exact":
        iterations, _, alphas = zip(*map(min, trials.values()), strict=True)
        figures |= {"iters_min": min(iterations), "iters_max": max(iterations)}
        if method == "newton":
            figures |= {"alpha_min": min(alphas), "alpha_max": max(alphas)}
    return figures


def _row(run: Run) -> tuple[str, dict[str, object]]:
    """Return a key that copies of the run share, and its row. A failed run has no figures."""
    record = run.record
    metrics = run.metrics
    with run.reading("metrics.csv"):
        row: dict[str, object] = {name: int(metrics[name]) for name in ("n_train", "n_test")}
        figures = {name: float(metrics[name]) for name in (*FIGURES, *ERRORS) if metrics[name]}
    with run.reading("run.json"):
        settings = {"graph": metrics["graph"], **record["settings"]}
        settings |= settings.pop("options") | (settings.pop("learning", None) or {})
        hashes = {"train_id": metrics["n_train"], "test_id": metrics["test_id"]} | record  # a run may have no train_id
        settings |= {name: hashes[name] for name in COMPARED_HASHES}
        key = str(sorted(settings.items()))
        row |= {"run": run, "seed": settings.pop("seed"), "_settings": settings, "failed": metrics["status"] != "ok"}
    if not row["failed"]:
        row |= figures | {"_loss": figures.get(loss_name(settings["task"]))}
        for method in ("newton", "banach", "exact"):
            name = f"inversion-{method}.csv"
            if (run.folder / name).exists():
                with run.reading(name):
                    return key, row | _inversion(run, method)
    return key, row


def read_runs(runs: Iterable[Run]) -> tuple[pd.DataFrame, list[str]]:
    """Return a table of the runs that load, and a message for each damaged one. Copies of a run count once.

    Each run's settings are a dict in the column `_settings`, since models differ in which settings they have.
    """
    rows = {}
    damaged = []
    for run in runs:
        try:
            key, row = _row(run)
            rows[key] = row
        except InputError as error:
            if not run.folder.is_dir():
                raise
            logging.getLogger("bnflow").error("%s", error)
            damaged.append(str(error))
    columns = ["run", "_settings", "seed", "failed", "n_train", "n_test", "study", "method", "rows", *AVERAGED]
    return pd.DataFrame(rows.values(), columns=columns).astype(dict.fromkeys(AVERAGED, float)), damaged


def setting_names(table: pd.DataFrame) -> list[str]:
    """Return the name of every setting that some row has, in order of appearance."""
    return list(dict.fromkeys(name for settings in table["_settings"] for name in settings))
