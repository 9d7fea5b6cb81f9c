"""The gradient of a loss by its terms, which autograd finds.

Even that much autograd is a quarter of a small update. But most losses are linear in their terms, and the slopes of
such a loss serve for every later batch of that size.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor

Terms = Sequence[Tensor]
MeanLoss = Callable[[Terms], Tensor]
# A loss, and its gradient by each term. That is None for a term which the loss does not use.
Differentiated = tuple[Tensor, Sequence[Tensor | None]]

# A loss counts as linear if its slopes are the same on a real batch and with every term at each of these values.
PROBES = (0.0, 1e6, -1e6)


def differentiate(mean_loss: MeanLoss, terms: Terms) -> Differentiated:
    """Return the loss and its slopes."""
    with torch.enable_grad():
        leaves = [term.detach().requires_grad_() for term in terms]
        loss = mean_loss(leaves)
        return loss.detach(), torch.autograd.grad(loss, leaves, allow_unused=True)


class _Linear:
    def __init__(self, intercept: Tensor, slopes: Sequence[Tensor | None]) -> None:
        self.intercept = [intercept] if intercept else []  # adding a zero would cost a call in each update
        self.slopes = [None if slope is None else slope.contiguous() for slope in slopes]
        self.vectors = {place: slope.view(-1) for place, slope in enumerate(self.slopes) if slope is not None}

    def at(self, terms: Terms) -> Differentiated:
        products = [vector.dot(terms[place].flatten()) for place, vector in self.vectors.items()]
        return reduce(torch.add, products + self.intercept), self.slopes


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None:
        return first is second
    return torch.equal(first, second)


def _as_linear(mean_loss: MeanLoss, terms: Terms) -> _Linear | None:
    _, slopes = differentiate(mean_loss, terms)
    for probe in PROBES:
        _, elsewhere = differentiate(mean_loss, [torch.full_like(term, probe) for term in terms])
        if not all(map(_same, slopes, elsewhere)):
            return None
    return _Linear(mean_loss([torch.zeros_like(term) for term in terms]), slopes)


class SlopeCache:
    """What is known of one loss. A CUDA graph reads its tensors, so it forgets nothing."""

    def __init__(self) -> None:
        self._linear: dict[torch.Size, _Linear | None] = {}

    def differentiate(self, mean_loss: MeanLoss, terms: Terms) -> Differentiated:
        """Return the loss and its slopes. The loss must be the same function at every call."""
        size = terms[0].shape
        if size not in self._linear:
            self._linear[size] = _as_linear(mean_loss, terms)
        linear = self._linear[size]
        return differentiate(mean_loss, terms) if linear is None else linear.at(terms)
