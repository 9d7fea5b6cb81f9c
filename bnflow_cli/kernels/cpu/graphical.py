"""A graphical step, node by node: each hidden unit is computed once, in the inverse too.

`work` holds, in slots: the inputs; a second run of that length; the hidden units' values; two runs for the
nodes; the hidden units' gradients; one node's conditions; and the normalizer's scratch space.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cpu import normalizers
from bnflow_cli.kernels.cpu.inverse import is_free
from bnflow_cli.kernels.cpu.lanes import LANES, add, helper, kernel, load, spread, store, total, where
from bnflow_cli.kernels.cpu.launch import by_chunk
from bnflow_cli.kernels.cpu.stack import activate, unit_input, unit_input_backward
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.layout import Tables
from bnflow_cli.kernels.steps import Plan, Shape, Step


@helper
def _places(p: Plan, t: Tables) -> Any:
    hidden = 2 * p.inputs
    first = hidden + t.hidden
    second = first + len(p.order)
    return hidden, first, second, second + len(p.order), second + len(p.order) + t.hidden


@helper
def _conditions(p: Plan, t: Tables, count: int, row: Any, work: Any, i: int) -> None:
    """Node i's. Those of the nodes before it in the order must have been found."""
    w, (hidden, _, _, _, c) = row[p.network :], _places(p, t)
    for feed in range(p.feeds[i], p.feeds[i + 1]):
        unit = p.feed_unit[feed]
        if p.first_reader[unit] == i:
            store(work, hidden + unit, activate(t.activation, unit_input(t, w, work, unit, 0))[0])
    for j in range(0, count, 2):
        # Two at a time, so that each unit's values are read half as often.
        other = min(j + 1, count - 1)
        one, two = spread(w[t.output_bias + i * count + j]), spread(w[t.output_bias + i * count + other])
        for feed in range(p.feeds[i], p.feeds[i + 1]):
            value = load(work, hidden + p.feed_unit[feed])
            one += w[np.uint64(p.feed_weight[feed] + j)] * value
            two += w[np.uint64(p.feed_weight[feed] + other)] * value
        store(work, c + j, one)
        store(work, c + other, two)
    if len(p.edges) > 1:
        value = load(work, c) + (row[p.linear_bias + i] if p.linear_bias else np.float32(0))
        for edge in range(p.edges[i], p.edges[i + 1]):
            value += row[np.uint64(p.linear + edge)] * load(work, p.parent[edge])
        store(work, c, value)


@helper
def _conditions_backward(p: Plan, t: Tables, count: int, row: Any, grad_row: Any, work: Any, i: int) -> None:
    w, grad, (hidden, _, _, by_hidden, c) = row[p.network :], grad_row[p.network :], _places(p, t)
    for j in range(count):
        grad[t.output_bias + i * count + j] += total(load(work, c + j))
    for feed in range(p.feeds[i], p.feeds[i + 1]):
        value, by_value = load(work, hidden + p.feed_unit[feed]), load(work, by_hidden + p.feed_unit[feed])
        for j in range(count):
            weight = np.uint64(p.feed_weight[feed] + j)
            grad[weight] += total(load(work, c + j) * value)
            by_value += w[weight] * load(work, c + j)
        store(work, by_hidden + p.feed_unit[feed], by_value)
    if len(p.edges) > 1:
        if p.linear_bias:
            grad_row[p.linear_bias + i] += total(load(work, c))
        for edge in range(p.edges[i], p.edges[i + 1]):
            grad_row[np.uint64(p.linear + edge)] += total(load(work, c) * load(work, p.parent[edge]))
            add(work, p.inputs + p.parent[edge], row[np.uint64(p.linear + edge)] * load(work, c))


@kernel
def _forward(p: Plan, t: Tables, s: Any, row: Any, work: Any, x: Any, context: Any, y: Any, log_diag: Any) -> None:
    _, values, logs, _, c = _places(p, t)
    for first in range(0, len(x), LANES):
        load_rows(work, 0, x, first)
        load_rows(work, len(p.order), context, first)
        for i in p.order:
            _conditions(p, t, s.conditions, row, work, i)
            value, log_slope = normalizers.apply(s, row, work, c, i, load(work, i))
            store(work, values + i, value)
            store(work, logs + i, log_slope)
        store_rows(work, values, y, first)
        store_rows(work, logs, log_diag, first)


@kernel
def _complete(p: Plan, t: Tables, s: Any, row: Any, work: Any, known: Any, context: Any, y: Any, x: Any) -> None:
    _, values, _, _, c = _places(p, t)
    for first in range(0, len(x), LANES):
        load_rows(work, 0, known, first)
        load_rows(work, len(p.order), context, first)
        load_rows(work, values, y, first)
        for i in p.order:
            _conditions(p, t, s.conditions, row, work, i)
            if total(is_free(load(work, i))):
                value = normalizers.undo(s, row, work, c, i, load(work, values + i))
                store(work, i, where(is_free(load(work, i)), value, load(work, i)))
        store_rows(work, 0, x, first)


@kernel
def _backward(
    p: Plan,
    t: Tables,
    s: Any,
    row: Any,
    work: Any,
    x: Any,
    context: Any,
    by_y: Any,
    by_log_diag: Any,
    grad: Any,
    by_x: Any,
    by_context: Any,
) -> None:
    _, by_values, by_logs, by_hidden, c = _places(p, t)
    w = row[p.network :]
    for first in range(0, len(x), LANES):
        load_rows(work, 0, x, first)
        load_rows(work, len(p.order), context, first)
        load_rows(work, by_values, by_y, first)
        load_rows(work, by_logs, by_log_diag, first)
        for slot in range(p.inputs):
            store(work, p.inputs + slot, spread(0.0))
        for unit in range(t.hidden):
            store(work, by_hidden + unit, spread(0.0))
        for i in p.order:
            _conditions(p, t, s.conditions, row, work, i)
            by_value, by_log = load(work, by_values + i), load(work, by_logs + i)
            add(work, p.inputs + i, normalizers.pull(s, row, grad, work, c, i, load(work, i), by_value, by_log))
            _conditions_backward(p, t, s.conditions, row, grad, work, i)
        for unit in range(t.hidden):
            by_u = load(work, by_hidden + unit) * activate(t.activation, unit_input(t, w, work, unit, 0))[1]
            unit_input_backward(t, w, grad[p.network :], work, unit, by_u, p.inputs)
        store_rows(work, p.inputs, by_x, first)
        store_rows(work, p.inputs + len(p.order), by_context, first)


def _slots(p: Plan, t: Tables, s: Shape) -> int:
    return 2 * (p.inputs + t.hidden + len(p.order)) + s.conditions + s.scratch


def vjp(step: Step, parameters: Tensor, x: Tensor, context: Tensor) -> Any:
    """The value, the log-diagonal and the pullback."""
    row, values, given, slots = parameters.numpy(), x.numpy(), context.numpy(), _slots(*step)
    y, log_diag = np.empty_like(values), np.empty_like(values)
    by_chunk(slots, len(y), lambda at, work: _forward(*step, row, work, values[at], given[at], y[at], log_diag[at]))

    def pullback(grad_y: Tensor, grad_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tables = values, given, grad_y.contiguous().numpy(), grad_log_diag.contiguous().numpy()
        by_x, by_context = np.empty_like(values), np.empty_like(given)

        def job(at: slice, work: Any) -> Any:
            grad = np.zeros(len(row), np.float32)
            _backward(*step, row, work, *(table[at] for table in tables), grad, by_x[at], by_context[at])
            return grad

        first, *others = by_chunk(slots, len(values), job)
        return torch.from_numpy(sum(others, first)), torch.from_numpy(by_x), torch.from_numpy(by_context)

    return torch.from_numpy(y), torch.from_numpy(log_diag), pullback


def complete(step: Step, parameters: Tensor, known: Tensor, context: Tensor, y: Tensor) -> Tensor:
    """Fill the NaN cells of `known` from the noise y."""
    row, tables = parameters.numpy(), (known.numpy(), context.numpy(), y.numpy(), np.empty(y.shape, np.float32))
    by_chunk(_slots(*step), len(y), lambda at, work: _complete(*step, row, work, *(table[at] for table in tables)))
    return torch.from_numpy(tables[-1])
