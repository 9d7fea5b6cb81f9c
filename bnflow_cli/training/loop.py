"""The one training loop."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from bnflow_cli.errors import RunFailed
from bnflow_cli.progress import progress
from bnflow_cli.training.objective import Objective
from bnflow_cli.training.schedules import Schedule
from bnflow_cli.training.update import Update, for_device

# Below this batch size, torch's threads cost more than they give.
SMALLEST_THREADED_BATCH = 1_000


@dataclass
class History:
    """Filled in as training goes, so that a run that fails still has one."""

    epochs: list[dict[str, float]] = field(default_factory=list)
    updates: int = 0
    skipped: int = 0
    seconds: float = 0.0


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a while, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


def mean_loss(objective: Objective, rows: Tensor) -> float:
    """A loss that draws random numbers draws the same ones each time, so that epochs compare."""
    with seeded(0, rows.device):
        return objective.evaluate(objective.loss, rows).mean().item()


def with_cell_noise(rows: Tensor, cell_widths: Tensor | None) -> Tensor:
    """Spread each discrete value over its cell."""
    return rows if cell_widths is None else rows + (torch.rand_like(rows) - 0.5) * cell_widths


def fit(
    objective: Objective,
    train: Tensor,
    valid: Tensor,
    cell_widths: Tensor | None,
    schedule: Schedule,
    batch_size: int,
    weight_decay: float,
    history: History,
    label: str = "training",
) -> None:
    """Train, and leave the weights that were best on `valid`. Discrete columns get fresh noise each epoch."""
    update = Update(objective, weight_decay, objective.decay(len(train)))
    step, warmup = for_device(update), objective.begin_warmup(math.ceil(len(train) / batch_size), schedule.epochs)
    threads = 1 if batch_size < SMALLEST_THREADED_BATCH else torch.get_num_threads()
    probe, start_rate = train[:: math.ceil(len(train) / 1000)], schedule.rate
    with torch_threads(threads), progress(label, schedule.epochs) as advance:
        untrained_loss = mean_loss(objective, probe)
        best_loss, best_epoch, best_state = math.inf, warmup - 1, None
        started = time.perf_counter()
        for epoch in itertools.islice(itertools.count(), schedule.epochs):
            if warmup and epoch == warmup:
                objective.end_warmup()
                step = for_device(update)
            rows = objective.epoch_rows(with_cell_noise(train, cell_widths))
            batches = rows[torch.randperm(len(rows), device=rows.device)].split(batch_size)
            rates = schedule.rates(epoch, len(batches))
            objective.train()
            for batch, rate in zip(batches, train.new_tensor(rates), strict=True):
                step(batch, rate)
            skipped = history.updates + len(batches) - history.skipped - int(update.adam.taken)
            train_loss = update.adam.loss_sum.item() / max(1, len(batches) - skipped)
            update.adam.loss_sum.zero_()
            valid_loss = mean_loss(objective, valid)
            history.updates += len(batches)
            history.skipped += skipped
            history.seconds = time.perf_counter() - started
            history.epochs.append(
                {
                    "epoch": epoch + 1,
                    "seconds": history.seconds,
                    "lr": rates[0],
                    "train_loss": train_loss,
                    "val_loss": valid_loss,
                }
            )
            advance(note=f"validation loss {valid_loss:.3f}")
            if history.skipped > max(10, history.updates / 2):
                raise _diverged(f"{history.skipped} of {history.updates} updates were not finite", start_rate)
            if epoch < warmup:
                continue
            if valid_loss < best_loss:
                best_loss, best_epoch = valid_loss, epoch
                best_state = {name: value.clone() for name, value in objective.state_dict().items()}
            if not schedule.goes_on(epoch - best_epoch):
                break
        if best_state is None:
            raise _diverged("the validation loss was never finite", start_rate)
        objective.load_state_dict(best_state)
        # Adam's first few steps overshoot at any sound rate.
        slack = train.shape[1] * (1 if history.updates >= 20 else 1000)
        if not mean_loss(objective, probe) < untrained_loss + slack:
            raise _diverged("it ended far worse than it began", start_rate)


def _diverged(sign: str, rate: float) -> RunFailed:
    return RunFailed(
        f"training diverged: {sign}. Try a lower --lr than {rate:g}; with --raw, leave that out so that "
        "the columns are scaled."
    )
