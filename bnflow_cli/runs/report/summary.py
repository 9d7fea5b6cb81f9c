"""Runs summarised over their seeds."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.runs.store import Run

log = logging.getLogger("bnflow")

ALWAYS_SHOWN = ("graph", "model", "task", "structure")
# These part runs whose settings are alike. They are shown where nothing else tells two rows apart.
HASHES = ("test_id", "code", "plugin", "graph_id", "data_id")
FIGURES = ("nll", "nll_z", "neg_elbo", "excess", "inactive", "params", "seconds")
INVERSION = ("converged", "iters_min", "iters_max", "alpha_min", "alpha_max", "invert_ms")
# An excess this many standard errors below 0 beats the true model, which no density can.
SUSPECT_ERRORS = 4


class Member(NamedTuple):
    settings: dict[str, Any]
    seed: int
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
    with run.reading("run.json"):
        settings = {"graph": metrics["graph"], **record["settings"], **record["settings"]["options"]}
        settings |= {"test_id": metrics["test_id"], **{name: record[name] for name in HASHES[1:]}}
        settings |= settings.pop("learning", None) or {}
        del settings["options"]
        seed = settings.pop("seed")
    if metrics["status"] != "ok":
        log.error("%s: this run failed: %s", run.folder, record.get("error"))
        return Member(settings, seed, None)
    with run.reading("metrics.csv"):
        figures = {name: float(metrics[name]) for name in (*FIGURES, "excess_se") if metrics[name]}
    study, inverted = _inversion(run)
    return Member(settings, seed, figures | inverted, study)


def _summary(members: list[Member]) -> dict[str, Any]:
    named = members[0].settings["model"], members[0].settings["graph"]
    done = [member for member in members if member.figures is not None]
    row: dict[str, Any] = {"status": "ok", "seeds": len(done), "failed": len(members) - len(done)}
    # Unlike studies are not pooled: the commonest stands for the group.
    studies = Counter(member.study for member in done if member.study)
    study = max(studies, key=studies.__getitem__, default=(None, None))
    row["method"], row["rows"] = study[:2]
    if len(studies) > 1:
        log.warning(
            "%s on %s: the runs were inverted in different ways, and only %d alike are counted.", *named, studies[study]
        )
    for name in (*FIGURES, *INVERSION, "excess_se"):
        counted = (member.figures or {} for member in done if name not in INVERSION or member.study == study)
        values = [figures[name] for figures in counted if name in figures]
        row[name] = statistics.fmean(values) if values else None
        row[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
    if row["failed"]:
        row["status"] = "failed"
    elif row["excess_se"] is not None and row["excess"] < -SUSPECT_ERRORS * row["excess_se"]:
        row["status"] = "suspect"
        log.warning(
            "%s on %s beats the true model beyond noise (excess %.3f): it has a fault, or the spec is not true.",
            *named,
            row["excess"],
        )
    return row


def _settings_shown(groups: list[dict[str, Any]]) -> list[str]:
    """Those that differ among the runs that have them."""
    names = dict.fromkeys(name for settings in groups for name in settings if name not in HASHES)
    differing = (name for name in names if len({str(s[name]) for s in groups if name in s}) > 1)
    shown = list(dict.fromkeys([*ALWAYS_SHOWN, *differing]))

    def distinct(*names: str) -> int:
        return len({tuple(str(settings.get(name)) for name in names) for settings in groups})

    for name in HASHES:
        within = ["graph", "task"] if name in ("test_id", "code") else shown
        if distinct(*within, name) > distinct(*within):
            shown.append(name)
    return shown


def summarise(runs: Iterable[Run]) -> pd.DataFrame:
    """One row for each group of runs that differ only in their seed. A damaged run gets a row of its own."""
    groups: dict[str, dict[int, Member]] = defaultdict(dict)
    damaged = []
    for run in {run.folder.resolve(): run for run in runs}.values():
        try:
            member = _member(run)
        except InputError as error:
            if not run.folder.is_dir():
                raise
            log.error("%s", error)
            damaged.append({"status": "damaged", "seeds": 0, "failed": 1})
        else:
            # A copy of a run has the same settings and seed, and so counts once.
            groups[str(sorted(member.settings.items()))][member.seed] = member
    settings = [next(iter(group.values())).settings for group in groups.values()]
    rows = [own | _summary(list(group.values())) for own, group in zip(settings, groups.values(), strict=True)]
    rows.sort(
        key=lambda row: (row["graph"], row["task"], row["test_id"], row["code"], row["nll"] or row["neg_elbo"] or 0)
    )
    inverted = any(row["method"] for row in rows)
    figures = [column for name in (*FIGURES, *INVERSION * inverted) for column in (name, f"{name}_sd")]
    if inverted:
        figures[2 * len(FIGURES) : 2 * len(FIGURES)] = "method", "rows"
    shown = _settings_shown(settings)
    table = pd.DataFrame(rows + damaged, columns=[*shown, "status", "seeds", "failed", *figures], dtype=object)
    return table.astype({"seeds": int, "failed": int} | {name: float for name in figures if name != "method"})
