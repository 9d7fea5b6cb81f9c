"""Running jobs so that one that kills its process costs no other: here, or on a dask cluster."""

import logging
import os
import signal
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.options import spell
from bnflow_cli.sweeps.jobs import Done, Job

if TYPE_CHECKING:
    import distributed
    import loky

ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
CONNECT_SECONDS = 15


class Lost(NamedTuple):
    """This stands for the result of a job that raised an error, or whose process died."""

    reason: str


def _lost(error: BaseException) -> Lost:
    return Lost(str(error) if isinstance(error, InputError | RunFailed) else f"{type(error).__name__}: {error}")


def _serve(parent: int) -> None:
    """A worker leaves stdout and Ctrl-C to its parent, and ends with it."""
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the processes that start now from importing a user's random.py in place of the real module."""
    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = before  # empty counts as not set


class Processes:
    """Workers on this machine. Each is a pool of its own, as a pool loses all its jobs when one worker dies."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.pools: dict[int, loky.ProcessPoolExecutor] = {}  # by slot, each started when it is first needed

    def _submit(self, slot: int, job: Job) -> futures.Future[Done]:
        import loky

        with _safe_path():
            if slot not in self.pools:
                parent = os.getpid()
                self.pools[slot] = loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(parent,), env=ONE_CORE)
            return self.pools[slot].submit(job)

    def results(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Done | Lost]]:
        """Yield each job's number and result, as they come."""
        waiting = deque(range(len(jobs)))
        free = list(range(self.count))
        running: dict[futures.Future[Done], tuple[int, int]] = {}
        while waiting or running:
            while waiting and free:
                number = waiting.popleft()
                slot = free.pop()
                running[self._submit(slot, jobs[number])] = (number, slot)
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                number, slot = running.pop(future)
                free.append(slot)
                error = future.exception()
                if isinstance(error, futures.BrokenExecutor):
                    del self.pools[slot]
                    yield number, Lost("its process died, as it does when memory runs out.")
                else:
                    yield number, _lost(error) if error else future.result()

    def close(self) -> None:
        """End the processes."""
        for pool in self.pools.values():
            pool.shutdown(kill_workers=True)


def _cluster_result(future: "distributed.Future") -> Done | Lost:
    import distributed

    try:
        return future.result()
    except distributed.KilledWorker:
        return Lost("it killed each worker that ran it, as it does when memory runs out.")
    except (Exception, futures.CancelledError) as error:
        return _lost(error)


class Cluster:
    """A dask scheduler, which gives a dead worker's job to another, and gives up on a job that has killed several."""

    def __init__(self, address: str) -> None:
        if find_spec("distributed") is None:
            raise InputError(f"{spell('scheduler')} needs dask distributed: pip install '.[cluster]'")
        import dask
        import distributed

        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})  # a job carries its rows
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{spell('scheduler', address)}: cannot connect ({str(error).rstrip('.')}).") from None

    def results(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Done | Lost]]:
        """Yield each job's number and result, as they come."""
        waiting = deque(range(len(jobs)))
        running: dict[distributed.Future, int] = {}
        had_workers = True
        while waiting or running:
            if self.client.status != "running":
                raise RunFailed("the scheduler has gone. The finished runs are kept: run the recipe again to go on.")
            threads = sum(self.client.nthreads().values())
            if had_workers and not threads:
                logging.getLogger("bnflow").warning("The scheduler has no workers. Waiting for one.")
            had_workers = threads > 0
            while waiting and len(running) <= 2 * threads:  # all at once, their rows would fill the scheduler
                number = waiting.popleft()
                running[self.client.submit(jobs[number], key=f"bnflow-{uuid.uuid4().hex}", priority=-number)] = number
            ended = [future for future in running if future.done()]
            if not ended:
                time.sleep(0.25)
            for future in ended:
                result = _cluster_result(future)
                if self.client.status == "running":
                    yield running.pop(future), result

    def close(self) -> None:
        """Leave the scheduler, which drops the jobs."""
        self.client.close()


Workers = Processes | Cluster
