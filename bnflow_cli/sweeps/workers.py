"""Running jobs so that one that kills its process costs no other: here, or on a dask cluster."""

import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

from bnflow_cli.errors import InputError, RunFailed

Job = Callable[[], Any]
ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
CONNECT_SECONDS = 15


class Lost(NamedTuple):
    """In place of a job's result."""

    reason: str


class Workers(Protocol):
    def results(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's number and result, as they come."""

    def close(self) -> None: ...


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | RunFailed) else f"{type(error).__name__}: {error}"


def _serve(parent: int) -> None:
    """A worker leaves stdout and Ctrl-C to its parent, and ends with it."""
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Processes:
    """Each process is a pool of its own, as a pool loses all its jobs when one worker dies."""

    def __init__(self, count: int) -> None:
        self.pools: list[Any] = [None] * count

    def _submit(self, slot: int, job: Job) -> futures.Future[Any]:
        import loky

        if self.pools[slot] is None:
            self.pools[slot] = loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=ONE_CORE)
        return self.pools[slot].submit(job)

    def results(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        waiting, free = list(enumerate(jobs))[::-1], list(range(len(self.pools)))
        running: dict[futures.Future[Any], tuple[int, int]] = {}
        while waiting or running:
            while waiting and free:
                (number, job), slot = waiting.pop(), free.pop()
                running[self._submit(slot, job)] = number, slot
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                (number, slot), error = running.pop(future), future.exception()
                free.append(slot)
                if isinstance(error, futures.BrokenExecutor):
                    self.pools[slot] = None
                    yield number, Lost("its process died, as it does when memory runs out.")
                else:
                    yield number, Lost(_describe(error)) if error else future.result()

    def close(self) -> None:
        for pool in filter(None, self.pools):
            pool.shutdown(kill_workers=True)


class Cluster:
    """dask gives a dead worker's job to another, and gives up on one that has killed several."""

    def __init__(self, address: str) -> None:
        if find_spec("distributed") is None:
            raise InputError("--scheduler needs dask distributed: pip install '.[cluster]'")
        import dask
        import distributed

        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})  # a job carries its rows
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {address}: cannot connect ({str(error).rstrip('.')}).") from None

    def results(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        import distributed

        waiting, running, staffed = list(enumerate(jobs))[::-1], dict[Any, int](), True
        while waiting or running:
            if self.client.status != "running":
                raise RunFailed("the scheduler has gone. The finished runs are kept: run the recipe again to go on.")
            threads = sum(self.client.nthreads().values())
            if staffed and not threads:
                logging.getLogger("bnflow").warning("The scheduler has no workers. Waiting for one.")
            staffed = threads > 0
            while waiting and len(running) <= 2 * threads:  # all at once, their rows would fill the scheduler
                number, job = waiting.pop()
                running[self.client.submit(job, key=f"bnflow-{uuid.uuid4().hex}", priority=-number)] = number
            time.sleep(0 if any(future.done() for future in running) else 0.25)
            for future in [future for future in running if future.done()]:
                try:
                    result = future.result()
                except distributed.KilledWorker:
                    result = Lost("it killed each worker that ran it, as it does when memory runs out.")
                except (Exception, futures.CancelledError) as error:
                    result = Lost(_describe(error))
                if self.client.status == "running":
                    yield running.pop(future), result

    def close(self) -> None:
        self.client.close()
