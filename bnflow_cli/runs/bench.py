"""Speed, as ratios of timings that take turns in one process."""

import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.entry import Model
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.progress import progress
from bnflow_cli.training.density import Density
from bnflow_cli.training.loop import seeded, torch_threads
from bnflow_cli.training.update import Captured, Update

Job = Callable[[], Any]
OPERATIONS = ("update", "score", "invert", "sample")
ROUNDS = 7
SECONDS_PER_TIMING = 0.1
NEWTON_STEPS = 5
# Untrained blocks are near the identity, and would flatter every iteration.
UPDATES_BEFORE_TIMING = 500


class Case(NamedTuple):
    operation: str
    rows: int


def usual_rows(operation: str, device: torch.device) -> tuple[int, int]:
    return 100, 1_000_000 if device.type == "cuda" and operation != "update" else 10_000


def _seconds(job: Job, calls: int, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        job()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / calls


def race(jobs: dict[str, Job], device: torch.device) -> dict[str, Any]:
    """Each job's quartiles in ms. The jobs take turns, so that a busy spell slows them alike."""
    calls = {}
    for name, job in jobs.items():
        job()  # compiles
        slow = _seconds(job, 1, device) > 10 * SECONDS_PER_TIMING
        calls[name] = 1 if slow else math.ceil(SECONDS_PER_TIMING / min(_seconds(job, 1, device) for _ in range(4)))
    times = np.array([[_seconds(job, calls[name], device) for name, job in jobs.items()] for _ in range(ROUNDS)])
    return dict(zip(jobs, 1000 * np.quantile(times, [0.25, 0.5, 0.75], axis=0).T, strict=True))


def machine(device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.processor() or platform.machine()
    if device.type == "cpu":
        with suppress(OSError, StopIteration):
            lines = Path("/proc/cpuinfo").read_text().splitlines()
            name = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    versions = []
    for package in ("torch", "triton" if device.type == "cuda" else "numba"):
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return {"hardware": name, "versions": ", ".join(versions)}


class Contest:
    """One model's back ends, with the same briefly trained weights."""

    def __init__(self, entry: Model, options: dict[str, Any], wiring: Wiring, rows: Tensor, compiled: bool) -> None:
        self.entry, self.options, self.wiring, self.rows, self.compiled = (entry, options, wiring, rows, compiled)
        self.rate = rows.new_tensor(1e-4)
        self.trained = self._build(None)
        update = Update(self.trained)
        for _ in range(UPDATES_BEFORE_TIMING):
            update(self.draw(100), self.rate * 50)
        self.trained.eval()

    def _build(self, backend: str | None) -> Density:
        return Density(self.entry.build(self.wiring, self.entry.resolve(self.options, backend))).to(self.rows.device)

    def copy(self, backend: str | None) -> Density:
        model = self._build(backend).eval()
        model.load_state_dict(self.trained.state_dict())
        return model

    def draw(self, count: int) -> Tensor:
        return self.rows[torch.randint(len(self.rows), (count,), device=self.rows.device)]

    def _update(self, backend: str | None, batch: Tensor, capture: bool, mode: str | None = None) -> Job:
        model = self.copy(backend).train()
        update = Update(model)
        if mode:
            model.loss = torch.compile(model.loss, mode=mode, dynamic=False)  # type: ignore[method-assign]
        return partial(Captured(update) if capture else update, batch, self.rate)

    def jobs(self, case: Case) -> dict[str, Job]:
        batch, on_gpu = self.draw(case.rows), self.rows.is_cuda
        if case.operation == "update":
            jobs = {"bnflow": self._update(None, batch, on_gpu), "eager": self._update("reference", batch, False)}
            if self.compiled:
                jobs["compiled"] = self._update("reference", batch, False, "reduce-overhead" if on_gpu else "default")
            if self.compiled and on_gpu:
                jobs["compiled, captured"] = self._update("reference", batch, True, "default")
            return jobs
        models = {"bnflow": self.copy(None), "eager": self.copy("reference")}
        return {name: torch.no_grad()(self._use(model, case, batch)) for name, model in models.items()}

    def _use(self, model: Density, case: Case, batch: Tensor) -> Job:
        if case.operation == "score":
            return partial(model.log_prob, batch)
        if case.operation == "sample":
            return partial(model.sample, case.rows, torch.Generator(batch.device).manual_seed(0))
        with torch.no_grad():
            return partial(model.flow.inverse, model.flow(batch)[0], None, Iteration(NEWTON_STEPS))


def benchmark(
    entry: Model,
    options: dict[str, Any],
    wiring: Wiring,
    rows: Tensor,
    cases: Sequence[Case],
    compiled: bool,
    threads: int,
) -> Iterator[dict[str, Any]]:
    """A row for each case and contender; `ratio` is its time over bnflow's."""
    with seeded(0, rows.device), torch_threads(threads), progress("timing", len(cases)) as advance:
        contest = Contest(entry, options, wiring, rows, compiled)
        params = sum(parameter.numel() for parameter in contest.trained.trainable)
        for case in cases:
            times = race(contest.jobs(case), rows.device)
            for name, (low, median, high) in times.items():
                figures = {"ms": median, "ms_q25": low, "ms_q75": high, "ratio": median / times["bnflow"][1]}
                yield {
                    "params": params,
                    **case._asdict(),
                    "contender": name,
                    **figures,
                    "threads": threads,
                    **machine(rows.device),
                }
            advance()
