"""Timing several contenders at one job."""

import math
import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

Job = Callable[[], Any]
Maker = Callable[[int], Job]  # the job for a number of rows

FIRST_ROWS, GROWTH = 100, 4
# A call that takes this much longer for GROWTH times the rows has little fixed cost left.
LINEAR = 3
PATIENCE = 5  # times the limit, for a contender's first call
SHORTEST_TIMING = 0.02
ROUNDS, ROUNDS_IF_SLOW, SLOW = 7, 3, 0.05


class Entrant(NamedTuple):
    job: Job
    rows: int
    seconds: float  # of a trial call


class OutOfTime(Exception):
    pass


class Deadline(TorchFunctionMode):
    """Ends torch code at its next layer once the time is up."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.end = time.perf_counter() + seconds

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Raising from any function could leave autograd switched off.
        if function is torch.nn.functional.linear and time.perf_counter() > self.end:
            raise OutOfTime
        return function(*args, **(kwargs or {}))


def seconds_per_call(job: Job, calls: int, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        job()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / calls


def warmed(job: Job, rows: int, device: torch.device) -> Entrant:
    seconds = seconds_per_call(job, 1, device)
    for _ in range(3):  # compiling and capturing take a few calls
        seconds = min(seconds, seconds_per_call(job, 1, device)) if seconds < SLOW else seconds
    return Entrant(job, rows, seconds)


def within_limit(make: Maker, rows: int, limit: float, device: torch.device, compiles: bool) -> Entrant | None:
    """The job on all the rows or, if that would pass `limit` seconds, on enough that its time is linear in them.

    None if even a first call on a few rows takes too long.
    """
    job = make(count := min(rows, FIRST_ROWS))
    try:
        with Deadline(math.inf if compiles else PATIENCE * limit):
            job()
    except OutOfTime:
        return None
    entrant, before = warmed(job, count, device), math.inf
    while entrant.rows < rows:
        whole = entrant.seconds * rows / entrant.rows
        linear = entrant.seconds > LINEAR * before and entrant.seconds * GROWTH > min(limit, 1)
        if whole > limit and (linear or entrant.seconds > PATIENCE * limit):
            break
        count = rows if whole <= limit else min(rows, GROWTH * entrant.rows)
        entrant, before = warmed(make(count), count, device), entrant.seconds
    return entrant


def race(entrants: Mapping[str, Entrant], rows: int, device: torch.device) -> dict[str, dict[str, float]]:
    """Each one's quartiles in ms, for `rows` rows. They take turns, so that a busy spell slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for done in range(ROUNDS):
        for name, (job, own_rows, seconds) in entrants.items():
            if done < ROUNDS_IF_SLOW or seconds < SLOW:
                calls = math.ceil(SHORTEST_TIMING / seconds)
                times[name].append(1000 * seconds_per_call(job, calls, device) * rows / own_rows)
    return {
        name: dict(zip(("ms_q25", "ms", "ms_q75"), np.quantile(own, [0.25, 0.5, 0.75]), strict=True))
        | {"timed_rows": entrants[name].rows}
        for name, own in times.items()
    }


def machine(device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.processor() or platform.machine()
    if device.type == "cpu":
        with suppress(OSError, StopIteration):
            lines = Path("/proc/cpuinfo").read_text().splitlines()
            name = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    versions = []
    for package in ("torch", "triton" if device.type == "cuda" else "numba", "zuko", "causalflows", "strnn"):
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return {"hardware": name, "versions": ", ".join(versions)}
