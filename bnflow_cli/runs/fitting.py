"""Making one run: train, and measure on the test rows."""

import logging
import math
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.latent_variants import with_latent_structure
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.models.entry import BUDGETS
from bnflow_cli.runs.columns import csv_bytes
from bnflow_cli.runs.dataset import Dataset
from bnflow_cli.runs.identity import Planned
from bnflow_cli.runs.settings import Learning
from bnflow_cli.runs.trained import Trained, find_device
from bnflow_cli.training.loop import History, fit, mean_loss, seeded, with_cell_noise
from bnflow_cli.training.schedules import Ramped, make_schedule
from bnflow_cli.training.structure.edges import as_dag, known_edges
from bnflow_cli.training.structure.methods import (
    FEWEST_ROWS,
    MAX_PARENTS,
    METHODS,
    MOST_COLUMNS,
    NORMALIZERS,
    usual_penalty,
)

log = logging.getLogger("bnflow")

PAIRED_ROWS, KEPT_SAMPLES = 1_000_000, 500


def _mean_and_error(values: Any) -> tuple[float, float | None]:
    return values.mean(), values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None


def _rows(data: Dataset, part: str) -> Tensor:
    return torch.from_numpy(data.parts[part].rows)


def _usual_ramp(model: Trained) -> int:
    """Return the number of first updates over which the learning rate rises, where --ramp is not given."""
    entry = model.settings.entry
    if entry.ramp and model.options["blocks"] > 1:
        return entry.ramp
    return 0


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
    ramp = _usual_ramp(model) if settings.ramp is None else settings.ramp
    ramped = Ramped(schedule, ramp) if ramp else schedule
    fit(objective, train, valid, widths, ramped, settings.batch_size, settings.weight_decay, history, label)


def _measure(model: Trained, data: Dataset) -> tuple[dict[str, Any], Any]:
    """The run's figures, and each test row's term of the main one."""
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
    losses = by_row.get("nll", by_row.get("neg_elbo"))
    if data.oracle is not None:
        figures["oracle"] = data.oracle.mean()
        figures["excess"], figures["excess_se"] = _mean_and_error(losses - data.oracle)
    return figures, losses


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


def _learned(data: Dataset, how: Learning, seed: int) -> Dag:
    """From the training and validation rows. A category counts by its level's number."""
    from bnflow_cli.training.structure.learner import Learner

    names, encoded = data.columns.names, {part: own.rows for part, own in data.parts.items()}
    tables = (getattr(data.splits, part)[list(names)].dropna() for part in ("train", "valid"))
    numbers = {c.name: {level: k for k, level in enumerate(c.levels)} for c in data.columns.columns if c.text}
    train, valid = (
        table.assign(**{name: table[name].map(own) for name, own in numbers.items()}).to_numpy(float)
        for table in tables
    )
    if len(train) + len(valid) < FEWEST_ROWS or not 2 <= len(names) <= MOST_COLUMNS:
        raise InputError(f"learn takes 2 to {MOST_COLUMNS} columns, and at least {FEWEST_ROWS} whole rows.")
    learner = Learner(names, known_edges(names, (), (), ()), train, valid, encoded, data.columns.cell_widths)
    penalty = getattr(how, METHODS[how.learn][0])
    penalty = usual_penalty(how.learn, len(train) + len(valid), len(names)) if penalty is None else penalty
    options = how.learn, penalty, how.normalizer or NORMALIZERS[0], how.max_parents or MAX_PARENTS, how.effort
    return Dag(as_dag(names, learner.edges(seed, *options)).parents, data.spec.dag.latent)


def _for_reports(model: Trained, losses: Any) -> bytes:
    """Each test row's loss, to pair runs by; and samples to draw, since `report` has no torch to make them."""
    arrays = {"test_losses": torch.from_numpy(losses[:PAIRED_ROWS]).float().contiguous()}
    if model.settings.task == "density":
        count = min(KEPT_SAMPLES, 100 * KEPT_SAMPLES // len(model.columns.names))
        with suppress(RunFailed), torch.no_grad():
            arrays["samples"] = (
                model.objective.sample(count, torch.Generator(model.device).manual_seed(0)).cpu().contiguous()
            )
    return safetensors.torch.save(arrays)


def make_run(planned: Planned) -> dict[str, bytes]:
    """Train one model, and give its run's files. A run that fails has them too, with the reason."""
    data, settings = planned.data, planned.settings
    spec, device = data.spec, find_device(settings.device)
    history, error, files = History(), None, {}
    with seeded(settings.seed, device):
        if settings.learning:
            structure = _learned(data, settings.learning, settings.seed)
        else:
            vary = with_latent_structure if settings.entry.latent else with_structure
            structure = vary(spec.dag, settings.structure, settings.seed)
        model = Trained.untrained(spec, settings, structure, dict(settings.options), data.columns, _rows(data, "test"))
        model.objective.to(device)
        figures: dict[str, Any] = {"params": _count_parameters(model)}
        try:
            _train(model, data, history, f"{spec.name} {settings.model} seed {settings.seed}")
            measured, losses = _measure(model, data)
        except RunFailed as failure:
            error = str(failure)
        else:
            figures |= measured
            files["report.safetensors"] = _for_reports(model, losses)
    figures["seconds"] = history.seconds
    if history.epochs:
        figures |= {"epochs": len(history.epochs), "updates": history.updates, "skipped": history.skipped}
    curve = pd.DataFrame(history.epochs, columns=["epoch", "seconds", "lr", "train_loss", "val_loss"])
    for column, part in (("train_loss", "train"), ("val_loss", "valid")):
        curve[column] -= data.parts[part].log_jacobian.mean()
    files["history.csv"] = csv_bytes(curve)
    if settings.entry.latent and not error:
        files["latents.csv"] = csv_bytes(model.activity)
    return model.files() | files | planned.files(figures, error, model.record())
