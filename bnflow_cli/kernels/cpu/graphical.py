"""A graphical step, node by node: each hidden unit is computed once, in the inverse too.

`t` holds the conditioner's tables and `row` all the step's parameters, as `kernels.steps` describes. `work` starts
with the inputs, nodes first, and `_Slots` gives the rest.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cpu import normalizers
from bnflow_cli.kernels.cpu.lanes import (
    LANES,
    add,
    fill,
    helper,
    is_nan,
    kernel,
    load,
    shared_helper,
    spread,
    store,
    total,
    where,
)
from bnflow_cli.kernels.cpu.launch import by_chunk
from bnflow_cli.kernels.cpu.pullback import pull_back
from bnflow_cli.kernels.cpu.stack import activate, unit_input, unit_input_backward
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.fused import Pullback
from bnflow_cli.kernels.layout import BlockTables
from bnflow_cli.kernels.steps import NormalizerTables, StepPlan, StepTables


class _Slots(NamedTuple):
    """Where each run of slots starts, after the inputs and a run for their gradients."""

    hidden: int
    values: int  # each node's y, or its gradient
    logs: int  # each node's log-diagonal, or its gradient
    grad_hidden: int
    conditions: int  # of one node; the normalizer's scratch slots follow them


@shared_helper
def _slots(plan: StepPlan, t: BlockTables) -> _Slots:
    hidden = 2 * plan.inputs
    values = hidden + t.hidden
    logs = values + len(plan.order)
    grad_hidden = logs + len(plan.order)
    return _Slots(hidden, values, logs, grad_hidden, grad_hidden + t.hidden)


@helper
def _conditions(plan: StepPlan, t: BlockTables, count: int, row: Any, work: Any, i: int) -> None:
    """Put node i's `count` conditions in their slots. The nodes before it in the order must have had their turn."""
    w = row[plan.network :]
    slots = _slots(plan, t)
    c = slots.conditions
    for feed in range(plan.feeds[i], plan.feeds[i + 1]):
        unit = plan.feed_unit[feed]
        if plan.first_reader[unit] == i:
            value, _, _ = activate(t.activation, unit_input(t, w, work, unit, 0))
            store(work, slots.hidden + unit, value)
    biases = t.output_bias + i * count
    for j in range(0, count, 2):
        # Two at a time, so that each unit's values are read half as often.
        other = min(j + 1, count - 1)
        one = spread(w[biases + j])
        two = spread(w[biases + other])
        for feed in range(plan.feeds[i], plan.feeds[i + 1]):
            value = load(work, slots.hidden + plan.feed_unit[feed])
            one += w[np.uint64(plan.feed_weight[feed] + j)] * value
            two += w[np.uint64(plan.feed_weight[feed] + other)] * value
        store(work, c + j, one)
        store(work, c + other, two)
    if len(plan.edges) > 1:  # there is a linear path
        value = load(work, c) + (row[plan.linear_bias + i] if plan.linear_bias else np.float32(0))
        for edge in range(plan.edges[i], plan.edges[i + 1]):
            value += row[np.uint64(plan.linear + edge)] * load(work, plan.parent[edge])
        store(work, c, value)


@helper
def _conditions_backward(
    plan: StepPlan, t: BlockTables, count: int, row: Any, grad_row: Any, work: Any, i: int
) -> None:
    """Pass the gradients in the conditions' slots on to their weights, the hidden units and the linear path."""
    w = row[plan.network :]
    grad = grad_row[plan.network :]
    slots = _slots(plan, t)
    c = slots.conditions
    for j in range(count):
        grad[t.output_bias + i * count + j] += total(load(work, c + j))
    for feed in range(plan.feeds[i], plan.feeds[i + 1]):
        unit = plan.feed_unit[feed]
        value = load(work, slots.hidden + unit)
        grad_value = load(work, slots.grad_hidden + unit)
        for j in range(count):
            weight = np.uint64(plan.feed_weight[feed] + j)
            grad[weight] += total(load(work, c + j) * value)
            grad_value += w[weight] * load(work, c + j)
        store(work, slots.grad_hidden + unit, grad_value)
    if len(plan.edges) > 1:  # there is a linear path
        if plan.linear_bias:
            grad_row[plan.linear_bias + i] += total(load(work, c))
        for edge in range(plan.edges[i], plan.edges[i + 1]):
            grad_row[np.uint64(plan.linear + edge)] += total(load(work, c) * load(work, plan.parent[edge]))
            add(work, plan.inputs + plan.parent[edge], row[np.uint64(plan.linear + edge)] * load(work, c))


@kernel
def _forward(
    plan: StepPlan, t: BlockTables, normalizer: Any, row: Any, work: Any, x: Any, context: Any, y: Any, log_diag: Any
) -> None:
    """Write the step's value to `y`, and each node's log-slope to `log_diag`."""
    slots = _slots(plan, t)
    for first in range(0, len(x), LANES):
        load_rows(work, 0, x, first)
        load_rows(work, len(plan.order), context, first)
        for i in plan.order:
            _conditions(plan, t, normalizer.conditions, row, work, i)
            value, log_slope = normalizers.forward(normalizer, row, work, slots.conditions, i, load(work, i))
            store(work, slots.values + i, value)
            store(work, slots.logs + i, log_slope)
        store_rows(work, slots.values, y, first)
        store_rows(work, slots.logs, log_diag, first)


@kernel
def _complete(
    plan: StepPlan, t: BlockTables, normalizer: Any, row: Any, work: Any, known: Any, context: Any, y: Any, x: Any
) -> None:
    """Write `known` to `x`, with its NaN cells filled from the noise y, parents first."""
    slots = _slots(plan, t)
    for first in range(0, len(x), LANES):
        load_rows(work, 0, known, first)
        load_rows(work, len(plan.order), context, first)
        load_rows(work, slots.values, y, first)
        for i in plan.order:
            _conditions(plan, t, normalizer.conditions, row, work, i)
            if total(is_nan(load(work, i))):
                value = normalizers.inverse(normalizer, row, work, slots.conditions, i, load(work, slots.values + i))
                store(work, i, where(is_nan(load(work, i)), value, load(work, i)))
        store_rows(work, 0, x, first)


@kernel
def _backward(
    plan: StepPlan,
    t: BlockTables,
    normalizer: Any,
    row: Any,
    work: Any,
    grad: Any,
    x: Any,
    context: Any,
    grad_y: Any,
    grad_log_diag: Any,
    grad_x: Any,
    grad_context: Any,
) -> None:
    """Write the gradients of x and the context, and add to the row's. The conditions are computed again."""
    slots = _slots(plan, t)
    w = row[plan.network :]
    for first in range(0, len(x), LANES):
        load_rows(work, 0, x, first)
        load_rows(work, len(plan.order), context, first)
        load_rows(work, slots.values, grad_y, first)
        load_rows(work, slots.logs, grad_log_diag, first)
        fill(work, plan.inputs, plan.inputs, 0.0)
        fill(work, slots.grad_hidden, t.hidden, 0.0)
        for i in plan.order:
            _conditions(plan, t, normalizer.conditions, row, work, i)
            grad_value = load(work, slots.values + i)
            grad_log = load(work, slots.logs + i)
            grad_input = normalizers.backward(
                normalizer, row, grad, work, slots.conditions, i, load(work, i), grad_value, grad_log
            )
            add(work, plan.inputs + i, grad_input)
            _conditions_backward(plan, t, normalizer.conditions, row, grad, work, i)
        for unit in range(t.hidden):
            grad_value = load(work, slots.grad_hidden + unit)
            _, slope, _ = activate(t.activation, unit_input(t, w, work, unit, 0))
            unit_input_backward(t, w, grad[plan.network :], work, unit, grad_value * slope, plan.inputs)
        store_rows(work, plan.inputs, grad_x, first)
        store_rows(work, plan.inputs + len(plan.order), grad_context, first)


def _slot_count(plan: StepPlan, t: BlockTables, normalizer: NormalizerTables) -> int:
    return _slots(plan, t).conditions + normalizer.conditions + normalizer.scratch


def vjp(step: StepTables, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Pullback]:
    """Return the step's value, each node's log-diagonal, and the pullback."""
    row = parameters.numpy()
    inputs = x.numpy()
    given = context.numpy()
    y = np.empty_like(inputs)
    log_diag = np.empty_like(inputs)
    slots = _slot_count(*step)
    by_chunk(slots, len(y), lambda at, work: _forward(*step, row, work, inputs[at], given[at], y[at], log_diag[at]))
    pullback = partial(pull_back, lambda _, *arrays: _backward(*step, *arrays), slots, row, inputs, given)
    return torch.from_numpy(y), torch.from_numpy(log_diag), pullback


def complete(step: StepTables, parameters: Tensor, known: Tensor, context: Tensor, y: Tensor) -> Tensor:
    """Return `known` with its NaN cells filled from the noise y."""
    row = parameters.numpy()
    x = np.empty(y.shape, np.float32)
    tables = known.numpy(), context.numpy(), y.numpy(), x
    by_chunk(_slot_count(*step), len(y), lambda at, work: _complete(*step, row, work, *(table[at] for table in tables)))
    return torch.from_numpy(x)
