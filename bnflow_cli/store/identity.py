"""What is known of a run before it is trained, and the two files that every run has. Nothing here imports torch."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

from bnflow_cli.data.frames import csv_bytes, typed_table
from bnflow_cli.store.metrics import TRAIN, Metrics
from bnflow_cli.store.runs import FORMAT_VERSION, Files
from bnflow_cli.training.dataset import Dataset, short_hash
from bnflow_cli.training.settings import Settings

HASHES = ("code", "plugin", "graph_id", "data_id", "train_id")
FOLDERS_WITHOUT_FIGURES = {"cli", "api", "benchmarks", "reports", "sweeps"}


@cache
def code_version() -> str:
    """Return a hash of the source that decides a run's figures."""
    package = Path(__file__).parents[1]
    sources = [
        path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in FOLDERS_WITHOUT_FIGURES
    ]
    return short_hash("".join(path.read_text(encoding="utf-8") for path in sorted(sources)).encode())


@dataclass(frozen=True)
class Planned:
    """A fit that is ready to be made."""

    data: Dataset
    settings: Settings

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hashes that, with the settings, tell this run from every other."""
        return {
            "code": code_version(),
            "plugin": self.settings.entry.source_id(),
            "graph_id": self.data.graph_id,
            "data_id": self.data.data_id,
            "train_id": self.data.train_id,
        }

    @cached_property
    def name(self) -> str:
        """The name of the run's folder, which is safe in a path whatever the graph is called."""
        identity = json.dumps([self.hashes, asdict(self.settings), self.data.test_id], sort_keys=True)
        words = (re.sub(r"[^A-Za-z0-9_-]+", "_", name) for name in (self.data.spec.name, self.settings.model))
        safe = (word.strip("_-")[:40] or "unnamed" for word in words)
        return "-".join([*safe, f"seed{self.settings.seed}", short_hash(identity.encode())])

    @property
    def row(self) -> Metrics:
        """The part of the run's metrics that training does not change."""
        splits = self.data.splits
        return {name: getattr(self.settings, name) for name in ("model", "task", "structure", "seed", "device")} | {
            "graph": self.data.spec.name,
            "n_train": sum(map(len, splits.fitted)),
            "n_dropped": splits.n_dropped,
            "n_test": len(splits.test),
            "test_id": self.data.test_id,
            "backend": self.settings.options["backend"],
        }


def record_files(settings: Settings, metrics: Metrics, error: str | None, record: Mapping[str, object]) -> Files:
    """Return metrics.csv and run.json, which is written last. `record` holds the hashes, and whatever else is known."""
    whole = {"format": FORMAT_VERSION, "created": time.time(), "error": error, "settings": asdict(settings), **record}
    return {
        "metrics.csv": csv_bytes(typed_table([metrics], TRAIN).drop(columns="run")),
        "run.json": json.dumps(whole, indent=1).encode(),
    }
