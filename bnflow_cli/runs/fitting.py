"""Making one run: prepare the rows, train, measure on the test rows, store."""

import hashlib
import json
import logging
import math
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.splits import Splits
from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.distributions import log_density
from bnflow_cli.graph.spec import Spec, dump_spec
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.models.entry import BUDGETS
from bnflow_cli.runs import store
from bnflow_cli.runs.columns import TRAIN, csv_bytes, typed_table
from bnflow_cli.runs.settings import Settings
from bnflow_cli.runs.trained import Trained, find_device
from bnflow_cli.training.loop import History, fit, mean_loss, seeded
from bnflow_cli.training.schedules import make_schedule

log = logging.getLogger("bnflow")


class Encoded(NamedTuple):
    rows: Tensor
    log_jacobian: Any  # each row's, from the data's units to the model's


@dataclass(frozen=True)
class Dataset:
    """The rows in the model's units. Every seed shares them."""

    spec: Spec
    splits: Splits
    columns: Columns
    split_seed: int

    def _encode(self, part: str) -> Encoded:
        frame = getattr(self.splits, part)
        noisy = self.columns.discrete and part != "train"
        offsets = self.columns.held_out_offsets(len(frame), self.split_seed, part) if noisy else None
        values, log_jacobian = self.columns.encode(frame, offsets)
        return Encoded(torch.from_numpy(values).float(), log_jacobian.sum(1))

    @cached_property
    def parts(self) -> dict[str, Encoded]:
        return {part: self._encode(part) for part in ("train", "valid", "test")}

    @cached_property
    def data_id(self) -> str:
        digest = hashlib.sha256(json.dumps(self.columns.to_dict()).encode())
        for part in self.parts.values():
            digest.update(part.rows.numpy().tobytes() + b"|")
        return digest.hexdigest()[:12]

    @cached_property
    def oracle(self) -> Any:
        """The true model's negative log-density of each test row, where it is known."""
        if not self.spec.complete or self.columns.discrete:
            return None
        values = {name: self.splits.test[name].to_numpy() for name in self.columns.names}
        with np.errstate(all="ignore"):
            nll = -log_density(self.spec, values)
        return nll if np.isfinite(nll).all() else None


def _mean_and_error(values: Any) -> tuple[float, float | None]:
    return values.mean(), values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None


def _train(model: Trained, data: Dataset, history: History, label: str) -> None:
    settings, objective = model.settings, model.objective
    train, valid = (data.parts[part].rows.to(model.device) for part in ("train", "valid"))
    widths = train.new_tensor(data.columns.cell_widths) if data.columns.discrete else None
    if not settings.entry.updates:
        started = time.perf_counter()
        objective.flow.fit(train if widths is None else train + (torch.rand_like(train) - 0.5) * widths)  # type: ignore[union-attr, operator]
        history.seconds = time.perf_counter() - started
        return
    per_epoch = math.ceil(len(train) / settings.batch_size)
    schedule = make_schedule(
        settings.schedule, settings.lr, settings.epochs, settings.patience, per_epoch, settings.entry.updates
    )
    fit(objective, train, valid, widths, schedule, settings.batch_size, settings.weight_decay, history, label)


def _measure(model: Trained, data: Dataset) -> dict[str, Any]:
    objective, valid, test = model.objective, data.parts["valid"], data.parts["test"]
    nll = -objective.evaluate(objective.log_prob, test.rows).numpy() - test.log_jacobian
    figures: dict[str, Any] = {"val_loss": mean_loss(objective, valid.rows) - valid.log_jacobian.mean()}
    if not np.isfinite([*figures.values(), nll.sum()]).all():
        raise RunFailed(
            "a held-out row lies too far from the training rows to have a finite density. Check for wild values."
        )
    figures["nll"], figures["nll_se"] = _mean_and_error(nll)
    figures["nll_z"] = figures["nll"] - np.log(data.splits.reference_sd).sum()
    if data.oracle is not None:
        figures["oracle"] = data.oracle.mean()
        figures["excess"], figures["excess_se"] = _mean_and_error(nll - data.oracle)
    return figures


def _count_parameters(model: Trained) -> int:
    count, asked = sum(p.numel() for p in model.objective.trainable), model.settings.options
    budget = asked.get("budget") or (BUDGETS["small"] if "budget" in asked and not asked.get("blocks") else math.inf)
    if count > budget:
        log.warning(
            "The model has %s parameters, over the budget of %s: no smaller one fits this graph and these options.",
            f"{count:,}",
            f"{budget:,}",
        )
    return count


def make_run(data: Dataset, settings: Settings, folder: Path) -> dict[str, Any]:
    """Train and store one model, and give its row. A run that fails is stored too, with the reason."""
    spec, splits, device = data.spec, data.splits, find_device(settings.device)
    identity = {
        "code": store.code_version(),
        "graph_id": hashlib.sha256(dump_spec(spec, include_data=False).encode()).hexdigest()[:12],
        "data_id": data.data_id,
        "settings": settings.model_dump(),
    }
    path = folder / store.run_name(spec.name, settings.model, settings.seed, identity)
    history, error = History(), None
    with seeded(settings.seed, device):
        structure = with_structure(spec.dag, settings.structure, settings.seed)
        model = Trained.untrained(
            spec, settings, structure, dict(settings.options), data.columns, data.parts["test"].rows
        )
        model.objective.to(device)
        row = settings.model_dump(include={"model", "task", "structure", "seed", "device"}) | {
            "graph": spec.name,
            "params": _count_parameters(model),
            "n_train": len(splits.train),
            "n_dropped": splits.n_dropped,
            "n_test": len(splits.test),
            "test_id": splits.test_id,
            "backend": settings.options["backend"],
        }
        try:
            _train(model, data, history, f"{spec.name} {settings.model} seed {settings.seed}")
            row |= _measure(model, data)
        except RunFailed as failure:
            error = str(failure)
            log.error("seed %d: %s", settings.seed, error)
    row |= {"status": "failed" if error else "ok", "seconds": history.seconds}
    if history.epochs:
        row |= {"epochs": len(history.epochs), "updates": history.updates, "skipped": history.skipped}
    curve = pd.DataFrame(history.epochs, columns=["epoch", "seconds", "lr", "train_loss", "val_loss"])
    for column, part in (("train_loss", "train"), ("val_loss", "valid")):
        curve[column] -= data.parts[part].log_jacobian.mean()
    record = {"format": store.FORMAT, "created": time.time(), "error": error, **identity, **model.record()}
    tables = {"history.csv": csv_bytes(curve), "metrics.csv": csv_bytes(typed_table([row], TRAIN).drop(columns="run"))}
    store.save(path, model.files() | tables | {"run.json": json.dumps(record, indent=1).encode()})
    return {"run": str(path), **row}
