"""A graphical step y_i = g(x_i; c_i(parents of i)) as tables, for the CPU's kernels.

Its row of parameters holds, in some order: the normalizer's own, which come first; the conditioner, a plain
network's row; and a linear path from the parents to each node's first condition, with or without biases.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnflow_cli.kernels.layout import BlockTables, Indices, Layout, as_indices


class AffineTables(NamedTuple):
    """The normalizer x exp(c[1]) + c[0], where c holds the node's conditions."""

    conditions: int = 2  # for each node
    scratch: int = 0  # the slots that it needs beside the conditions


class StandardTables(NamedTuple):
    """The normalizer (x - c[0]) / sd, whose parameters are a log-sd for each node."""

    conditions: int = 1
    scratch: int = 0


class SplineTables(NamedTuple):
    """The normalizer that is an affine map and then a rational-quadratic spline; see `cpu.spline`."""

    conditions: int
    scratch: int
    bins: int
    bound: float  # the knots lie within +-bound
    gain: float  # a factor on the knots' conditions


class IntegralTables(NamedTuple):
    """The normalizer that integrates a small positive network by quadrature; see `cpu.integral`."""

    conditions: int
    scratch: int
    width: int
    layers: int
    rules: NDArray[np.float32]  # a row for each point: its place, its weight, and that in the rule of half the points
    starts: Indices  # rule r has the rows starts[r]:starts[r + 1]
    tolerance: float  # how closely a rule must agree with that of half its points


NormalizerTables = AffineTables | StandardTables | SplineTables | IntegralTables


class StepPlan(NamedTuple):
    """Which hidden units and parents give each node its conditions, and where their weights lie in the row."""

    order: Indices  # the nodes, parents first
    # The units feed_unit[feeds[i]:feeds[i + 1]] give node i its conditions, by the weights from feed_weight on.
    feeds: Indices
    feed_unit: Indices
    feed_weight: Indices
    first_reader: Indices  # for each unit, the first node in `order` that it feeds
    edges: Indices  # node i's linear path has the weights edges[i]:edges[i + 1], from the inputs in `parent`
    parent: Indices
    inputs: int  # the number of nodes and context values
    network: int  # where each part of the row starts; 0 for biases that are absent
    linear: int
    linear_bias: int


class StepTables(NamedTuple):
    """All that the kernels need to know of a step, besides its parameters."""

    plan: StepPlan
    conditioner: BlockTables
    normalizer: NormalizerTables

    def reading_context(self) -> "StepTables":
        """Return the step with each node's parents taken from a context that has a column for every node."""
        size = np.uint32(len(self.plan.order))
        plan = self.plan._replace(parent=self.plan.parent + size, inputs=2 * int(size))
        return StepTables(plan, self.conditioner._replace(node=self.conditioner.node + size), self.normalizer)


def make_plan(
    order: Indices, layout: Layout, linear_parents: Sequence[Sequence[int]], network: int, linear: int, biased: bool
) -> tuple[StepPlan, BlockTables]:
    """Return the plan and the conditioner's tables, renumbered so that its inputs are the first slots.

    `layout` is the conditioner's. `network` and `linear` say where it and the linear path start in the row. With
    `biased`, that path's biases follow its weights.
    """
    t = layout.tables
    size = len(order)
    conditions = t.size // size
    # A unit that feeds a node has a run of weights, one for each of the node's conditions.
    weights = np.arange(t.writes[0], t.writes[-1], conditions)
    nodes = t.node[weights] // conditions
    units = layout.unit_of_weight[weights]
    by_node = np.argsort(nodes, kind="stable")
    rank = np.argsort(order)
    first_rank = np.full(t.hidden, size - 1)
    np.minimum.at(first_rank, units, rank[nodes])
    edges = np.cumsum([0, *map(len, linear_parents)])
    plan = StepPlan(
        order=as_indices(order),
        feeds=as_indices(np.searchsorted(nodes[by_node], np.arange(size + 1))),
        feed_unit=as_indices(units[by_node]),
        feed_weight=as_indices(weights[by_node]),
        first_reader=as_indices(np.take(order, first_rank)),
        edges=as_indices(edges),
        parent=as_indices([parent for parents in linear_parents for parent in sorted(parents)]),
        inputs=layout.context,
        network=network,
        linear=linear,
        linear_bias=linear + int(edges[-1]) if biased else 0,
    )
    return plan, t._replace(node=t.node[: t.writes[0]] - np.uint32(t.size))
