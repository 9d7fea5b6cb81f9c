"""A moving average of the weights.

With few rows the best epoch comes early, while the rate is high. Its weights are then a lucky draw from the
optimiser's noise, and a node's mean can be off by a tenth of its sd. Their average is not.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

LONGEST_MEMORY = 500  # in updates
MEMORY_SHARE = 0.5  # of the updates so far


class Average:
    """Follows a vector of weights that is updated in place."""

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights
        self.mean = weights.clone()
        self.updates = 0

    @contextmanager
    def after_epoch(self, updates: int) -> Iterator[None]:
        """Take in the weights after so many updates in all, and put the average in their place for a while."""
        memory = min(LONGEST_MEMORY, MEMORY_SHARE * updates)
        self.mean.lerp_(self.weights, min(1.0, (updates - self.updates) / memory))
        self.updates = updates
        latest = self.weights.clone()
        self.weights.copy_(self.mean)
        try:
            yield
        finally:
            self.weights.copy_(latest)
