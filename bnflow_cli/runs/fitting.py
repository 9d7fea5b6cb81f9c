"""Making one run: prepare the rows, train, measure on the test rows, store."""

import hashlib
import json
import logging
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.latent_variants import with_latent_structure
from bnflow_cli.graph.spec import dump_spec
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.models.entry import BUDGETS
from bnflow_cli.runs import store
from bnflow_cli.runs.columns import TRAIN, csv_bytes, typed_table
from bnflow_cli.runs.dataset import Dataset
from bnflow_cli.runs.settings import Settings
from bnflow_cli.runs.trained import Trained, find_device
from bnflow_cli.training.loop import History, fit, mean_loss, seeded, with_cell_noise
from bnflow_cli.training.schedules import make_schedule

log = logging.getLogger("bnflow")


def _mean_and_error(values: Any) -> tuple[float, float | None]:
    return values.mean(), values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None


def _rows(data: Dataset, part: str) -> Tensor:
    return torch.from_numpy(data.parts[part].rows)


def _train(model: Trained, data: Dataset, history: History, label: str) -> None:
    settings, objective = model.settings, model.objective
    train, valid = (_rows(data, part).to(model.device) for part in ("train", "valid"))
    valid = valid[torch.tensor(data.tame_validation).expand(len(valid))]
    widths = train.new_tensor(data.columns.cell_widths) if data.columns.discrete else None
    if not settings.entry.updates:
        started = time.perf_counter()
        objective.flow.fit(with_cell_noise(train, widths))  # type: ignore[union-attr, operator]
        history.seconds = time.perf_counter() - started
        return
    per_epoch = math.ceil(len(train) / settings.batch_size)
    schedule = make_schedule(
        settings.schedule, settings.lr, settings.epochs, settings.patience, per_epoch, settings.entry.updates
    )
    fit(objective, train, valid, widths, schedule, settings.batch_size, settings.weight_decay, history, label)


def _measure(model: Trained, data: Dataset) -> dict[str, Any]:
    objective = model.objective
    figures = {
        "val_loss": mean_loss(objective, _rows(data, "valid").to(model.device))
        - data.parts["valid"].log_jacobian.mean()
    }
    with seeded(0, model.device):
        measures = objective.measures(_rows(data, "test"))
        if model.settings.entry.latent:
            figures["inactive"] = model.activity["inactive"].sum()
    by_row = {name: values.numpy() - data.parts["test"].log_jacobian for name, values in measures.items()}
    figures |= {name: values.mean() for name, values in by_row.items()}
    if not np.isfinite(list(figures.values())).all():
        raise RunFailed(
            "a held-out row lies too far from the training rows to have a finite density. Check for wild values."
        )
    if "nll" in by_row:
        figures["nll_se"] = _mean_and_error(by_row["nll"])[1]
        figures["nll_z"] = figures["nll"] - data.log_z_units
    if data.oracle is not None:
        figures["oracle"] = data.oracle.mean()
        figures["excess"], figures["excess_se"] = _mean_and_error(
            by_row.get("nll", by_row.get("neg_elbo")) - data.oracle
        )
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
        "plugin": settings.entry.source_id(),
        "graph_id": hashlib.sha256(dump_spec(spec, include_data=False).encode()).hexdigest()[:12],
        "data_id": data.data_id,
        "settings": settings.model_dump(),
    }
    path = folder / store.run_name(spec.name, settings.model, settings.seed, identity)
    history, error = History(), None
    with seeded(settings.seed, device):
        vary = with_latent_structure if settings.entry.latent else with_structure
        structure = vary(spec.dag, settings.structure, settings.seed)
        model = Trained.untrained(spec, settings, structure, dict(settings.options), data.columns, _rows(data, "test"))
        model.objective.to(device)
        row = settings.model_dump(include={"model", "task", "structure", "seed", "device"}) | {
            "graph": spec.name,
            "params": _count_parameters(model),
            "n_train": len(splits.train),
            "n_dropped": splits.n_dropped,
            "n_test": len(splits.test),
            "test_id": data.test_id,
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
    if settings.entry.latent and not error:
        tables["latents.csv"] = csv_bytes(model.activity)
    store.save(path, model.files() | tables | {"run.json": json.dumps(record, indent=1).encode()})
    return {"run": str(path), **row}
