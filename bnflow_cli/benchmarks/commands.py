"""Whole commands, each in a process of its own, beside a bare `import torch`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from bnflow_cli.benchmarks.timing import Job, race, warmed
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.spec import dump_spec
from bnflow_cli.network import Trained
from bnflow_cli.store import runs as store
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Settings

REPORTED_RUNS = 500
CPU = torch.device("cpu")
Figures = dict[str, dict[str, Any]]


def _python(*words: str) -> None:
    env = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    quiet = subprocess.DEVNULL
    done = subprocess.run([sys.executable, *words], env=env, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE)
    if done.returncode:
        raise RunFailed(f"{' '.join(words)} failed: {done.stderr.decode(errors='replace').strip()}")


def _many_runs(run: store.Run, folder: Path) -> None:
    """Copies that count as 100 settings with five seeds each."""
    for number in range(REPORTED_RUNS):
        copy = Path(shutil.copytree(run.folder, folder / str(number), ignore=shutil.ignore_patterns("*.safetensors")))
        settings = run.record["settings"] | {"seed": number % 5, "lr": 1 / (1 + number // 5)}
        (copy / "run.json").write_text(json.dumps(run.record | {"settings": settings}), encoding="utf-8")


def _race(jobs: dict[str, Job]) -> Figures:
    figures = race({name: warmed(job, 1, CPU) for name, job in jobs.items()}, 1, CPU)
    return {name: own | {"timed_rows": None} for name, own in figures.items()}


def time_commands(data: Dataset, settings: Settings, rows: int) -> Iterator[tuple[str, Figures]]:
    """Each command on a table of `rows` rows, then the steps that `train` adds to its loop. @ is a scratch folder."""
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), data.splits.train[list(data.columns.names)]
        (folder / "graph.yaml").write_text(dump_spec(data.spec, include_data=False), encoding="utf-8")
        table.sample(rows, replace=True, random_state=0).to_csv(folder / "rows.csv", index=False)
        own = (
            f"--set {key}={value}" for key, value in settings.options.items() if value is not None and key != "backend"
        )
        stored = f"--results @ --device {settings.device}"
        train = f"train --graph @graph.yaml --data @rows.csv --model {settings.model} --task {settings.task}"
        lines = {
            "train --epochs 1": " ".join([train, *own, stored]) + " --epochs 1" * bool(settings.entry.updates),
            "invert": f"invert latest {stored}",
            "--help": "--help",
            "list": "list",
            "graph": "graph @graph.yaml",
            f"report on {REPORTED_RUNS} runs": "report --all --results @many",
            "sample --n 10": f"sample latest --n 10 {stored}",
            "sample --n 10 --backend reference": f"sample latest --n 10 --backend reference {stored}",
            f"sample --n {rows}": f"sample latest --n {rows} {stored}",
            "score": f"score latest --data @rows.csv {stored}",
        }
        words = {
            label: [str(folder / w[1:]) if w[0] == "@" else w for w in line.split()] for label, line in lines.items()
        }
        jobs: dict[str, Job] = {label: partial(_python, "-m", "bnflow_cli", *own) for label, own in words.items()}
        for label in list(jobs)[:2]:
            jobs[label]()
        run = store.latest_run(folder)
        _many_runs(run, folder / "many" / "runs")
        figures = _race(jobs | {"import torch": partial(_python, "-c", "import torch")})
        yield from ((label, {"bnflow": figures[label], "import torch": figures["import torch"]}) for label in jobs)

        path, model = folder / "rows.csv", Trained.load(run, settings.device)
        readers = partial(read_table, path, data.columns.names, text=data.columns.text), partial(pd.read_csv, path)
        yield "read the table", _race(dict(zip(("bnflow", "pandas"), readers, strict=True)))
        steps: dict[str, Job] = {
            "evaluate the test rows": partial(model.objective.measures, model.test_rows),
            "save a run": lambda: store.save(folder / "saved", model.files()),
            "load a run": partial(Trained.load, run, settings.device),
        }
        yield from ((label, {"bnflow": own}) for label, own in _race(steps).items())


def time_once(job: Job, rows: int) -> Figures:
    """For a job of many seconds."""
    started = time.perf_counter()
    job()
    return {"bnflow": {"ms": 1000 * (time.perf_counter() - started), "timed_rows": rows}}
