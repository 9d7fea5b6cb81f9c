"""The driver of `run`: train the runs that are not stored, choose among them, and follow the chosen ones up."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from safetensors import safe_open

from bnflow_cli.data.frames import typed_table
from bnflow_cli.errors import InputError
from bnflow_cli.store.identity import record_files
from bnflow_cli.store.metrics import RUN, Metrics, read_metrics
from bnflow_cli.store.runs import Run
from bnflow_cli.sweeps.choice import winner
from bnflow_cli.sweeps.jobs import Done, follow_up_job, training_job
from bnflow_cli.sweeps.plan import Request
from bnflow_cli.sweeps.workers import Lost, Workers
from bnflow_cli.training.dataset import short_hash

log = logging.getLogger("bnflow")


def _check_whole(run: Run) -> None:
    """Refuse a run whose model would not load. Opening a safetensors file checks its header against its length."""
    for name in ("weights", "test_rows", "report"):
        with run.reading(f"{name}.safetensors") as path:
            safe_open(path, "numpy")
    with run.reading("graph.yaml") as path:
        if short_hash(path.read_bytes()) != run.record["graph_id"]:
            raise ValueError("the graph has changed")


def _finished(run: Run) -> Metrics | None:
    """Return a finished run's row. One that is damaged, or whose worker was lost, is not finished."""
    try:
        if run.record.get("lost"):
            return None
        error = run.record.get("error")
        if not error:
            _check_whole(run)
        return read_metrics(run) | {"error": error}
    except InputError:
        return None


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


class Tally:
    """Logs a line as each job ends, with the time left. A message that several jobs give is logged once."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0
        self.started = time.monotonic()
        self.said: set[str] = set()

    def add(self, label: str, result: Done | Lost, error: object) -> None:
        """Count a job, which failed if there is an `error`."""
        if isinstance(result, Done):
            for message in sorted(set(result.messages) - self.said):
                log.warning("%s: %s", label, message)
            self.said.update(result.messages)
        self.done += 1
        outcome = f"failed: {str(error).rstrip('.')}." if error else "done."
        if self.done < self.total:
            seconds_each = (time.monotonic() - self.started) / self.done
            outcome += f" About {_duration(seconds_each * (self.total - self.done))} left."
        log.log(logging.ERROR if error else logging.INFO, "%d/%d %s: %s", self.done, self.total, label, outcome)


class Sweep:
    """The runs that a recipe asks for, and the row of each. With `force`, none counts as stored."""

    def __init__(self, requests: Sequence[Request], folder: Path, force: bool) -> None:
        self.requests = requests
        self.folder = folder
        self.force = force
        self.rows: dict[str, Metrics] = {}
        self.due = []
        for name, request in {request.planned.name: request for request in requests}.items():
            stored = None if force else _finished(self._run(request))
            if stored:
                self.rows[name] = stored | {"reused": True}
            else:
                self.rows[name] = request.planned.row | {"status": "planned"}
                self.due.append(request)
        # First seeds come first, so that a sweep cut short has a figure for each setting.
        self.due.sort(key=lambda request: request.cell.seeds.index(request.planned.settings.seed))
        log.info("%s runs, of which %s to train.", f"{len(self.rows):,}", f"{len(self.due):,}")

    def _run(self, request: Request) -> Run:
        return Run(self.folder / request.planned.name)

    def train(self, workers: Workers) -> None:
        """Train the runs that are due, and store each as it ends."""
        tally = Tally(len(self.due))
        for number, result in workers.results([training_job(request.planned) for request in self.due]):
            request = self.due[number]
            planned = request.planned
            run = self._run(request)
            if isinstance(result, Done):
                run.attach(result.files)
                row = read_metrics(run) | {"error": run.record["error"]}
            else:
                row = planned.row | {"status": "failed", "error": result.reason}
                if not _finished(run):  # with `force`, there may be a sound run to keep
                    run.attach(record_files(planned.settings, row, result.reason, planned.hashes | {"lost": True}))
            self.rows[planned.name] = row
            tally.add(request.label, result, row["error"])
        self.due = []

    def _selected(self) -> Iterator[Request]:
        """Yield the runs that `choose` keeps. While some are still to be trained, no choice is made."""
        if self.due:
            yield from (request for request in self.requests if not request.cell.directions.choose)
            return
        losses: dict[str, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
        for request in self.requests:
            losses[request.contest][repr(request.cell.options)].append(self.rows[request.planned.name].get("val_loss"))
        winners = {contest: winner(candidates) for contest, candidates in losses.items()}
        yield from (request for request in self.requests if repr(request.cell.options) == winners[request.contest])

    def follow_up(self, workers: Workers) -> None:
        """Make those studies of the selected runs that are not stored."""
        wanted = {
            (request.planned.name, study.name): (request, study)
            for request in self._selected()
            if not self.rows[request.planned.name]["error"]
            for study in request.follow_ups
        }
        due = [
            (request, study)
            for request, study in wanted.values()
            if self.force or not study.is_done(self._run(request))
        ]
        jobs = [follow_up_job(request.planned, self._run(request), study) for request, study in due]
        tally = Tally(len(due))
        for number, result in workers.results(jobs):
            request, study = due[number]
            error = None
            if isinstance(result, Done):
                self._run(request).attach(result.files)
            else:
                error = result.reason
                self.rows[request.planned.name]["error"] = f"{study.name}: {error}"
            tally.add(f"{study.name} {request.label}", result, error)

    def table(self) -> pd.DataFrame:
        """Return a row for each run, in the recipe's order. One that several parts ask for counts for the first."""
        selected = {request.planned.name for request in self._selected()}
        rows: dict[str, Metrics] = {}
        for request in self.requests:
            name = request.planned.name
            about = {"run": str(self.folder / name), "part": request.cell.part, "selected": name in selected}
            rows.setdefault(name, {**about, "reused": False, **request.shown, **self.rows[name]})
        varying = {key: "str" for key in self.requests[0].shown if key not in RUN}
        return typed_table(rows.values(), RUN | varying)
