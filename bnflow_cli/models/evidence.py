"""What the known cells of a row say about its unknown ones, under a flow that factorises."""

import torch
from torch import Tensor

from bnflow_cli.models.flow import Factorised


def edge_ends(flow: Factorised, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each edge's parent and each edge's child."""
    pairs = [(parent, child) for child, parents in enumerate(flow.wiring.parents) for parent in parents]
    parent, child = torch.tensor(pairs, dtype=torch.long, device=device).view(-1, 2).T
    return parent, child


def components(flow: Factorised, unknown: Tensor, observed: Tensor) -> Tensor:
    """Label each row's cells, so that unknown cells with different labels are independent given the known.

    An observed cell takes the label of its unknown parents. Weighing each component by itself keeps importance
    sampling usable when a row has many missing values.
    """
    parent, child = edge_ends(flow, unknown.device)
    linked = unknown[:, parent] & (unknown | observed)[:, child]
    size = unknown.shape[1]
    labels = torch.arange(size, device=unknown.device).expand_as(unknown)
    while True:
        lowest = torch.where(linked, torch.minimum(labels[:, parent], labels[:, child]), size)
        merged = labels.scatter_reduce(1, parent.expand_as(lowest), lowest, "amin")
        merged = merged.scatter_reduce(1, child.expand_as(lowest), lowest, "amin")
        if torch.equal(merged, labels):
            return labels
        labels = merged


def propose(flow: Factorised, rows: Tensor, count: int, generator: torch.Generator | None) -> Tensor:
    """Return [count, rows, nodes] copies of the rows, with each NaN cell drawn given its parents."""
    copies = rows.repeat(count, 1)
    noise = flow.base.sample(len(copies), rows.shape[1], generator, rows.device)
    return flow.complete(copies, noise).view(count, *rows.shape)


def component_log_weights(flow: Factorised, draws: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    """Return each draw's importance weight for each label, which is the weighted sum of that component's terms."""
    terms = flow.log_prob(draws.flatten(0, 1)).view_as(draws)
    terms = torch.where(weights > 0, weights * terms, 0.0).nan_to_num(-1e30)
    return torch.zeros_like(terms).scatter_add(2, labels.expand_as(terms), terms)
