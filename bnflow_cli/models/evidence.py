"""What the known cells of a row say about its unknown ones, under a flow that factorises."""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.conditionals import Conditionals, Edges

CELLS_AT_ONCE = 1_638_400
ADEQUATE_DRAWS = 20  # an effective sample size


def effective_size(log_weights: Tensor, dim: int = -1) -> Tensor:
    """Return the effective sample size of the weights along an axis."""
    shares = log_weights.softmax(dim)
    return (1 / shares.square().sum(dim)).nan_to_num(0.0)


def edge_ends(edges: Edges, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each edge's parent and each edge's child."""
    parent, child = torch.tensor(edges, dtype=torch.long, device=device).view(-1, 2).T
    return parent, child


def components(edges: Edges, unknown: Tensor, observed: Tensor) -> Tensor:
    """Label each row's cells, so that unknown cells with different labels are independent given the known.

    An observed cell takes the label of its unknown parents. Weighing each component by itself keeps importance
    sampling usable when a row has many missing values.
    """
    parent, child = edge_ends(edges, unknown.device)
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


def row_components(model: Conditionals, rows: Batch) -> Tensor:
    """Return the labels for rows whose NaN cells are unknown."""
    return components(model.edges, rows.values.isnan(), rows.evidence_weights() > 0)


def by_component(log_weights: Tensor, labels: Tensor) -> Tensor:
    """Add up each draw's [rows, nodes] log-weights under their labels."""
    terms = log_weights.view(-1, *labels.shape)
    return torch.zeros_like(terms).scatter_add(2, labels.expand_as(terms), terms)


@torch.no_grad()
def known_log_prob(model: Conditionals, rows: Batch, counts: Sequence[int], generator: Generator | None) -> Tensor:
    """Estimate the log-probability of each row's known cells, by drawing the others given their parents.

    A row goes on to the next of the `counts` of draws while too few of them matter. All rows share their noise, so
    that no estimate depends on the row's place.
    """
    size = rows.values.shape[1]
    device = rows.values.device
    estimates = rows.values.new_zeros(len(rows))
    pending = torch.arange(len(rows), device=device)
    for count in counts:
        noise = model.base.stratified(count, size, generator, device)
        unsure = []
        for some in pending.split(max(1, CELLS_AT_ONCE // (count * size))):
            _, log_weights = model.weighted_draw(rows[some].repeat(count), noise.repeat_interleave(len(some), 0))
            log_weights = by_component(log_weights, row_components(model, rows[some]))
            estimates[some] = (log_weights.logsumexp(0) - math.log(count)).sum(1)
            unsure.append(some[effective_size(log_weights, 0).amin(1) < ADEQUATE_DRAWS])
        pending = torch.cat(unsure)
        if not len(pending):
            break
    return estimates
