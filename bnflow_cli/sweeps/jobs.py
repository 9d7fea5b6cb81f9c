"""What a worker does. A job carries all that it needs and gives back files, so no disk need be shared."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from typing import NamedTuple

from bnflow_cli import options
from bnflow_cli.errors import RunFailed
from bnflow_cli.models.entry import Model
from bnflow_cli.models.registry import MODELS
from bnflow_cli.store.identity import Planned, code_version
from bnflow_cli.store.runs import Files, Run
from bnflow_cli.sweeps.follow_ups import FollowUp

MODEL_FILES = ("run.json", "metrics.csv", "graph.yaml", "weights.safetensors", "test_rows.safetensors")
# A process has one logger, one spelling and one count of torch's threads, which jobs in its threads would share.
_ONE_AT_A_TIME = threading.Lock()


class Done(NamedTuple):
    """The files that a job made, and the messages that it logged."""

    files: Files
    messages: list[str]


@dataclass(frozen=True)
class Job:
    """Some work, with what a worker must know in order to do it as its parent would."""

    work: Callable[[], Files]
    code: str
    entry: Model  # a plugin's model travels with the job
    spelling: Callable[[str, object], str]

    def __call__(self) -> Done:
        """Do the work on one thread."""
        if code_version() != self.code:
            raise RunFailed("the worker has another version of bnflow. Install the same one on every machine.")
        from bnflow_cli.training.loop import torch_threads

        log = logging.getLogger("bnflow")
        heard = BufferingHandler(1_000)
        with _ONE_AT_A_TIME, torch_threads(1):
            MODELS[self.entry.name] = self.entry
            options.spelling = self.spelling
            log.addHandler(heard)
            try:
                return Done(self.work(), [record.getMessage() for record in heard.buffer])
            finally:
                log.removeHandler(heard)


def _train(planned: Planned) -> Files:
    from bnflow_cli.fitting import fit_network

    return fit_network(planned).files()


def _follow_up(model_files: Files, follow_up: FollowUp, device: str) -> Files:
    from bnflow_cli.network import Network

    files = follow_up.study(Network.from_run(Run.temporary(model_files), device))
    return files | follow_up.receipt(files)


def _job(planned: Planned, work: Callable[[], Files]) -> Job:
    return Job(work, planned.hashes["code"], planned.settings.entry, options.spelling)


def training_job(planned: Planned) -> Job:
    """Return the job that trains a run."""
    return _job(planned, partial(_train, planned))


def follow_up_job(planned: Planned, run: Run, follow_up: FollowUp) -> Job:
    """Return the job that studies a stored run."""
    model_files = {name: run.read(name) for name in MODEL_FILES}
    return _job(planned, partial(_follow_up, model_files, follow_up, planned.settings.device))
