"""The one training loop."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Generator

from bnflow_cli.data.batch import Batch
from bnflow_cli.errors import RunFailed
from bnflow_cli.models.randomness import draw_from, new_generator
from bnflow_cli.options import spell
from bnflow_cli.progress import progress
from bnflow_cli.training.average import Average
from bnflow_cli.training.schedules import Schedule
from bnflow_cli.training.update import Captured, Trainable, Update, for_device

# Below this batch size, torch's threads cost more than they give.
SMALLEST_THREADED_BATCH = 1_000
PROBE_ROWS = 1_000


class Epoch(NamedTuple):
    """A row of the learning curve."""

    epoch: int
    seconds: float
    lr: float
    train_loss: float
    val_loss: float


@dataclass
class History:
    """It is filled in as training goes, so that a fit that fails still has one."""

    epochs: list[Epoch] = field(default_factory=list)
    mean_rates: list[float] = field(default_factory=list)
    updates: int = 0
    skipped: int = 0
    seconds: float = 0.0
    best_epoch: int = 0  # counted from 0

    def record(self, seconds: float, rate: float, train_loss: float, valid_loss: float) -> None:
        """Add an epoch that took so long."""
        self.seconds += seconds
        self.epochs.append(Epoch(len(self.epochs) + 1, self.seconds, rate, train_loss, valid_loss))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let torch use so many threads for a while."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def mean_loss(model: Trainable, batch: Batch) -> float:
    """Return the mean loss. One that draws random numbers draws the same ones each time, so that epochs compare."""
    return model.evaluate(model.row_losses, batch, new_generator(0, model.device)).mean().item()


@dataclass
class Trainer:
    """Trains one model, once."""

    model: Trainable
    schedule: Schedule
    batch_size: int
    weight_decay: float = 0.0
    generator: Generator | None = None
    history: History = field(default_factory=History)
    label: str = "training"
    averaged: bool = False  # whether validation judges, and keeps, a moving average of the weights

    def run(self, train: Batch, valid: Batch | None) -> None:
        """Train, and leave the weights that were best on `valid` or, without it, the last ones."""
        threads = 1 if self.batch_size < SMALLEST_THREADED_BATCH else torch.get_num_threads()
        probe = train[:: math.ceil(len(train) / PROBE_ROWS)]
        first_rate = self.schedule.rate
        draw_from(self.model, self.generator)
        try:
            with torch_threads(threads):
                untrained_loss = mean_loss(self.model, probe)
                self._run_epochs(train, valid)
                # Adam's first few steps overshoot at any sound rate.
                slack = train.values.shape[1] * (1 if self.history.updates >= 20 else 1000)
                if not mean_loss(self.model, probe) < untrained_loss + slack:
                    raise _Diverged("it ended far worse than it began")
        except _Diverged as sign:
            raise RunFailed(
                f"training diverged: {sign}. Try a lower {spell('lr')} than {first_rate:g}; with {spell('raw')}, "
                "leave that out so that the columns are scaled."
            ) from None
        finally:
            draw_from(self.model, None)

    def _run_epochs(self, train: Batch, valid: Batch | None) -> None:
        model = self.model
        update = Update(model, self.weight_decay, model.decay(len(train)), self.generator)
        warmup = model.begin_warmup(math.ceil(len(train) / self.batch_size), self.schedule.epochs)
        average = Average(update.adam.parameters) if self.averaged and valid is not None else None
        best_loss = math.inf
        best_state = None
        self.history.best_epoch = warmup - 1
        with progress(self.label, self.schedule.epochs) as advance:
            for epoch in itertools.islice(itertools.count(), self.schedule.epochs):
                if epoch == warmup:
                    model.end_warmup()
                if epoch in (0, warmup):  # a captured update would go on with the warm-up's loss
                    make_update = for_device(update)
                started = time.perf_counter()
                rate, train_loss = self._run_epoch(epoch, update, make_update, train)
                with nullcontext() if average is None else average.after_epoch(self.history.updates):
                    valid_loss = math.nan if valid is None else mean_loss(model, valid)
                    if epoch >= warmup and valid_loss < best_loss:
                        best_loss = valid_loss
                        best_state = {name: value.clone() for name, value in model.state_dict().items()}
                        self.history.best_epoch = epoch
                self.history.record(time.perf_counter() - started, rate, train_loss, valid_loss)
                advance(note="" if valid is None else f"validation loss {valid_loss:.3f}")
                if epoch < warmup or valid is None:
                    continue
                if not self.schedule.goes_on(epoch - self.history.best_epoch, train_loss):
                    break
        if best_state is not None:
            model.load_state_dict(best_state)
        elif valid is not None:
            raise _Diverged("the validation loss was never finite")

    def _run_epoch(
        self, epoch: int, update: Update, make_update: Update | Captured, train: Batch
    ) -> tuple[float, float]:
        """Make one pass over the training rows, and return its first rate and its mean loss."""
        history = self.history
        taken_before = int(update.adam.taken)
        rows = self.model.epoch_batch(train, self.generator)
        shuffled = rows[torch.randperm(len(rows), generator=self.generator, device=rows.values.device)]
        batches = shuffled.split(self.batch_size)
        rates = self.schedule.rates(epoch, len(batches))
        self.model.train()
        for batch, rate in zip(batches, train.values.new_tensor(rates), strict=True):
            make_update(batch, rate)
        taken = int(update.adam.taken) - taken_before
        train_loss = update.adam.loss_sum.item() / max(1, taken)
        update.adam.loss_sum.zero_()
        self.model.eval()
        history.mean_rates.append(rates.mean())
        history.updates += len(batches)
        history.skipped += len(batches) - taken
        if history.skipped > max(10, history.updates / 2):
            raise _Diverged(f"{history.skipped} of {history.updates} updates were not finite")
        return rates[0], train_loss


class _Diverged(Exception):
    """Its message is the sign by which the divergence showed."""
