"""Rows as a model sees them. This is the only file of the folder that imports torch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat

import torch
from torch import Tensor

from bnflow_cli.data.kinds.base import Encoded


@dataclass(slots=True)
class Batch:
    """Rows in the model's units, for training, scoring and queries alike. Each field is [rows, columns].

    Attributes:
        values: Each cell's value, or NaN where it is unknown.
        weights: How much each cell's own term of the log-density counts. A node that was set from outside has
            weight 0, and its children read it as usual. None counts every cell once.
        low: The least that each cell's true value can be. None says that every known value is a point.
        high: The most that it can be, which is `low` for a point. It is given if and only if `low` is.
        readings: What each node's children read of its value, if that has been worked out already.
    """

    values: Tensor
    weights: Tensor | None = None
    low: Tensor | None = None
    high: Tensor | None = None
    readings: Tensor | None = None

    @classmethod
    def of(cls, encoded: Encoded, device: torch.device | None = None) -> "Batch":
        """Return encoded rows as tensors."""
        values = torch.as_tensor(encoded.values, dtype=torch.float32, device=device)
        if encoded.low is encoded.values:
            return cls(values)
        low, high = (torch.as_tensor(end, dtype=torch.float32, device=device) for end in (encoded.low, encoded.high))
        return cls(values, None, low, high)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> "Batch":
        return self.map(lambda field: field[rows])

    @property
    def fields(self) -> tuple[Tensor | None, ...]:
        """The fields, in order."""
        return self.values, self.weights, self.low, self.high, self.readings

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """Apply a function to each field that is present."""
        if self.weights is None and self.low is None and self.readings is None:
            return Batch(function(self.values))
        return Batch(function(self.values), *(None if field is None else function(field) for field in self.fields[1:]))

    def split(self, rows: int) -> list["Batch"]:
        """Cut the batch into pieces of at most so many rows."""
        others = (repeat(None) if field is None else field.split(rows) for field in self.fields[1:])
        return list(map(Batch, self.values.split(rows), *others))

    def repeat(self, copies: int) -> "Batch":
        """Return so many copies of the batch, one after another."""
        return self if copies == 1 else self.map(lambda field: field.repeat(copies, 1))

    def dequantised(self, generator: torch.Generator | None) -> "Batch":
        """Return the batch with each value drawn uniformly from its interval."""
        if self.low is None or self.high is None:
            return self
        shares = torch.rand(self.values.shape, generator=generator, device=self.values.device)
        return Batch(torch.lerp(self.low, self.high, shares), self.weights)

    def evidence_weights(self) -> Tensor:
        """Return how much each cell says about its parents, which is nothing if its value may be anything."""
        low, high = self.bounds()
        return torch.where(low.isinf() & high.isinf(), 0.0, 1.0 if self.weights is None else self.weights)

    def bounds(self) -> tuple[Tensor, Tensor]:
        """Return `low` and `high`. Without them a known value is a point, and an unknown one may be anything."""
        if self.low is not None and self.high is not None:
            return self.low, self.high
        unknown = self.values.isnan()
        return self.values.masked_fill(unknown, -torch.inf), self.values.masked_fill(unknown, torch.inf)


def weighted_sum(terms: Tensor, weights: Tensor | None) -> Tensor:
    """Return each row's sum of its cells' terms, each times its weight if there are any."""
    if weights is None:
        return terms.sum(1)
    return (terms.where(weights != 0, 0) * weights).sum(1)  # a cell that does not count may have an infinite term
