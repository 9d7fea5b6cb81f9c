"""The stack's forward and backward passes, and its inverse by a fixed number of steps.

`w` is one block's row of weights; the biases follow its `edges` weights, as in `kernels.layout`.
"""

import triton
import triton.language as tl

from bnflow_cli.kernels.cuda.tiles import Value, activate, fetch, get, move_rows, own_weights, product, put, span


@triton.jit
def run_units(
    w: Value, state: Value, values: Value, slopes: Value, unit_inputs: Value, reads: Value, writes: Value,
    hidden: Value, edges: Value, ACTIVATION: tl.constexpr, READS_NODES: tl.constexpr, ITEMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Each unit's value, and its share of its owner's diagonal."""
    tl.debug_barrier()
    for chunk in range(tl.cdiv(hidden, ITEMS)):
        unit, u = product(unit_inputs, chunk, w, state, ITEMS, ROWS)
        value, slope, _ = activate(u + fetch(w, unit, edges), ACTIVATION)
        into, out = own_weights(unit, reads, writes)
        put(values, unit, value, ROWS)
        put(slopes, unit, slope * (fetch(w, into, 0) * fetch(w, out, 0) * READS_NODES), ROWS)
    tl.debug_barrier()


@triton.jit
def node_outputs(
    w: Value, state: Value, values: Value, slopes: Value, output_units: Value, own_units: Value, chunk: Value,
    bias: Value, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> Value:  # fmt: skip
    """A chunk's nodes, their x, x + g(x), and the diagonal."""
    node, residual = product(output_units, chunk, w, values, ITEMS, ROWS)
    _, diagonal = product(own_units, chunk, None, slopes, ITEMS, ROWS)
    x = get(state, node, ROWS)
    return node, x, x + residual + fetch(w, node, bias), 1.0 + diagonal


@triton.jit
def forward(
    weights: Value, work: Value, x: Value, context: Value, y: Value, log_diag: Value, saved: Value, rows: Value,
    blocks: Value, slots: Value, unit_inputs: Value, output_units: Value, own_units: Value, reads: Value, writes: Value,
    size: Value, inputs: Value, hidden: Value, edges: Value, length: Value, ACTIVATION: tl.constexpr,
    READS_NODES: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Unless `saved` is None, it takes for each tile and block: the input, then the diagonal."""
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
                w,
                state,
                values,
                slopes,
                unit_inputs,
                reads,
                writes,
                hidden,
                edges,
                ACTIVATION,
                READS_NODES,
                ITEMS,
                ROWS,
            )
            for chunk in range(tl.cdiv(size, ITEMS)):
                node, before, after, diagonal = node_outputs(
                    w, state, values, slopes, output_units, own_units, chunk, edges + hidden, ITEMS, ROWS
                )
                if saved is not None:
                    kept = saved + (first * blocks + b * ROWS) * 2 * size
                    put(kept, node, before, ROWS)
                    put(kept + size * ROWS, node, diagonal, ROWS)
                if SCALED:
                    scale = tl.where(node >= 0, fetch(w, node, edges + hidden + size), 1.0)
                    after, diagonal = after * scale, diagonal * scale
                put(state, node, after, ROWS)
                put(logs, node, get(logs, tl.where(b > 0, node, -1), ROWS) + tl.log(diagonal), ROWS)
        tl.debug_barrier()
        move_rows(state, y, first, rows, size, False, ITEMS, ROWS)
        move_rows(logs, log_diag, first, rows, size, False, ITEMS, ROWS)
        tl.debug_barrier()


@triton.jit
def iterate(
    weights: Value, work: Value, y: Value, context: Value, x: Value, count: Value, alpha: Value, rows: Value,
    blocks: Value, slots: Value, unit_inputs: Value, output_units: Value, own_units: Value, reads: Value, writes: Value,
    size: Value, inputs: Value, hidden: Value, edges: Value, length: Value, NEWTON: tl.constexpr,
    ACTIVATION: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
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
                        w, state, values, slopes, output_units, own_units, chunk, edges + hidden, ITEMS, ROWS
                    )
                    step = alpha * (after - get(targets, node, ROWS))
                    put(state, node, before - (step / diagonal if NEWTON else step), ROWS)
        tl.debug_barrier()
        move_rows(state, x, first, rows, size, False, ITEMS, ROWS)
        tl.debug_barrier()


@triton.jit
def accumulate(grad: Value, index: Value, by_row: Value) -> None:
    """Add the sum over the rows. `grad` is this program's own, so no sum depends on timing."""
    tl.store(grad + index, fetch(grad, index, 0) + tl.sum(by_row, 1, keep_dims=True), mask=index >= 0)


@triton.jit
def backward(
    weights: Value, work: Value, context: Value, saved: Value, y: Value, grad_y: Value, grad_log_diag: Value,
    grad_weights: Value, grad_x: Value, grad_context: Value, rows: Value, blocks: Value, slots: Value,
    unit_inputs: Value, unit_outputs: Value, input_units: Value, reads: Value, writes: Value, unit_of: Value,
    node_of: Value, size: Value, inputs: Value, hidden: Value, first_out: Value, edges: Value, length: Value,
    ACTIVATION: tl.constexpr, READS_NODES: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """`by_name` holds the gradient by `name`. Each program has its own row of `grad_weights`."""
    program = tl.program_id(0).to(tl.int64)
    state = work + program * slots * ROWS
    by_outputs = state + inputs * ROWS
    by_inputs = by_outputs + size * ROWS
    by_logs = by_inputs + inputs * ROWS
    by_diagonals = by_logs + size * ROWS
    by_units = by_diagonals + size * ROWS
    values = by_units + hidden * ROWS
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        first = tl.cast(tile, tl.int64) * ROWS
        if SCALED:
            move_rows(state, y, first, rows, size, True, ITEMS, ROWS)
        move_rows(state + size * ROWS, context, first, rows, inputs - size, True, ITEMS, ROWS)
        move_rows(by_inputs, grad_y, first, rows, size, True, ITEMS, ROWS)
        move_rows(by_logs, grad_log_diag, first, rows, size, True, ITEMS, ROWS)
        for start in range(size, inputs, ITEMS):
            put(by_inputs, span(start, inputs, ITEMS), 0.0, ROWS)
        for undone in range(blocks):
            b = blocks - 1 - undone
            w, grad = weights + b * length, grad_weights + (program * blocks + b) * length
            kept = saved + (first * blocks + b * ROWS) * 2 * size
            tl.debug_barrier()
            for start in range(0, size, ITEMS):
                node = span(start, size, ITEMS)
                by_output, by_log = get(by_inputs, node, ROWS), get(by_logs, node, ROWS)
                if SCALED:
                    # `state` still holds the next block's input, which is this block's output.
                    scale = tl.where(node >= 0, fetch(w, node, edges + hidden + size), 1.0)
                    accumulate(
                        grad + edges + hidden + size, node, (by_output * get(state, node, ROWS) + by_log) / scale
                    )
                    by_output *= scale
                    put(by_inputs, node, by_output, ROWS)
                    tl.debug_barrier()
                put(state, node, get(kept, node, ROWS), ROWS)
                put(by_outputs, node, by_output, ROWS)
                put(by_diagonals, node, by_log / tl.where(node >= 0, get(kept + size * ROWS, node, ROWS), 1.0), ROWS)
                accumulate(grad + edges + hidden, node, by_output)
            tl.debug_barrier()
            for chunk in range(tl.cdiv(hidden, ITEMS)):
                unit, u = product(unit_inputs, chunk, w, state, ITEMS, ROWS)
                _, by_value = product(unit_outputs, chunk, w, by_outputs, ITEMS, ROWS)
                value, slope, curve = activate(u + fetch(w, unit, edges), ACTIVATION)
                by_unit = by_value * slope
                if READS_NODES:
                    into, out = own_weights(unit, reads, writes)
                    by_diagonal = get(by_diagonals, tl.load(node_of + out, mask=out >= 0, other=-1), ROWS)
                    weight_in, weight_out = fetch(w, into, 0), fetch(w, out, 0)
                    by_unit += by_diagonal * curve * (weight_in * weight_out)
                    by_gain = tl.sum(by_diagonal * slope, 1, keep_dims=True)
                    accumulate(grad, into, by_gain * weight_out)
                    accumulate(grad, out, by_gain * weight_in)
                put(values, unit, value, ROWS)
                put(by_units, unit, by_unit, ROWS)
                accumulate(grad + edges, unit, by_unit)
            tl.debug_barrier()
            # `by_outputs` follows `state` and `values` follows `by_units`, so one pass serves both matrices.
            for start in range(0, edges, ITEMS):
                weight = span(start, edges, ITEMS)
                outgoing = weight >= first_out
                node_side = get(state, fetch(node_of, weight, 0) + tl.where(outgoing, inputs, 0), ROWS)
                unit_side = get(by_units, fetch(unit_of, weight, 0) + tl.where(outgoing, hidden, 0), ROWS)
                accumulate(grad, weight, node_side * unit_side)
            for chunk in range(tl.cdiv(inputs, ITEMS)):
                source, by_source = product(input_units, chunk, w, by_units, ITEMS, ROWS)
                put(by_inputs, source, get(by_inputs, source, ROWS) + by_source, ROWS)
        tl.debug_barrier()
        move_rows(by_inputs, grad_x, first, rows, size, False, ITEMS, ROWS)
        move_rows(by_inputs + size * ROWS, grad_context, first, rows, inputs - size, False, ITEMS, ROWS)
        tl.debug_barrier()
