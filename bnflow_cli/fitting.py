"""Fitting one model: build it, train it, and measure it on the rows that were held out."""

import logging
import math
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Protocol, cast

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.frames import csv_bytes
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.discovery.learn import learn_structure
from bnflow_cli.errors import RunFailed, listed
from bnflow_cli.kernels.backends import backend_in_use
from bnflow_cli.models.devices import find_device
from bnflow_cli.models.entry import BUDGETS
from bnflow_cli.models.families.gaussian import LinearGaussian
from bnflow_cli.models.layers import count_parameters
from bnflow_cli.models.randomness import new_generator, seeded
from bnflow_cli.models.registry import find_model
from bnflow_cli.network import Network
from bnflow_cli.store.identity import Planned
from bnflow_cli.studies.latents import activity
from bnflow_cli.studies.score import Scorer
from bnflow_cli.training.capabilities import with_posterior
from bnflow_cli.training.dataset import Dataset, Part
from bnflow_cli.training.loop import Epoch, History, Trainer, mean_loss
from bnflow_cli.training.objectives.base import Objective
from bnflow_cli.training.objectives.density import Density, FactorisedDensity, Roots
from bnflow_cli.training.roots import linked_roots
from bnflow_cli.training.schedules import Cosine, Plateau, Schedule, TrainingPlateau, shortest_cosine, usual_epochs
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import build_objective, task_of

KEPT_TEST_ROWS = 5_000
KEPT_LOSSES = 1_000_000
KEPT_SAMPLES = 500
CENSORED_ROUNDS = 30  # of drawing the censored values and fitting again
ROOTS_SHARE = 1 / 3  # of the usual epochs


class ClosedForm(Protocol):
    """The flow of a model that makes no updates."""

    def fit(self, x: Tensor) -> None:
        """Set every parameter from these rows."""


def fit_network(planned: Planned) -> Network:
    """Return the fitted model. If the fit failed, it has the reason as its `error`, and no figures."""
    data = planned.data
    settings = planned.settings
    device = find_device(settings.device)
    with seeded(settings.seed):
        network = _untrained(planned)
        generator = Generator().set_state(torch.get_rng_state())
    network.objective.to(device)
    _warn_if_over_budget(network)
    history = History()
    # A CUDA graph replays only the global generator, and a plugin's layers may draw from it.
    needs_global = device.type == "cuda" or not settings.entry.built_in
    try:
        with seeded(settings.seed, device) if needs_global else nullcontext(), torch.enable_grad():
            own_generator = None if device.type == "cuda" else generator
            val_loss = _train(network, data, history, own_generator)
            _fit_roots(network, data, history, own_generator)
        _measure(network, data, val_loss)
    except RunFailed as failure:
        network.error = str(failure)
    _record(network, data, history)
    return network


def _untrained(planned: Planned) -> Network:
    data = planned.data
    settings = planned.settings
    if settings.learning:
        structure = learn_structure(data, settings.learning, settings.seed)
    else:
        structure = task_of(settings).vary_structure(data.spec.dag, settings.structure, settings.seed)
    objective, options = build_objective(settings, data.spec, structure, data.columns)
    kept = torch.tensor(data.parts["test" if len(data.splits.test) else "train"].rows[:KEPT_TEST_ROWS])
    kept = kept[~kept.isnan().any(1)]
    metrics = planned.row | {"params": count_parameters(objective)}
    return Network(data.spec, settings, structure, data.columns, objective, options, kept, planned.hashes, metrics)


def _warn_if_over_budget(network: Network) -> None:
    asked = network.settings.options
    sized_by_budget = "budget" in asked and not asked.get("blocks")
    budget = asked.get("budget") or (BUDGETS["small"] if sized_by_budget else math.inf)
    count = count_parameters(network.objective)
    if count > budget:
        logging.getLogger("bnflow").warning(
            f"The model has {count:,} parameters, over the budget of {budget:,}: "
            "no smaller one fits this graph and these options."
        )


def _schedule(network: Network, rows: int) -> Schedule:
    settings = network.settings
    ramp = settings.ramp
    if ramp is None:
        ramp = settings.entry.ramp if (network.options.get("blocks") or 1) > 1 else 0
    if settings.schedule != "cosine":
        plateau = Plateau if settings.schedule == "plateau" else TrainingPlateau
        return plateau(settings.lr, settings.epochs, settings.patience, ramp)
    epochs = settings.epochs or usual_epochs(settings.entry.updates, math.ceil(rows / settings.batch_size))
    return Cosine(settings.lr, epochs, settings.patience, ramp)


def _fitted_rows(network: Network, data: Dataset) -> Batch:
    """Return the rows on which the final model is trained."""
    objective = network.objective
    return Batch.of(data.encode(pd.concat(data.splits.fitted), not objective.takes_cells).cells, objective.device)


def _parts(network: Network, data: Dataset) -> dict[str, Part]:
    return data.exact_parts if network.objective.takes_cells else data.parts


def _fit_in_closed_form(objective: Objective, rows: Batch, generator: Generator | None) -> None:
    if not (isinstance(objective, FactorisedDensity) and isinstance(objective.flow, LinearGaussian)):
        cast(ClosedForm, objective.flow).fit(objective.epoch_batch(rows, generator).values)
        return
    for _ in range(CENSORED_ROUNDS if rows.values.isnan().any() else 1):
        objective.flow.fit_cells(objective.epoch_batch(rows, generator), objective.conditionals.columns)


def _train(network: Network, data: Dataset, history: History, generator: Generator | None) -> float | None:
    """Train the model, and return its loss on the validation rows before it saw them."""
    settings = network.settings
    objective = network.objective
    train, valid = (Batch.of(_parts(network, data)[part].cells, objective.device) for part in ("train", "valid"))
    if not settings.entry.updates:
        started = time.perf_counter()
        _fit_in_closed_form(objective, _fitted_rows(network, data) if settings.all_rows else train, generator)
        history.seconds = time.perf_counter() - started
        return None if settings.all_rows else mean_loss(objective, valid)
    label = f"{data.spec.name} {settings.model} seed {settings.seed}"
    schedule = _schedule(network, len(train))
    trainer = Trainer(objective, schedule, settings.batch_size, settings.weight_decay, generator, history, label)
    trainer.averaged = settings.task == "density" and settings.options.get("averaged", settings.entry.averaged)
    objective.start_from(train)
    trainer.run(train, valid if data.deciding is None else valid[torch.from_numpy(data.deciding)])
    val_loss = mean_loss(objective, valid)
    if settings.all_rows:
        _train_again(network, trainer, _fitted_rows(network, data))
    return val_loss


def _fit_roots(network: Network, data: Dataset, history: History, generator: Generator | None) -> None:
    """Fit the joint distribution of any roots that depend on one another, against the word of the user's graph."""
    settings = network.settings
    density = network.objective
    if not isinstance(density, Density) or settings.entry.reach == "all" or settings.structure != "true":
        return
    links = None if data.simulated else linked_roots(network.structure, data.columns, pd.concat(data.splits.fitted))
    if links is None:
        return
    entry = find_model("grf-markov" if settings.entry.updates else "gaussian")
    epochs = usual_epochs(entry.updates, math.ceil(len(data.splits.train) / settings.batch_size))
    own = Settings(
        entry.name,
        options=entry.resolve({}, settings.options["backend"] if settings.entry.mixed else None),
        all_rows=settings.all_rows,
        epochs=math.ceil(min(settings.epochs or epochs, epochs) * ROOTS_SHARE),
        batch_size=settings.batch_size,
        seed=settings.seed,
    )
    columns = data.columns.only(links.nodes)
    with seeded(settings.seed):
        objective, options = build_objective(own, data.spec, links, columns)
    roots = replace(network, settings=own, structure=links, columns=columns, options=options)
    roots.objective = objective.to(density.device)
    started = time.perf_counter()
    _train(roots, replace(data, columns=columns), History(), generator)
    history.seconds += time.perf_counter() - started
    record = {"model": entry.name, "options": options, "structure": links.parents}
    places = list(map(data.columns.names.index, links.nodes))
    density.roots = Roots(cast(FactorisedDensity, roots.objective.eval()), places, record)
    kept = "joint distribution" if entry.updates else "linear dependence"
    logging.getLogger("bnflow").info(
        f"The roots {listed(links.nodes)} depend on one another. Samples and queries keep their {kept}."
    )


def _train_again(network: Network, trainer: Trainer, rows: Batch) -> None:
    """Train from the start on all rows, with as much learning for each row as the validation rows showed to be best."""
    settings = network.settings
    history = trainer.history
    ramp = trainer.schedule.ramp
    wanted = sum(history.mean_rates[: history.best_epoch + 1])
    updates = math.ceil(len(rows) / settings.batch_size)
    with seeded(settings.seed):
        objective, _ = build_objective(settings, network.spec, network.structure, network.columns)
    network.objective = trainer.model = objective.to(network.objective.device)
    trainer.schedule = shortest_cosine(settings.lr, ramp, updates, wanted, len(history.epochs))
    objective.start_from(rows)
    trainer.run(rows, None)


def _standard_error(values: Floats) -> float | None:
    return values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None


def _measure(network: Network, data: Dataset, val_loss: float | None) -> None:
    """Give the model its figures, and what a report needs in order to draw and rank it without torch."""
    objective = network.objective
    test = _parts(network, data)["test"]
    figures: dict[str, float | None] = {}
    arrays = {}
    by_row = {}
    if val_loss is not None:
        figures["val_loss"] = val_loss - _parts(network, data)["valid"].log_jacobian.mean()
    if len(test.rows) and isinstance(objective, Density):
        by_row = {"nll": -Scorer(objective, network.columns).log_probs(data.splits.test)[:, 0]}
    elif len(test.rows):
        measures = objective.measures(Batch.of(test.cells), new_generator(0, objective.device))
        by_row = {name: values.numpy() - test.log_jacobian for name, values in measures.items()}
    figures |= {name: values.mean() for name, values in by_row.items()}
    if not np.isfinite(np.array(list(figures.values()))).all():
        raise RunFailed(
            "a held-out row lies too far from the training rows to have a finite density. Check for wild values."
        )
    if "nll" in by_row:
        figures |= {"nll_se": _standard_error(by_row["nll"]), "nll_z": by_row["nll"].mean() - data.log_z_units}
    if by_row:
        losses = by_row["nll" if "nll" in by_row else "neg_elbo"]
        arrays["test_losses"] = torch.from_numpy(losses[:KEPT_LOSSES]).float()
        if data.oracle is not None:
            excess = losses - data.oracle
            figures |= {"oracle": data.oracle.mean(), "excess": excess.mean(), "excess_se": _standard_error(excess)}
    if network.settings.task == "density":
        count = KEPT_SAMPLES * 100 // max(100, len(network.columns.names))
        with suppress(RunFailed), torch.no_grad():
            arrays["samples"] = objective.eval().sample(count, new_generator(0, objective.device)).cpu().contiguous()
    if network.settings.entry.latent:
        latents = activity(with_posterior(objective, network.settings.entry), network.spec, network.test_rows)
        figures["inactive"] = int(latents["inactive"].sum())
        network.attach({"latents.csv": csv_bytes(latents)})
    network.attach({"report.safetensors": safetensors.torch.save(arrays)})
    network.metrics |= {name: value for name, value in figures.items() if value is not None}


def _record(network: Network, data: Dataset, history: History) -> None:
    """Give the model its status and its learning curve."""
    batch = torch.empty(min(network.settings.batch_size, len(data.splits.train)), 0, device=network.objective.device)
    network.metrics |= {
        "status": "failed" if network.error else "ok",
        "seconds": history.seconds,
        "backend": backend_in_use(network.objective, batch),
    }
    if history.epochs:
        network.metrics |= {"epochs": len(history.epochs), "updates": history.updates, "skipped": history.skipped}
    curve = pd.DataFrame(history.epochs, columns=list(Epoch._fields))
    curve["train_loss"] -= _parts(network, data)["train"].log_jacobian.mean()
    curve["val_loss"] -= _parts(network, data)["valid"].log_jacobian.mean()
    network.attach({"history.csv": csv_bytes(curve)})
