"""What a report reads from one run."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from bnflow_cli.errors import InputError
from bnflow_cli.store.runs import Run

log = logging.getLogger("bnflow")

# These part runs whose settings are alike. They are shown where nothing else tells two rows apart.
HASHES = ("test_id", "code", "train_id", "plugin", "graph_id", "data_id")
FIGURES = ("nll", "nll_z", "neg_elbo", "excess", "inactive", "params", "seconds")


class Member(NamedTuple):
    run: Run
    settings: dict[str, Any]
    seed: int
    rows: tuple[int, int]  # for training and for testing
    figures: dict[str, float] | None  # None if the run failed
    study: tuple[Any, ...] = ()  # the inversion study's method, rows and step sizes


def _inversion(run: Run) -> tuple[tuple[Any, ...], dict[str, float]]:
    """The paper's Table 3: each row at its own best step size; the time at the settings that converge the most."""
    for method in ("newton", "banach", "exact"):
        if (run.folder / f"inversion-{method}.csv").exists():
            break
    else:
        return (), {}
    with run.reading(f"inversion-{method}.csv"):
        by_row = defaultdict(list)
        for row in run.table(f"inversion-{method}-rows.csv"):
            if row["converged"] == "True":
                alpha = float(row["alpha"] or 1)
                by_row[row["row"]].append((int(row["iters"] or 0), abs(alpha - 1), alpha))
        best = [min(tried) for tried in by_row.values()]
        summary = run.table(f"inversion-{method}.csv")
        study = method, int(summary[0]["rows"]), tuple(row["alpha"] for row in summary)
        timed = min(summary, key=lambda row: (-int(row["converged"]), int(row["iters_max"] or 0), float(row["ms"])))
        figures = {"converged": len(best), "invert_ms": float(timed["ms"])}
    if best and method != "exact":
        figures |= {"iters_min": min(best)[0], "iters_max": max(best)[0]}
    if best and method == "newton":
        figures |= {"alpha_min": min(row[2] for row in best), "alpha_max": max(row[2] for row in best)}
    return study, figures


def _member(run: Run) -> Member:
    record, metrics = run.record, run.metrics
    with run.reading("metrics.csv"):
        rows = int(metrics["n_train"]), int(metrics["n_test"])
        figures = {name: float(metrics[name]) for name in (*FIGURES, "nll_se", "excess_se") if metrics[name]}
    with run.reading("run.json"):
        settings = {"graph": metrics["graph"], **record["settings"]}
        settings |= settings.pop("options") | (settings.pop("learning", None) or {})
        known = {"train_id": metrics["n_train"], "test_id": metrics["test_id"]} | record  # a run may have no train_id
        settings |= {name: known[name] for name in HASHES}
        seed = settings.pop("seed")
    if metrics["status"] != "ok":
        return Member(run, settings, seed, rows, None)
    study, inverted = _inversion(run)
    return Member(run, settings, seed, rows, figures | inverted, study)


def read_members(runs: Iterable[Run]) -> tuple[list[Member], list[str]]:
    """And what is wrong with each damaged run. A copy of a run has the same settings and seed, and so counts once."""
    members, damaged = {}, []
    for run in runs:
        try:
            member = _member(run)
        except InputError as error:
            if not run.folder.is_dir():
                raise
            log.error("%s", error)
            damaged.append(str(error))
        else:
            members[str(sorted(member.settings.items())), member.seed] = member
    return list(members.values()), damaged
