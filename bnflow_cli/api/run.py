"""Running a recipe: plan it, train what is not stored, choose, and follow up."""

import logging
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from bnflow_cli.errors import InputError
from bnflow_cli.store import runs as store
from bnflow_cli.store.tables import RUN, TRAIN, parsed, typed_table
from bnflow_cli.sweeps import jobs as tasks
from bnflow_cli.sweeps.plan import Request, plan
from bnflow_cli.sweeps.recipe import Recipe
from bnflow_cli.sweeps.workers import Cluster, Job, Lost, Processes, Workers

log = logging.getLogger("bnflow")
Row = dict[str, Any]


def _stored(folder: Path) -> Row | None:
    """A finished run's row. One that is damaged, or whose worker was lost, is not finished."""
    run = store.Run(folder)
    try:
        if run.record.get("lost") or not (run.record["error"] or (folder / "weights.safetensors").is_file()):
            return None
        with run.reading("metrics.csv"):
            return parsed(run.metrics, TRAIN) | {"error": run.record["error"]}
    except InputError:
        return None


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


def _work(workers: Workers, jobs: Sequence[tuple[str, Job]], finish: Callable[[int, Any], str | None]) -> None:
    """`finish` stores a job's files, and gives the reason if it failed."""
    started, said = time.monotonic(), set[str]()
    for done, (number, result) in enumerate(workers.results([job for _, job in jobs]), start=1):
        label = jobs[number][0]
        if not isinstance(result, Lost):
            for message in sorted(set(result.messages) - said):
                log.warning("%s: %s", label, message)
            said.update(result.messages)
        error = finish(number, result)
        left = f" About {_duration((time.monotonic() - started) / done * (len(jobs) - done))} left." * (
            done < len(jobs)
        )
        outcome = f"failed: {error.rstrip('.')}" if error else "done"
        log.log(logging.ERROR if error else logging.INFO, "%d/%d %s: %s.%s", done, len(jobs), label, outcome, left)


def _train(workers: Workers, requests: Sequence[Request], folder: Path, rows: dict[str, Row]) -> None:
    def finish(number: int, result: Any) -> str | None:
        planned = requests[number].planned
        if isinstance(result, Lost):
            if _stored(folder / planned.name) is None:  # with --force, there may be a sound run to keep
                store.save(folder / planned.name, planned.files({}, result.reason, {"lost": True}))
            rows[planned.name] = planned.row | {"status": "failed", "error": result.reason}
        else:
            store.save(folder / planned.name, result.files)
            rows[planned.name] = _stored(folder / planned.name) or {}
        return rows[planned.name]["error"]

    _work(workers, [(request.label, tasks.training(request.planned)) for request in requests], finish)


def _follow_up(workers: Workers, requests: Sequence[Request], folder: Path, rows: dict[str, Row], force: bool) -> None:
    steps = {(request.planned.name, step.name): (request, step) for request in requests for step in request.steps}
    due = [pair for (name, _), pair in steps.items() if force or not tasks.is_done(folder / name, pair[1])]

    def finish(number: int, result: Any) -> str | None:
        request, step = due[number]
        if isinstance(result, Lost):
            rows[request.planned.name]["error"] = f"{step.name}: {result.reason}"
            return result.reason
        store.save(folder / request.planned.name, result.files)
        return None

    jobs = [
        (f"{step.name} {request.label}", tasks.following(request.planned, folder / request.planned.name, step))
        for request, step in due
    ]
    _work(workers, jobs, finish)


def _selected(requests: Sequence[Request], rows: Mapping[str, Row]) -> list[bool]:
    """Of the settings to choose among, the one with the fewest failures, and then the lowest mean validation loss."""
    losses: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for request in requests:
        losses[request.contest][request.candidate].append(rows[request.planned.name].get("val_loss"))

    def best_of(candidates: dict[str, list[Any]]) -> str:
        standings = {
            name: (own.count(None), statistics.fmean([loss for loss in own if loss is not None] or [0]))
            for name, own in candidates.items()
        }
        return min(standings, key=standings.__getitem__)

    best = {contest: best_of(candidates) for contest, candidates in losses.items()}
    return [best[request.contest] == request.candidate for request in requests]


def run(
    recipe: str | os.PathLike[str],
    *,
    options: Mapping[str, Any] | None = None,
    only: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    quick: bool = False,
    dry_run: bool = False,
    force: bool = False,
    results: store.PathLike | None = None,
) -> pd.DataFrame:
    """Train a recipe's runs that are not stored yet, and give a row for every one that it asks for.

    `options` override the recipe's (`--set`), and `only` keeps the runs with these values. Each takes lists too.
    """
    if not 1 <= jobs <= 1024:
        raise InputError(f"--jobs: expected 1 to 1,024, not {jobs}.")
    if scheduler and jobs > 1:
        raise InputError("--jobs does not go with --scheduler, whose workers take the runs.")
    requests, folder = plan(Recipe.load(recipe), options or {}, only or {}, quick), store.runs_folder(results)
    for device in set() if scheduler else {request.planned.settings.device for request in requests} - {"cpu"}:
        from bnflow_cli.network import find_device

        find_device(device)
    distinct = {request.planned.name: request for request in requests}
    rows = {name: row | {"reused": True} for name in distinct if not force and (row := _stored(folder / name))}
    # Seeds come last, so that a sweep cut short has a figure for each setting.
    due = sorted((own for name, own in distinct.items() if name not in rows), key=lambda own: own.turn)
    log.info("%s runs, of which %s to train.", f"{len(distinct):,}", f"{len(due):,}")
    if dry_run:
        rows |= {request.planned.name: request.planned.row | {"status": "planned"} for request in due}
        selected = _selected(requests, rows) if not due else [not request.chosen_among for request in requests]
    else:
        store.check_writable(folder)
        with closing(Cluster(scheduler) if scheduler else Processes(jobs)) as workers:
            _train(workers, due, folder, rows)
            selected = _selected(requests, rows)
            sound = [
                r for r, kept in zip(requests, selected, strict=True) if kept and not rows[r.planned.name]["error"]
            ]
            _follow_up(workers, sound, folder, rows, force)
    found: dict[str, Row] = {}
    for request, kept in zip(requests, selected, strict=True):
        name = request.planned.name
        row = found.setdefault(name, {"run": str(folder / name), "part": request.part, "reused": False} | request.shown)
        row |= rows[name] | {"selected": kept or row.get("selected", False)}
    varied = dict.fromkeys((name for request in requests for name in request.shown), "str")
    return typed_table(found.values(), RUN | {name: kind for name, kind in varied.items() if name not in RUN})
