"""The learning rate of each update, and when to stop."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# By default the cosine schedule makes the model's number of updates, within these numbers of epochs.
FEWEST_EPOCHS, MOST_EPOCHS = 5, 1_000
PLATEAU_PATIENCE = 10
LOWEST_RATE = 1e-6


@dataclass
class Cosine:
    """Falls from `rate` to 0 over `epochs`. With `patience`, stops after that many epochs without gain."""

    rate: float
    epochs: int
    patience: int | None = None

    def rates(self, epoch: int, updates: int) -> NDArray[np.float64]:
        done = (epoch + np.arange(updates) / updates) / self.epochs
        return self.rate * (1 + np.cos(np.pi * done)) / 2

    def goes_on(self, epochs_since_best: int) -> bool:
        return self.patience is None or epochs_since_best < self.patience


@dataclass
class Plateau:
    """The paper's: a tenth of the rate after each `patience` epochs without gain, until it is 1e-6."""

    rate: float
    epochs: int | None
    patience: int

    def rates(self, epoch: int, updates: int) -> NDArray[np.float64]:
        return np.full(updates, self.rate)

    def goes_on(self, epochs_since_best: int) -> bool:
        if epochs_since_best and epochs_since_best % self.patience == 0:
            self.rate /= 10
            return self.rate > LOWEST_RATE * 1.001
        return True


@dataclass
class Ramped:
    """Another schedule, whose rate rises from 0 over the first `updates`."""

    schedule: Cosine | Plateau
    updates: int

    def __post_init__(self) -> None:
        self.rate, self.epochs, self.goes_on = self.schedule.rate, self.schedule.epochs, self.schedule.goes_on

    def rates(self, epoch: int, updates: int) -> NDArray[np.float64]:
        made = epoch * updates + np.arange(1, updates + 1)
        return self.schedule.rates(epoch, updates) * np.minimum(1, made / self.updates)


Schedule = Cosine | Plateau | Ramped


def make_schedule(
    name: str, rate: float, epochs: int | None, patience: int | None, updates_per_epoch: int, usual_updates: int
) -> Cosine | Plateau:
    if name == "plateau":
        return Plateau(rate, epochs, patience or PLATEAU_PATIENCE)
    usual = min(max(math.ceil(usual_updates / updates_per_epoch), FEWEST_EPOCHS), MOST_EPOCHS)
    return Cosine(rate, epochs or usual, patience)
