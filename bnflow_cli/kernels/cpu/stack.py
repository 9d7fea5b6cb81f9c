"""The stack's forward and backward passes, a tile of rows at a time.

`work` is scratch space, in slots of one variable for a tile's rows. It starts with the block's inputs.
"""

from typing import Any

import numpy as np

from bnflow_cli.kernels import activations
from bnflow_cli.kernels.activations import EXP_RANGE
from bnflow_cli.kernels.cpu.lanes import LANES, add, clamp, exp, helper, kernel, load, log, spread, store, total
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.layout import ACTIVATIONS, Tables

# Diagonals are multiplied over this many blocks before their log is taken, which cannot underflow.
BLOCKS_PER_LOG = 8

_lipmish, _lipswish, _tanh, _elu, _relu = (helper(getattr(activations, name)) for name in ACTIVATIONS)


@helper
def activate(kind: int, u: Any) -> Any:
    e = exp(clamp(u, EXP_RANGE))
    if kind == 0:
        return _lipmish(u, e)
    if kind == 1:
        return _lipswish(u, e)
    if kind == 2:
        return _tanh(u, e)
    if kind == 3:
        return _elu(u, e)
    return _relu(u, e)


@helper
def unit_input(t: Tables, w: Any, work: Any, unit: int, skip: int) -> Any:
    """A unit's bias plus its weighted inputs, but for the first `skip`."""
    u = spread(w[np.uint64(t.hidden_bias + unit)])
    for weight in range(t.reads[unit] + skip, t.reads[unit + 1]):
        u += w[np.uint64(weight)] * load(work, t.node[np.uint64(weight)])
    return u


@helper
def unit_output(t: Tables, w: Any, work: Any, unit: int, value: Any, outputs: int) -> None:
    """Add a unit's weighted value to the slots from `outputs`, but for its owner's."""
    for weight in range(t.writes[unit] + 1, t.writes[unit + 1]):
        add(work, outputs + t.node[np.uint64(weight)], w[np.uint64(weight)] * value)


@helper
def own_gain(t: Tables, w: Any, unit: int) -> Any:
    """The product of the weights from a unit's owner to the unit and back."""
    return w[t.reads[unit]] * w[t.writes[unit]] if t.reads_nodes else np.float32(0)


@helper
def block(t: Tables, w: Any, work: Any) -> None:
    """x + g(x) and its diagonal, into the two runs of slots that follow the inputs."""
    outputs, diagonals = t.inputs, t.inputs + t.size
    for i in range(t.size):
        store(work, outputs + i, load(work, i) + w[np.uint64(t.output_bias + i)])
    for k in range(t.size):
        i = t.order[k]
        y, diagonal = load(work, outputs + i), spread(1.0)
        for unit in range(t.owned[k], t.owned[k + 1]):
            value, slope, _ = activate(t.activation, unit_input(t, w, work, unit, 0))
            y += w[t.writes[unit]] * value
            diagonal += own_gain(t, w, unit) * slope
            unit_output(t, w, work, unit, value, outputs)
        store(work, outputs + i, y)
        store(work, diagonals + i, diagonal)


@kernel
def forward(t: Tables, weights: Any, work: Any, x: Any, context: Any, y: Any, log_diag: Any, saved: Any) -> None:
    """Unless `saved` is empty, it takes for each tile: x, then each block's diagonal and output.

    A plain network is one block at x = 0. It saves nothing, and leaves `log_diag` and `grad_x` unwritten.
    """
    size, blocks = t.size, len(weights)
    outputs, diagonals, products, logs = t.inputs, t.inputs + size, t.inputs + 2 * size, t.inputs + 3 * size
    for first in range(0, len(x), LANES):
        kept = first // LANES * (2 * blocks + 1) * size
        load_rows(work, size, context, first)
        if not t.reads_nodes:
            for i in range(size):
                store(work, i, spread(0.0))
            block(t, weights[0], work)
            store_rows(work, outputs, y, first)
            continue
        load_rows(work, 0, x, first)
        for i in range(size):
            store(work, products + i, spread(1.0))
            store(work, logs + i, spread(0.0))
            if saved.size:
                store(saved, kept + i, load(work, i))
        for b in range(blocks):
            w = weights[b]
            block(t, w, work)
            for i in range(size):
                scale = w[t.scale + i] if t.scale else np.float32(1)
                value, diagonal = load(work, outputs + i) * scale, load(work, diagonals + i)
                store(work, i, value)
                if saved.size:
                    store(saved, kept + (2 * b + 1) * size + i, diagonal)
                    store(saved, kept + (2 * b + 2) * size + i, value)
                product = load(work, products + i) * diagonal * scale
                if (blocks - 1 - b) % BLOCKS_PER_LOG == 0:
                    add(work, logs + i, log(product))
                    product = spread(1.0)
                store(work, products + i, product)
        store_rows(work, 0, y, first)
        store_rows(work, logs, log_diag, first)


@helper
def unit_backward(t: Tables, w: Any, grad: Any, work: Any, unit: int, grad_diagonal: Any) -> None:
    """Add one unit's share to the gradients of the weights and of the block's inputs."""
    grad_inputs, grad_outputs = t.inputs, 2 * t.inputs
    value, slope, curve = activate(t.activation, unit_input(t, w, work, unit, 0))
    grad_u = own_gain(t, w, unit) * grad_diagonal * curve
    if t.reads_nodes:
        grad_gain = total(grad_diagonal * slope)
        grad[t.reads[unit]] += grad_gain * w[t.writes[unit]]
        grad[t.writes[unit]] += grad_gain * w[t.reads[unit]]
    grad_value = spread(0.0)
    for weight in range(t.writes[unit], t.writes[unit + 1]):
        grad_output = load(work, grad_outputs + t.node[weight])
        grad[weight] += total(grad_output * value)
        grad_value += w[weight] * grad_output
    unit_input_backward(t, w, grad, work, unit, grad_u + grad_value * slope, grad_inputs)


@helper
def unit_input_backward(t: Tables, w: Any, grad: Any, work: Any, unit: int, grad_u: Any, grad_inputs: int) -> None:
    grad[np.uint64(t.hidden_bias + unit)] += total(grad_u)
    for weight in range(t.reads[unit], t.reads[unit + 1]):
        source = t.node[weight]
        grad[weight] += total(grad_u * load(work, source))
        add(work, grad_inputs + source, w[weight] * grad_u)


@kernel
def backward(
    t: Tables,
    weights: Any,
    work: Any,
    context: Any,
    saved: Any,
    grad_y: Any,
    grad_log_diag: Any,
    grad_weights: Any,
    grad_x: Any,
    grad_context: Any,
) -> None:
    """The activations are computed again: keeping them would not fit in the cache."""
    size, blocks = t.size, len(weights)
    grad_inputs, grad_outputs, grad_logs = t.inputs, 2 * t.inputs, 2 * t.inputs + size
    for first in range(0, len(grad_y), LANES):
        load_rows(work, size, context, first)
        load_rows(work, grad_inputs, grad_y, first)
        if t.reads_nodes:
            load_rows(work, grad_logs, grad_log_diag, first)
        for i in range(size, t.inputs):
            store(work, grad_inputs + i, spread(0.0))
        for b in range(blocks - 1, -1, -1):
            w, grad = weights[b], grad_weights[b]
            kept = (first // LANES * (2 * blocks + 1) + 2 * b) * size
            for i in range(size):
                if t.reads_nodes:
                    store(work, i, load(saved, kept + i))
                grad_output = load(work, grad_inputs + i)
                if t.scale:
                    scale, output = w[t.scale + i], load(saved, kept + 2 * size + i)
                    grad[t.scale + i] += total(grad_output * output + load(work, grad_logs + i)) / scale
                    grad_output *= scale
                    store(work, grad_inputs + i, grad_output)
                store(work, grad_outputs + i, grad_output)
                grad[np.uint64(t.output_bias + i)] += total(grad_output)
            for k in range(size):
                i = t.order[k]
                grad_diagonal = spread(0.0)
                if t.reads_nodes:
                    grad_diagonal = load(work, grad_logs + i) / load(saved, kept + size + i)
                for unit in range(t.owned[k], t.owned[k + 1]):
                    unit_backward(t, w, grad, work, unit, grad_diagonal)
        if t.reads_nodes:
            store_rows(work, grad_inputs, grad_x, first)
        store_rows(work, grad_inputs + size, grad_context, first)
