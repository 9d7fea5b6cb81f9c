"""Speed, as ratios of timings that take turns in one process."""

import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.entry import Model
from bnflow_cli.progress import progress
from bnflow_cli.runs.dataset import Dataset
from bnflow_cli.runs.peers import PEERS
from bnflow_cli.runs.settings import Settings
from bnflow_cli.training.loop import seeded, torch_threads
from bnflow_cli.training.objective import Objective
from bnflow_cli.training.tasks import build_objective
from bnflow_cli.training.update import Update, for_device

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
    for package in ("torch", "triton" if device.type == "cuda" else "numba", "zuko"):
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return {"hardware": name, "versions": ", ".join(versions)}


class Contest:
    """One model on each back end, with the same briefly trained weights, and its peer where it has one."""

    def __init__(self, data: Dataset, settings: Settings, device: torch.device, compiled: bool) -> None:
        self.data, self.settings, self.compiled = data, settings, compiled
        self.rows = torch.from_numpy(data.parts["train"].rows).to(device).nan_to_num(0.0)
        self.options, self.rate = dict(settings.options), self.rows.new_tensor(1e-4)
        self.trained = self._briefly_trained(self._build(settings.entry, self.options))
        self.makers: dict[str, Callable[[], Objective]] = {"bnflow": partial(self._copy, self.options["backend"])}
        if self.options["backend"] == "fused":
            self.makers["eager"] = partial(self._copy, "reference")
        if settings.model in PEERS:
            name, builder = PEERS[settings.model]
            peer = self._briefly_trained(self._build(replace(settings.entry, builder=builder), self.options))
            self.makers[name] = lambda: peer

    def _build(self, entry: Model, options: dict[str, Any]) -> Objective:
        spec = self.data.spec
        return build_objective(entry, self.settings.task, options, spec, spec.dag, self.data.columns).to(
            self.rows.device
        )

    def _briefly_trained(self, model: Objective) -> Objective:
        update = Update(model)
        for _ in range(UPDATES_BEFORE_TIMING if self.settings.entry.updates else 0):
            update(self.draw(100), self.rate * 50)
        return model.eval()

    def _copy(self, backend: str) -> Objective:
        model = self._build(self.settings.entry, self.options | {"backend": backend}).eval()
        model.load_state_dict(self.trained.state_dict())
        return model

    def draw(self, count: int) -> Tensor:
        return self.rows[torch.randint(len(self.rows), (count,), device=self.rows.device)]

    def _update(self, model: Objective, batch: Tensor, capture: bool, mode: str | None = None) -> Job:
        update = Update(model.train(), decay=model.decay(len(self.rows)))
        if mode:
            model.loss = torch.compile(model.loss, mode=mode, dynamic=False)  # type: ignore[method-assign]
        return partial(for_device(update) if capture else update, batch, self.rate)

    def jobs(self, case: Case) -> dict[str, Job]:
        batch, on_gpu = self.draw(case.rows), self.rows.is_cuda
        models = {name: make() for name, make in self.makers.items()}
        if case.operation != "update":
            with torch.no_grad():
                uses = {name: self._use(model.eval(), case, batch) for name, model in models.items()}
            return {name: torch.no_grad()(job) for name, job in uses.items()}
        jobs = {name: self._update(model, batch, capture=name == "bnflow") for name, model in models.items()}
        if self.compiled:
            jobs["compiled"] = self._update(
                self._copy("reference"), batch, False, "reduce-overhead" if on_gpu else "default"
            )
        if self.compiled and on_gpu:
            jobs["compiled and captured"] = self._update(self._copy("reference"), batch, True, "default")
        return jobs

    def _use(self, model: Objective, case: Case, batch: Tensor) -> Job:
        if case.operation == "score":
            return partial(model.log_prob, batch)
        if case.operation == "sample":
            return partial(model.sample, case.rows, torch.Generator(batch.device).manual_seed(0))
        flow, x, context = model.inversion_case(batch)
        iteration = Iteration(NEWTON_STEPS) if "newton" in flow.inverses else None
        return partial(flow.inverse, flow(x, context)[0], context, iteration)


def benchmark(
    data: Dataset, settings: Settings, device: torch.device, cases: Sequence[Case], compiled: bool, threads: int
) -> Iterator[dict[str, Any]]:
    """A row for each case and contender; `ratio` is its time over bnflow's."""
    with seeded(0, device), torch_threads(threads), progress("timing", len(cases)) as advance:
        contest = Contest(data, settings, device, compiled)
        params = sum(parameter.numel() for parameter in contest.trained.trainable)
        label = {"graph": data.spec.name, "model": settings.model, "params": params}
        for case in cases:
            times = race(contest.jobs(case), device)
            for name, (low, median, high) in times.items():
                figures = {"ms": median, "ms_q25": low, "ms_q75": high, "ratio": median / times["bnflow"][1]}
                yield label | case._asdict() | {"contender": name, **figures, "threads": threads, **machine(device)}
            advance()
