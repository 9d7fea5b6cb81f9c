"""The residual stack's forward and backward passes, a tile of rows at a time.

`work` starts with a block's inputs: a slot for each node, then one for each context value. `weights` has a row for
each block, as `kernels.layout` describes.
"""

from typing import Any

import numpy as np

from bnflow_cli.kernels import activations
from bnflow_cli.kernels.activations import EXP_RANGE
from bnflow_cli.kernels.cpu.lanes import LANES, add, clamp, exp, fill, helper, kernel, load, log, spread, store, total
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.layout import ACTIVATIONS, BlockTables

# Diagonals are multiplied over this many blocks before their log is taken, which cannot underflow.
BLOCKS_PER_LOG = 8

_lipmish, _lipswish, _tanh, _elu, _relu = (helper(getattr(activations, name)) for name in ACTIVATIONS)


@helper
def activate(kind: int, u: Any) -> Any:
    """Return the value, slope and curvature at `u` of the activation with this index in ACTIVATIONS."""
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
def unit_input(t: BlockTables, w: Any, work: Any, unit: int, skip: int) -> Any:
    """Return a unit's bias plus its weighted inputs, without the first `skip` of them."""
    u = spread(w[np.uint64(t.hidden_bias + unit)])
    for weight in range(t.reads[unit] + skip, t.reads[unit + 1]):
        u += w[np.uint64(weight)] * load(work, t.node[np.uint64(weight)])
    return u


@helper
def unit_output(t: BlockTables, w: Any, work: Any, unit: int, value: Any, outputs: int) -> None:
    """Add a unit's weighted value to the nodes that it writes, but for its owner. Their slots start at `outputs`."""
    for weight in range(t.writes[unit] + 1, t.writes[unit + 1]):
        add(work, outputs + t.node[np.uint64(weight)], w[np.uint64(weight)] * value)


@helper
def owner_gain(t: BlockTables, w: Any, unit: int) -> Any:
    """Return the product of the weights from a unit's owner to the unit and back."""
    return w[t.reads[unit]] * w[t.writes[unit]] if t.reads_nodes else np.float32(0)


@helper
def block(t: BlockTables, w: Any, work: Any) -> None:
    """Put x + g(x) and its Jacobian's diagonal into the two runs of slots that follow the inputs."""
    outputs = t.inputs
    diagonals = t.inputs + t.size
    for i in range(t.size):
        store(work, outputs + i, load(work, i) + w[np.uint64(t.output_bias + i)])
    for k in range(t.size):
        i = t.order[k]
        y = load(work, outputs + i)
        diagonal = spread(1.0)
        for unit in range(t.owned[k], t.owned[k + 1]):
            value, slope, _ = activate(t.activation, unit_input(t, w, work, unit, 0))
            y += w[t.writes[unit]] * value
            diagonal += owner_gain(t, w, unit) * slope
            unit_output(t, w, work, unit, value, outputs)
        store(work, outputs + i, y)
        store(work, diagonals + i, diagonal)


@kernel
def forward(t: BlockTables, weights: Any, work: Any, x: Any, context: Any, y: Any, log_diag: Any, saved: Any) -> None:
    """Run x through every block, and write `y` and `log_diag`.

    Unless `saved` is empty, it takes for each tile these runs of a slot for each node: x, then each block's
    diagonal and output. A plain network is one block at x = 0. It saves nothing, and leaves `log_diag` unwritten.
    """
    size = t.size
    blocks = len(weights)
    outputs = t.inputs
    diagonals = outputs + size
    products = diagonals + size  # of the diagonals whose log is not yet taken
    logs = products + size
    for first in range(0, len(x), LANES):
        checkpoint = first // LANES * (2 * blocks + 1) * size
        load_rows(work, size, context, first)
        if not t.reads_nodes:
            fill(work, 0, size, 0.0)
            block(t, weights[0], work)
            store_rows(work, outputs, y, first)
            continue
        load_rows(work, 0, x, first)
        fill(work, products, size, 1.0)
        fill(work, logs, size, 0.0)
        if saved.size:
            for i in range(size):
                store(saved, checkpoint + i, load(work, i))
        for b in range(blocks):
            w = weights[b]
            block(t, w, work)
            for i in range(size):
                scale = w[t.scale + i] if t.scale else np.float32(1)
                value = load(work, outputs + i) * scale
                diagonal = load(work, diagonals + i)
                store(work, i, value)
                if saved.size:
                    store(saved, checkpoint + (2 * b + 1) * size + i, diagonal)
                    store(saved, checkpoint + (2 * b + 2) * size + i, value)
                product = load(work, products + i) * diagonal * scale
                if (blocks - 1 - b) % BLOCKS_PER_LOG == 0:
                    add(work, logs + i, log(product))
                    product = spread(1.0)
                store(work, products + i, product)
        store_rows(work, 0, y, first)
        store_rows(work, logs, log_diag, first)


@helper
def unit_backward(t: BlockTables, w: Any, grad: Any, work: Any, unit: int, grad_diagonal: Any) -> None:
    """Add one unit's share to the gradients of the weights and of the block's inputs, in `backward`'s slots."""
    grad_outputs = 2 * t.inputs
    value, slope, curve = activate(t.activation, unit_input(t, w, work, unit, 0))
    grad_u = owner_gain(t, w, unit) * grad_diagonal * curve
    if t.reads_nodes:
        grad_gain = total(grad_diagonal * slope)
        grad[t.reads[unit]] += grad_gain * w[t.writes[unit]]
        grad[t.writes[unit]] += grad_gain * w[t.reads[unit]]
    grad_value = spread(0.0)
    for weight in range(t.writes[unit], t.writes[unit + 1]):
        grad_output = load(work, grad_outputs + t.node[weight])
        grad[weight] += total(grad_output * value)
        grad_value += w[weight] * grad_output
    unit_input_backward(t, w, grad, work, unit, grad_u + grad_value * slope, t.inputs)


@helper
def unit_input_backward(t: BlockTables, w: Any, grad: Any, work: Any, unit: int, grad_u: Any, grad_inputs: int) -> None:
    """Pass the gradient of a unit's input on to its bias, its weights, and the slots from `grad_inputs`."""
    grad[np.uint64(t.hidden_bias + unit)] += total(grad_u)
    for weight in range(t.reads[unit], t.reads[unit + 1]):
        source = t.node[weight]
        grad[weight] += total(grad_u * load(work, source))
        add(work, grad_inputs + source, w[weight] * grad_u)


@kernel
def backward(
    t: BlockTables,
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
    """Write the gradients of x and the context, and add to the weights', given what `forward` saved.

    After the inputs, `work` holds the gradients of the inputs, the outputs and the log-diagonals. The activations
    are computed again, as keeping them would not fit in the cache. A plain network leaves `grad_x` unwritten.
    """
    size = t.size
    blocks = len(weights)
    grad_inputs = t.inputs
    grad_outputs = 2 * t.inputs
    grad_logs = grad_outputs + size
    for first in range(0, len(grad_y), LANES):
        load_rows(work, size, context, first)
        load_rows(work, grad_inputs, grad_y, first)
        if t.reads_nodes:
            load_rows(work, grad_logs, grad_log_diag, first)
        fill(work, grad_inputs + size, t.inputs - size, 0.0)
        for b in range(blocks - 1, -1, -1):
            w = weights[b]
            grad = grad_weights[b]
            checkpoint = (first // LANES * (2 * blocks + 1) + 2 * b) * size
            for i in range(size):
                if t.reads_nodes:
                    store(work, i, load(saved, checkpoint + i))
                grad_output = load(work, grad_inputs + i)
                if t.scale:
                    scale = w[t.scale + i]
                    output = load(saved, checkpoint + 2 * size + i)
                    grad[t.scale + i] += total(grad_output * output + load(work, grad_logs + i)) / scale
                    grad_output *= scale
                    store(work, grad_inputs + i, grad_output)
                store(work, grad_outputs + i, grad_output)
                grad[np.uint64(t.output_bias + i)] += total(grad_output)
            for k in range(size):
                i = t.order[k]
                grad_diagonal = spread(0.0)
                if t.reads_nodes:
                    grad_diagonal = load(work, grad_logs + i) / load(saved, checkpoint + size + i)
                for unit in range(t.owned[k], t.owned[k + 1]):
                    unit_backward(t, w, grad, work, unit, grad_diagonal)
        if t.reads_nodes:
            store_rows(work, grad_inputs, grad_x, first)
        store_rows(work, grad_inputs + size, grad_context, first)
