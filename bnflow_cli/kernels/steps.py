"""A graphical step y_i = g(x_i; c_i(parents of i)) as tables, for the CPU's kernels.

Its row of parameters holds, in some order: the normalizer's own, which come first; the conditioner, a plain
network's row; and a linear path from the parents to each node's first condition, with or without biases.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnflow_cli.kernels.layout import Indices, Layout, Tables


class Affine(NamedTuple):
    """x exp(c[1]) + c[0]."""

    conditions: int = 2
    scratch: int = 0  # the slots that it needs beside the conditions


class Standard(NamedTuple):
    """(x - c[0]) / sd, with a log-sd for each node."""

    conditions: int = 1
    scratch: int = 0


class Spline(NamedTuple):
    conditions: int
    scratch: int
    bins: int
    bound: float
    gain: float


class Integral(NamedTuple):
    conditions: int
    scratch: int
    width: int
    layers: int
    rules: Any  # [point, weight, weight in the rule of half the points] for each point, rule after rule
    starts: Indices
    tolerance: float


Shape = Affine | Standard | Spline | Integral


class Plan(NamedTuple):
    order: Indices  # the nodes, parents first
    # The units feed_unit[feeds[i]:feeds[i + 1]] give node i its conditions, by the weights from feed_weight on.
    feeds: Indices
    feed_unit: Indices
    feed_weight: Indices
    first_reader: Indices  # for each unit, the first node in `order` that it feeds
    edges: Indices  # node i's linear path has the weights edges[i]:edges[i + 1], from the inputs in `parent`
    parent: Indices
    inputs: int
    network: int  # where each part of the row starts; 0 for biases that are absent
    linear: int
    linear_bias: int


Step = tuple[Plan, Tables, Shape]


def make_plan(
    order: Indices, layout: Layout, linear_parents: Sequence[Sequence[int]], network: int, linear: int, biased: bool
) -> tuple[Plan, Tables]:
    """With the conditioner's tables, renumbered so that its inputs are the first slots."""
    t, size = layout.tables, len(order)
    conditions = t.size // size
    weights = np.arange(t.writes[0], t.writes[-1], conditions)
    rank = np.argsort(order)
    nodes, units = t.node[weights] // conditions, layout.unit_of_weight[weights]
    by_node, first = np.argsort(nodes, kind="stable"), np.full(t.hidden, size - 1)
    np.minimum.at(first, units, rank[nodes])
    edges = np.cumsum([0, *map(len, linear_parents)])
    arrays = (
        order,
        np.searchsorted(nodes[by_node], np.arange(size + 1)),
        units[by_node],
        weights[by_node],
        np.take(order, first),
        edges,
        [parent for own in linear_parents for parent in sorted(own)],
    )
    fields: list[Any] = [np.array(array, np.uint32) for array in arrays]
    fields += layout.context, network, linear, (linear + int(edges[-1])) * biased
    return Plan(*fields), t._replace(node=t.node[: t.writes[0]] - np.uint32(t.size))
