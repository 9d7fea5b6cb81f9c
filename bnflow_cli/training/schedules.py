"""The learning rate of each update, and when to stop."""

import bisect
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# By default the cosine schedule makes the model's number of updates, within these numbers of epochs.
FEWEST_EPOCHS = 5
MOST_EPOCHS = 1_000
PLATEAU_PATIENCE = 10
LOWEST_RATE = 1e-6
LEAST_TRAINING_GAIN = 1e-3  # in nats; a training loss keeps creeping down at any rate


def usual_epochs(updates: int, updates_per_epoch: int) -> int:
    """Return the length of a cosine schedule of about so many updates."""
    return min(max(math.ceil(updates / updates_per_epoch), FEWEST_EPOCHS), MOST_EPOCHS)


@dataclass
class Schedule(ABC):
    """A schedule starts from `rate`, or rises to it over the first `ramp` updates, and lasts at most `epochs`."""

    rate: float
    epochs: int | None
    patience: int | None = None
    ramp: int = 0

    @abstractmethod
    def shares(self, epochs_done: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the share of `rate` that serves at each of these points."""

    @abstractmethod
    def goes_on(self, epochs_since_best: int, train_loss: float) -> bool:
        """Take note of an epoch's end, and say whether another follows."""

    def rates(self, epoch: int, updates: int) -> NDArray[np.float64]:
        """Return the rate of each of an epoch's updates."""
        rates = self.rate * self.shares(epoch + np.arange(updates) / updates)
        made = epoch * updates + np.arange(1, updates + 1)
        return rates * np.minimum(1, made / self.ramp) if self.ramp else rates


@dataclass
class Cosine(Schedule):
    """The rate falls to 0 over the epochs."""

    epochs: int

    def shares(self, epochs_done: NDArray[np.float64]) -> NDArray[np.float64]:
        """Follow half a period of the cosine."""
        return (1 + np.cos(np.pi * (epochs_done / self.epochs))) / 2

    def goes_on(self, epochs_since_best: int, train_loss: float) -> bool:
        """Stop after `patience` epochs without gain, if it is set."""
        return self.patience is None or epochs_since_best < self.patience


@dataclass
class Plateau(Schedule):
    """The rate is cut tenfold after each `patience` epochs without gain on the validation rows."""

    def shares(self, epochs_done: NDArray[np.float64]) -> NDArray[np.float64]:
        """Keep the rate as it stands."""
        return np.ones_like(epochs_done)

    def goes_on(self, epochs_since_best: int, train_loss: float) -> bool:
        """Cut the rate when that is due, and stop once it is at its lowest."""
        if not epochs_since_best or epochs_since_best % (self.patience or PLATEAU_PATIENCE):
            return True
        self.rate /= 10
        return self.rate > LOWEST_RATE * 1.001


@dataclass
class TrainingPlateau(Plateau):
    """The same, with a gain judged by the training loss."""

    lowest_loss: float = math.inf
    epochs_without_gain: int = 0

    def goes_on(self, epochs_since_best: int, train_loss: float) -> bool:
        """Count the epochs since the training loss last fell."""
        self.epochs_without_gain += 1
        if train_loss < self.lowest_loss - LEAST_TRAINING_GAIN:
            self.lowest_loss = train_loss
            self.epochs_without_gain = 0
        return super().goes_on(self.epochs_without_gain, train_loss)


def shortest_cosine(rate: float, ramp: int, updates_per_epoch: int, total: float, most_epochs: int) -> Cosine:
    """Return the shortest cosine schedule in which the epochs' mean rates add up to `total`, or else the longest."""

    def total_of(epochs: int) -> float:
        schedule = Cosine(rate, epochs, ramp=ramp)
        return sum(schedule.rates(epoch, updates_per_epoch).mean() for epoch in range(epochs))

    return Cosine(rate, 1 + bisect.bisect_left(range(1, most_epochs), total, key=total_of), ramp=ramp)
