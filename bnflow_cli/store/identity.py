"""What is known of a run before it is trained. Nothing here imports torch."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bnflow_cli.store import runs as store
from bnflow_cli.store.tables import TRAIN, csv_bytes, typed_table
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Settings


@dataclass(frozen=True)
class Planned:
    data: Dataset
    settings: Settings

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "code": store.code_version(),
            "plugin": self.settings.entry.source_id(),
            "graph_id": self.data.graph_id,
            "data_id": self.data.data_id,
            "train_id": self.data.train_id,
            "settings": self.settings.model_dump(),
        }

    @property
    def name(self) -> str:
        named = self.identity | {"test_id": self.data.test_id}
        return store.run_name(self.data.spec.name, self.settings.model, self.settings.seed, named)

    @property
    def row(self) -> dict[str, Any]:
        splits = self.data.splits
        return self.settings.model_dump(include={"model", "task", "structure", "seed", "device"}) | {
            "graph": self.data.spec.name,
            "n_train": len(splits.train),
            "n_dropped": splits.n_dropped,
            "n_test": len(splits.test),
            "test_id": self.data.test_id,
            "backend": self.settings.options["backend"],
        }

    def files(self, figures: dict[str, Any], error: str | None, record: dict[str, Any]) -> dict[str, bytes]:
        """The two that every run has. run.json is saved last."""
        row = self.row | figures | {"status": "failed" if error else "ok"}
        whole = {"format": store.FORMAT, "created": time.time(), "error": error, **self.identity, **record}
        return {
            "metrics.csv": csv_bytes(typed_table([row], TRAIN).drop(columns="run")),
            "run.json": json.dumps(whole, indent=1).encode(),
        }
