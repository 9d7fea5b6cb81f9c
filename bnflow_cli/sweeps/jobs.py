"""What a worker does. A job carries all that it needs and gives back files, so no disk need be shared."""

import hashlib
import json
import logging
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

from bnflow_cli.api.invert import invert, parse_options
from bnflow_cli.data.reading.sources import Table
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError, RunFailed, did_you_mean, located
from bnflow_cli.models.entry import Model, Option
from bnflow_cli.models.registry import MODELS
from bnflow_cli.store import runs as store
from bnflow_cli.store.identity import Planned
from bnflow_cli.store.tables import csv_bytes
from bnflow_cli.sweeps.recipe import STEPS
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Settings

Files = dict[str, bytes]
MODEL_FILES = ("run.json", "graph.yaml", "weights.safetensors", "test_rows.safetensors")
QUICK_INVERTED_ROWS, QUICK_MI_NODES = 10, 20
# torch has one random generator for each process, so jobs in threads would disturb each other's figures.
_ONE_AT_A_TIME = threading.Lock()


class Done(NamedTuple):
    files: Files
    messages: list[str]


@dataclass(frozen=True)
class Step:
    name: str
    options: dict[str, Any]
    true_rows: Any = None  # for mutual information, where the graph cannot simulate them


def make_step(name: str, given: dict[str, Any], data: Dataset, settings: Settings, reading: Any, quick: bool) -> Step:
    if name not in STEPS:
        raise InputError(f"then: unknown step {name!r}.{did_you_mean(name, STEPS)}")
    with located(f"then: {name}"):
        options: dict[str, Any] = {
            key: ",".join(map(str, value)) if isinstance(value, list) else str(value) for key, value in given.items()
        }
        for key in options.keys() - STEPS[name]:
            raise InputError(f"unknown option {key!r}.{did_you_mean(key, STEPS[name])}")
        if name == "invert":
            alphas = parse_options(options.get("method"), options.get("alpha"))[1]
            options["rows"] = Option(0, "the rows to invert").parse(options.get("rows", 100), "rows")
            if quick:
                options |= {"alpha": [min(alphas, key=lambda alpha: abs(alpha - 1))], "rows": QUICK_INVERTED_ROWS}
            return Step(name, options)
        spec = data.spec
        if not (settings.entry.latent or settings.task == "inference"):
            raise InputError(f"{settings.model} has no latents to infer. Put the step under per-model.")
        mi = Option(False, "", bool).parse(options.get("mi", False), "mi")
        mi = mi and not (quick and len(spec.dag.nodes) > QUICK_MI_NODES)
        if not mi or spec.complete:
            return Step(name, {"mi": mi})
        table = Table.of(reading.get("data") or str(spec.data), reading.get("rename"), spec.na, spec.columns)
        return Step(name, {"mi": mi}, read_table(table, spec.dag.nodes))


def _digests(folder: Path, names: Any) -> dict[str, str]:
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}


def is_done(folder: Path, step: Step) -> bool:
    """With these options, and with no later study in its place."""
    try:
        receipt = json.loads((folder / f"step-{step.name}.json").read_bytes())
        return receipt == {"options": step.options, "files": _digests(folder, receipt["files"])}
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _in_worker(code: str, entry: Model, work: Callable[[], Files]) -> Done:
    if store.code_version() != code:
        raise RunFailed("the worker has another version of bnflow. Install the same one on every machine.")
    from bnflow_cli.training.loop import torch_threads

    log, heard = logging.getLogger("bnflow"), BufferingHandler(1_000)
    with _ONE_AT_A_TIME, torch_threads(1):
        MODELS[entry.name] = entry  # a plugin's model travels with the job
        log.addHandler(heard)
        try:
            return Done(work(), [record.getMessage() for record in heard.buffer])
        finally:
            log.removeHandler(heard)


def _train(planned: Planned) -> Files:
    from bnflow_cli.fitting import make_run

    return make_run(planned)


def _follow(files: Files, step: Step, device: str) -> Files:
    from bnflow_cli.api.latents import latents

    with tempfile.TemporaryDirectory() as name:
        store.save(folder := Path(name) / "run", files)
        if step.name == "invert":
            invert(folder, device=device, **step.options)
        else:
            store.save(folder, {"latents.csv": csv_bytes(latents(folder, device=device).drop(columns="run"))})
            if step.options["mi"]:
                latents(folder, mi=True, data=step.true_rows, device=device)
        made = {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.name not in files}
        receipt = {"options": step.options, "files": _digests(folder, made)}
    return made | {f"step-{step.name}.json": json.dumps(receipt, indent=1).encode()}


def training(planned: Planned) -> Callable[[], Done]:
    return partial(_in_worker, planned.identity["code"], planned.settings.entry, partial(_train, planned))


def following(planned: Planned, folder: Path, step: Step) -> Callable[[], Done]:
    files = {}
    for name in MODEL_FILES:
        with store.Run(folder).reading(name) as path:
            files[name] = path.read_bytes()
    work = partial(_follow, files, step, planned.settings.device)
    return partial(_in_worker, planned.identity["code"], planned.settings.entry, work)
