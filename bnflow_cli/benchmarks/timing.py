"""Timing several contenders at one job."""

import math
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

Timed = Callable[[], object]
Figures = dict[str, dict[str, float | None]]  # by contender, and then by column

FIRST_ROWS = 100
GROWTH = 4
# A call that takes this much longer for GROWTH times the rows has little fixed cost left.
LINEAR = 3
PATIENCE = 5  # times the limit, for a contender's first call
SHORTEST_TIMING = 0.02
SLOW_SECONDS = 0.05
ROUNDS = 7
ROUNDS_IF_SLOW = 3


class Entrant(NamedTuple):
    """A call that is ready to be timed."""

    call: Timed
    rows: int
    seconds: float  # of a trial call


class OutOfTime(Exception):
    """A `Deadline` has passed."""


class Deadline(TorchFunctionMode):
    """Ends torch code at its next layer once the time is up."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.end = time.perf_counter() + seconds

    def __torch_function__(
        self, function: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        # Raising from any function could leave autograd switched off.
        if function is torch.nn.functional.linear and time.perf_counter() > self.end:
            raise OutOfTime
        return function(*args, **(kwargs or {}))


def seconds_per_call(call: Timed, count: int, device: torch.device) -> float:
    """Return the mean time of so many calls, once the device has finished them."""
    started = time.perf_counter()
    for _ in range(count):
        call()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / count


def warmed(call: Timed, rows: int, device: torch.device) -> Entrant:
    """Make the first few calls, in which code is compiled and captured."""
    seconds = seconds_per_call(call, 1, device)
    if seconds < SLOW_SECONDS:
        seconds = min(seconds, *(seconds_per_call(call, 1, device) for _ in range(3)))
    return Entrant(call, rows, seconds)


def within_limit(
    call_for: Callable[[int], Timed], rows: int, limit: float, device: torch.device, compiles: bool
) -> Entrant | None:
    """Return the call for all the rows or, if it would pass `limit` seconds, for enough that its time is linear.

    Return None if even a first call on a few rows takes too long, unless that call `compiles` kernels.
    """
    count = min(rows, FIRST_ROWS)
    call = call_for(count)
    try:
        with Deadline(math.inf if compiles else PATIENCE * limit):
            call()
    except OutOfTime:
        return None
    entrant = warmed(call, count, device)
    before = math.inf
    while count < rows:
        seconds = entrant.seconds
        linear = seconds > LINEAR * before and seconds * GROWTH > min(limit, 1)
        if seconds * rows / count <= limit:
            count = rows
        elif linear or seconds > PATIENCE * limit:
            break
        else:
            count = min(rows, GROWTH * count)
        before = seconds
        entrant = warmed(call_for(count), count, device)
    return entrant


def race(entrants: Mapping[str, Entrant], rows: int, device: torch.device) -> Figures:
    """Return each one's quartiles in ms, for `rows` rows. They take turns, so that a busy spell slows them alike."""
    times = defaultdict(list)
    for done in range(ROUNDS):
        for name, (call, timed_rows, seconds) in entrants.items():
            if done < ROUNDS_IF_SLOW or seconds < SLOW_SECONDS:
                count = math.ceil(SHORTEST_TIMING / seconds)
                times[name].append(1000 * seconds_per_call(call, count, device) * rows / timed_rows)
    figures = {}
    for name, entrant in entrants.items():
        low, median, high = np.quantile(times[name], [0.25, 0.5, 0.75])
        figures[name] = {"ms": median, "ms_q25": low, "ms_q75": high, "timed_rows": entrant.rows}
    return figures


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(": ")[2]
    return platform.processor() or platform.machine()


def machine(device: torch.device) -> dict[str, str]:
    """Describe the hardware and the libraries that a timing depends on."""
    on_gpu = device.type == "cuda"
    versions = []
    for package in ("torch", "triton" if on_gpu else "numba", "zuko", "causalflows", "strnn"):
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return {"hardware": torch.cuda.get_device_name(device) if on_gpu else _processor(), "versions": ", ".join(versions)}
