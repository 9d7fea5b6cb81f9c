"""Whole commands, each in a process of its own, beside a bare `import torch`. This file types them as a user does."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import pandas as pd
import torch

from bnflow_cli.benchmarks.timing import Figures, Timed, race, warmed
from bnflow_cli.data.batch import Batch
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.spec import dump_spec
from bnflow_cli.models.randomness import CPU
from bnflow_cli.network import Network
from bnflow_cli.store.runs import Run, latest_run
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Settings

REPORTED_RUNS = 500
TRAIN_COMMAND = "train --epochs 1"


def _python(*words: str) -> None:
    env = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    quiet = subprocess.DEVNULL
    done = subprocess.run([sys.executable, *words], env=env, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE)
    if done.returncode:
        raise RunFailed(f"{' '.join(words)} failed: {done.stderr.decode(errors='replace').strip()}")


def _command(line: str, folder: Path) -> Timed:
    """Return a call of bnflow. In its line, @ stands for the folder."""
    words = (str(folder / word[1:]) if word.startswith("@") else word for word in line.split())
    return partial(_python, "-m", "bnflow_cli", *words)


def _lines(settings: Settings, rows: int) -> dict[str, str]:
    common = f"--results @ --device {settings.device}"
    train = f"train --graph @graph.yaml --data @rows.csv --model {settings.model} --task {settings.task} {common}"
    for name, value in settings.options.items():
        if value is not None and name != "backend":
            train += f" --set {name}={value}"
    if settings.entry.updates:
        train += " --epochs 1"
    return {
        TRAIN_COMMAND: train,
        "invert": f"invert latest {common}",
        "--help": "--help",
        "list": "list",
        "graph": "graph @graph.yaml",
        f"report on {REPORTED_RUNS} runs": "report --all --results @many",
        "sample --n 10": f"sample latest --n 10 {common}",
        "sample --n 10 --backend reference": f"sample latest --n 10 --backend reference {common}",
        f"sample --n {rows}": f"sample latest --n {rows} {common}",
        "score": f"score latest --data @rows.csv {common}",
    }


def _copy_many_times(run: Run, folder: Path) -> None:
    """Make copies that count as 100 settings with five seeds each."""
    for number in range(REPORTED_RUNS):
        copy = shutil.copytree(run.folder, folder / str(number), ignore=shutil.ignore_patterns("*.safetensors"))
        settings = run.record["settings"] | {"seed": number % 5, "lr": 1 / (1 + number // 5)}
        (copy / "run.json").write_text(json.dumps(run.record | {"settings": settings}), encoding="utf-8")


def _race(calls: Mapping[str, Timed]) -> Figures:
    figures = race({name: warmed(call, 1, CPU) for name, call in calls.items()}, 1, CPU)
    return {name: times | {"timed_rows": None} for name, times in figures.items()}


def time_commands(data: Dataset, settings: Settings, rows: int) -> Iterator[tuple[str, Figures]]:
    """Time each command on a table of so many rows, and then the steps that `train` adds to its loop."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        table = folder / "rows.csv"
        names = list(data.columns.names)
        data.splits.train[names].sample(rows, replace=True, random_state=0).to_csv(table, index=False)
        (folder / "graph.yaml").write_text(dump_spec(data.spec, include_data=False), encoding="utf-8")
        commands = {label: _command(line, folder) for label, line in _lines(settings, rows).items()}
        commands[TRAIN_COMMAND]()
        commands["invert"]()
        run = latest_run(folder)
        _copy_many_times(run, folder / "many" / "runs")
        figures = _race(commands | {"import torch": partial(_python, "-c", "import torch")})
        for label in commands:
            yield label, {"bnflow": figures[label], "import torch": figures["import torch"]}

        read = partial(read_table, table, names, text=data.columns.text)
        yield "read the table", _race({"bnflow": read, "pandas": partial(pd.read_csv, table)})
        network = Network.from_run(run, settings.device)
        network.attachments.clear()  # only the model is timed as it is saved, and not its studies
        steps: dict[str, Timed] = {
            "evaluate the test rows": partial(network.objective.measures, Batch(network.test_rows)),
            "save a run": partial(network.save, folder / "saved"),
            "load a run": partial(Network.from_run, run, settings.device),
        }
        for label, times in _race(steps).items():
            yield label, {"bnflow": times}
