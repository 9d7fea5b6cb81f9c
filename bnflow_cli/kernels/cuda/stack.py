"""The stack's forward and backward passes, and its inverse by a fixed number of steps.

`w` is one block's row of weights; the biases follow its `edges` weights, as in `kernels.layout`. Each program has
`slots` slots of `work`, and `state`, the first of them, holds a block's inputs: the nodes, then the context. The
arguments that describe the layout come by name from `tables.device_tables`.
"""

import triton
import triton.language as tl

from bnflow_cli.kernels.cuda.tiles import Value, activate, fetch, get, move_rows, owner_weights, product, put, span


@triton.jit
def run_units(
    w: Value, state: Value, values: Value, slopes: Value, unit_inputs: Value, reads: Value, writes: Value,
    hidden: Value, edges: Value, ACTIVATION: tl.constexpr, READS_NODES: tl.constexpr, ITEMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Put each unit's value in `values`, and its share of its owner's diagonal in `slopes`."""
    tl.debug_barrier()
    for chunk in range(tl.cdiv(hidden, ITEMS)):
        unit, u = product(unit_inputs, chunk, w, state, ITEMS, ROWS)
        value, slope, _ = activate(u + fetch(w, unit, edges), ACTIVATION)
        into, out = owner_weights(unit, reads, writes)
        put(values, unit, value, ROWS)
        gain = fetch(w, into) * fetch(w, out) * READS_NODES  # 0 in a plain network
        put(slopes, unit, slope * gain, ROWS)
    tl.debug_barrier()


@triton.jit
def node_outputs(
    w: Value, state: Value, values: Value, slopes: Value, output_units: Value, owner_units: Value, chunk: Value,
    bias: Value, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> Value:  # fmt: skip
    """After `run_units`, return one chunk's nodes, their x, their x + g(x), and the Jacobian's diagonal."""
    node, residual = product(output_units, chunk, w, values, ITEMS, ROWS)
    _, diagonal = product(owner_units, chunk, None, slopes, ITEMS, ROWS)
    x = get(state, node, ROWS)
    return node, x, x + residual + fetch(w, node, bias), 1.0 + diagonal


@triton.jit
def forward(
    weights: Value, work: Value, x: Value, context: Value, y: Value, log_diag: Value, saved: Value, rows: Value,
    blocks: Value, slots: Value, unit_inputs: Value, output_units: Value, owner_units: Value, reads: Value,
    writes: Value, size: Value, inputs: Value, hidden: Value, edges: Value, length: Value, ACTIVATION: tl.constexpr,
    READS_NODES: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Run x through every block, and write `y` and `log_diag`.

    Unless `saved` is None, it takes for each tile and block the nodes' inputs, then their diagonals.
    """
    state = work + tl.program_id(0).to(tl.int64) * slots * ROWS
    logs = state + inputs * ROWS
    values = logs + size * ROWS
    slopes = values + hidden * ROWS
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        first = tl.cast(tile, tl.int64) * ROWS
        move_rows(state, x, first, rows, size, True, ITEMS, ROWS)
        move_rows(state + size * ROWS, context, first, rows, inputs - size, True, ITEMS, ROWS)
        for b in range(blocks):
            w = weights + b * length
            run_units(
                w, state, values, slopes, unit_inputs, reads, writes, hidden, edges, ACTIVATION, READS_NODES, ITEMS,
                ROWS,
            )  # fmt: skip
            for chunk in range(tl.cdiv(size, ITEMS)):
                node, before, after, diagonal = node_outputs(
                    w, state, values, slopes, output_units, owner_units, chunk, edges + hidden, ITEMS, ROWS
                )
                if saved is not None:
                    checkpoint = saved + (first * blocks + b * ROWS) * 2 * size
                    put(checkpoint, node, before, ROWS)
                    put(checkpoint + size * ROWS, node, diagonal, ROWS)
                if SCALED:
                    scale = tl.where(node >= 0, fetch(w, node, edges + hidden + size), 1.0)
                    after *= scale
                    diagonal *= scale
                put(state, node, after, ROWS)
                earlier = get(logs, tl.where(b > 0, node, -1), ROWS)  # 0 in the first block
                put(logs, node, earlier + tl.log(diagonal), ROWS)
        tl.debug_barrier()
        move_rows(state, y, first, rows, size, False, ITEMS, ROWS)
        move_rows(logs, log_diag, first, rows, size, False, ITEMS, ROWS)
        tl.debug_barrier()


@triton.jit
def iterate(
    weights: Value, work: Value, y: Value, context: Value, x: Value, count: Value, alpha: Value, rows: Value,
    blocks: Value, slots: Value, unit_inputs: Value, output_units: Value, owner_units: Value, reads: Value,
    writes: Value, size: Value, inputs: Value, hidden: Value, edges: Value, length: Value, NEWTON: tl.constexpr,
    ACTIVATION: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Invert each block, the last first, by `count` steps of Newton's iteration on the diagonal or of Banach's."""
    state = work + tl.program_id(0).to(tl.int64) * slots * ROWS
    targets = state + inputs * ROWS
    values = targets + size * ROWS
    slopes = values + hidden * ROWS
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        first = tl.cast(tile, tl.int64) * ROWS
        move_rows(state, y, first, rows, size, True, ITEMS, ROWS)
        move_rows(state + size * ROWS, context, first, rows, inputs - size, True, ITEMS, ROWS)
        for undone in range(blocks):
            w = weights + (blocks - 1 - undone) * length
            tl.debug_barrier()
            for start in range(0, size, ITEMS):
                node = span(start, size, ITEMS)
                target = get(state, node, ROWS)
                if SCALED:
                    target /= tl.where(node >= 0, fetch(w, node, edges + hidden + size), 1.0)
                    put(state, node, target, ROWS)
                put(targets, node, target, ROWS)
            for _ in range(count):
                run_units(
                    w, state, values, slopes, unit_inputs, reads, writes, hidden, edges, ACTIVATION, True, ITEMS, ROWS
                )
                for chunk in range(tl.cdiv(size, ITEMS)):
                    node, before, after, diagonal = node_outputs(
                        w, state, values, slopes, output_units, owner_units, chunk, edges + hidden, ITEMS, ROWS
                    )
                    step = alpha * (after - get(targets, node, ROWS))
                    if NEWTON:
                        step /= diagonal
                    put(state, node, before - step, ROWS)
        tl.debug_barrier()
        move_rows(state, x, first, rows, size, False, ITEMS, ROWS)
        tl.debug_barrier()


@triton.jit
def accumulate(grad: Value, index: Value, terms: Value) -> None:
    """Add the terms' sum over the rows to grad[index]. Each program has its `grad`, so no sum depends on timing."""
    tl.store(grad + index, fetch(grad, index) + tl.sum(terms, 1, keep_dims=True), mask=index >= 0)


@triton.jit
def backward(
    weights: Value, work: Value, context: Value, saved: Value, y: Value, grad_y: Value, grad_log_diag: Value,
    grad_weights: Value, grad_x: Value, grad_context: Value, rows: Value, blocks: Value, slots: Value,
    unit_inputs: Value, unit_outputs: Value, input_units: Value, reads: Value, writes: Value, unit_of: Value,
    node_of: Value, size: Value, inputs: Value, hidden: Value, first_out: Value, edges: Value, length: Value,
    ACTIVATION: tl.constexpr, READS_NODES: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Write the gradients of x and the context, and add to the weights', given what `forward` saved.

    `grad_weights` is [programs, blocks, length]: the launcher zeroes it, and afterwards sums over the programs.
    """
    program = tl.program_id(0).to(tl.int64)
    state = work + program * slots * ROWS
    grad_outputs = state + inputs * ROWS
    grad_inputs = grad_outputs + size * ROWS
    grad_logs = grad_inputs + inputs * ROWS
    grad_diagonals = grad_logs + size * ROWS
    grad_units = grad_diagonals + size * ROWS
    values = grad_units + hidden * ROWS
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        first = tl.cast(tile, tl.int64) * ROWS
        if SCALED:
            move_rows(state, y, first, rows, size, True, ITEMS, ROWS)
        move_rows(state + size * ROWS, context, first, rows, inputs - size, True, ITEMS, ROWS)
        move_rows(grad_inputs, grad_y, first, rows, size, True, ITEMS, ROWS)
        move_rows(grad_logs, grad_log_diag, first, rows, size, True, ITEMS, ROWS)
        for start in range(size, inputs, ITEMS):
            put(grad_inputs, span(start, inputs, ITEMS), 0.0, ROWS)
        for undone in range(blocks):
            b = blocks - 1 - undone
            w = weights + b * length
            grad = grad_weights + (program * blocks + b) * length
            checkpoint = saved + (first * blocks + b * ROWS) * 2 * size
            tl.debug_barrier()
            for start in range(0, size, ITEMS):
                node = span(start, size, ITEMS)
                grad_output = get(grad_inputs, node, ROWS)
                grad_log = get(grad_logs, node, ROWS)
                if SCALED:
                    # `state` still holds the next block's input, which is this block's output.
                    scale = tl.where(node >= 0, fetch(w, node, edges + hidden + size), 1.0)
                    grad_scale = (grad_output * get(state, node, ROWS) + grad_log) / scale
                    accumulate(grad + edges + hidden + size, node, grad_scale)
                    grad_output *= scale
                    put(grad_inputs, node, grad_output, ROWS)
                    tl.debug_barrier()
                put(state, node, get(checkpoint, node, ROWS), ROWS)
                put(grad_outputs, node, grad_output, ROWS)
                diagonal = tl.where(node >= 0, get(checkpoint + size * ROWS, node, ROWS), 1.0)
                put(grad_diagonals, node, grad_log / diagonal, ROWS)
                accumulate(grad + edges + hidden, node, grad_output)
            tl.debug_barrier()
            for chunk in range(tl.cdiv(hidden, ITEMS)):
                unit, u = product(unit_inputs, chunk, w, state, ITEMS, ROWS)
                _, grad_value = product(unit_outputs, chunk, w, grad_outputs, ITEMS, ROWS)
                value, slope, curve = activate(u + fetch(w, unit, edges), ACTIVATION)
                grad_unit = grad_value * slope
                if READS_NODES:
                    into, out = owner_weights(unit, reads, writes)
                    owner = tl.load(node_of + out, mask=out >= 0, other=-1)
                    grad_diagonal = get(grad_diagonals, owner, ROWS)
                    weight_in = fetch(w, into)
                    weight_out = fetch(w, out)
                    grad_unit += grad_diagonal * curve * (weight_in * weight_out)
                    grad_gain = tl.sum(grad_diagonal * slope, 1, keep_dims=True)
                    accumulate(grad, into, grad_gain * weight_out)
                    accumulate(grad, out, grad_gain * weight_in)
                put(values, unit, value, ROWS)
                put(grad_units, unit, grad_unit, ROWS)
                accumulate(grad + edges, unit, grad_unit)
            tl.debug_barrier()
            # `grad_outputs` follows `state` and `values` follows `grad_units`, so one pass serves both matrices.
            for start in range(0, edges, ITEMS):
                weight = span(start, edges, ITEMS)
                outgoing = weight >= first_out
                node_side = get(state, fetch(node_of, weight) + tl.where(outgoing, inputs, 0), ROWS)
                unit_side = get(grad_units, fetch(unit_of, weight) + tl.where(outgoing, hidden, 0), ROWS)
                accumulate(grad, weight, node_side * unit_side)
            for chunk in range(tl.cdiv(inputs, ITEMS)):
                source, grad_source = product(input_units, chunk, w, grad_units, ITEMS, ROWS)
                put(grad_inputs, source, get(grad_inputs, source, ROWS) + grad_source, ROWS)
        tl.debug_barrier()
        move_rows(grad_inputs, grad_x, first, rows, size, False, ITEMS, ROWS)
        move_rows(grad_inputs + size * ROWS, grad_context, first, rows, inputs - size, False, ITEMS, ROWS)
        tl.debug_barrier()
