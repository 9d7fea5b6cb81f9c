"""From parameters to weights and back, as `cpu.bounds` describes.

A program takes one block, and `p` is that block's row of parameters. A slot holds a single number here.
"""

import triton
import triton.language as tl

from bnflow_cli.kernels import layout
from bnflow_cli.kernels.cuda.tiles import Value, fetch, owner_weights, product, put, span

STEEPEST_DESCENT = tl.constexpr(layout.STEEPEST_DESCENT)


@triton.jit
def matrix_times(
    table: Value, count: Value, nonzero: Value, p: Value, vector: Value, result: Value, ITEMS: tl.constexpr
) -> Value:
    """Write a sparse product's `count` items to `result`, as zeros from item `nonzero` on. Return its norm."""
    squares = tl.zeros((ITEMS, 1), tl.float32)
    tl.debug_barrier()
    for chunk in range(tl.cdiv(count, ITEMS)):
        item, value = product(table, chunk, p, vector, ITEMS, 1)
        value = tl.where(item < nonzero, value, 0.0)
        put(result, item, value, 1)
        squares += value * value
    tl.debug_barrier()
    return tl.sqrt(tl.sum(squares) + 1e-30)


@triton.jit
def spectral_norm(
    p: Value, work: Value, vectors: Value, nudge: Value, at: Value, slopes: Value, to_units: Value, to_nodes: Value,
    unit_of: Value, node_of: Value, first: Value, last: Value, size: Value, ends: Value, hidden: Value,
    ITEMS: tl.constexpr,
) -> Value:  # fmt: skip
    """Estimate the norm of the matrix in p[first:last] by one step of power iteration, and write its `slopes`.

    The matrix joins the hidden units to `ends` inputs or outputs, of which only the `size` nodes count. The step
    starts from vectors[at:at + size], and is stored there only with a `nudge`.
    """
    left = work
    right = work + hidden
    for start in range(0, ends, ITEMS):
        entry = fetch(vectors, span(start, size, ITEMS), at)
        if nudge is not None:
            entry += fetch(nudge, span(start, size, ITEMS), at)
        put(right, span(start, ends, ITEMS), entry, 1)
    left_norm = matrix_times(to_units, hidden, hidden, p, right, left, ITEMS)
    right_norm = matrix_times(to_nodes, ends, size, p, left, right, ITEMS)
    for start in range(first, last, ITEMS):
        weight = span(start, last, ITEMS)
        on_left = tl.load(left + fetch(unit_of, weight))
        on_right = tl.load(right + fetch(node_of, weight))
        put(slopes, weight, (on_left / left_norm) * (on_right / right_norm), 1)
    if nudge is not None:
        for start in range(0, size, ITEMS):
            node = span(start, size, ITEMS)
            put(vectors + at, node, fetch(right, node) / right_norm, 1)
    tl.debug_barrier()
    return right_norm / left_norm


@triton.jit
def sum_by_owner(owner_units: Value, unit_values: Value, node_sums: Value, size: Value, ITEMS: tl.constexpr) -> None:
    """Write for each node the sum of the values of the units that it owns."""
    tl.debug_barrier()
    for chunk in range(tl.cdiv(size, ITEMS)):
        node, total = product(owner_units, chunk, None, unit_values, ITEMS, 1)
        put(node_sums, node, total, 1)


@triton.jit
def sharpness(p: Value, length: Value, SHARPENED: tl.constexpr) -> Value:
    """Return the activation's sharpness: the softplus of the row's last parameter, or 1 if it has none."""
    if SHARPENED:
        beta = tl.load(p + length - 1)
        return tl.maximum(beta, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(beta)))
    else:
        return 1.0


@triton.jit
def group_of(groups: Value, j: Value, edges: Value, group_count: Value) -> Value:
    """Return the group of each parameter j, and padding for one that is in no group."""
    group = tl.load(groups + j, mask=(j >= 0) & (j < edges), other=group_count)
    return tl.where(group < group_count, group, -1)


@triton.jit
def sharpness_power(j: Value, first_out: Value, edges: Value, hidden: Value) -> Value:
    """Return the sharpness's power in parameter j: 1 in a unit's input, -1 in its outgoing weights, otherwise 0."""
    outgoing = (j >= first_out) & (j < edges)
    return tl.where(j < edges + hidden, tl.where(outgoing, -1.0, 1.0), 0.0)


@triton.jit
def multiplier(power: Value, sharp: Value, measure: Value, limit: Value) -> Value:
    """Return the factor from a parameter to its weight: the sharpness to `power`, times the bound's shrinkage."""
    folded = tl.where(power > 0, sharp, tl.where(power < 0, 1.0 / sharp, 1.0))
    return folded * (limit / tl.maximum(measure, limit))


@triton.jit
def constrain(
    parameters: Value, work: Value, vectors: Value, nudge: Value, weights: Value, slopes: Value, measures: Value,
    unit_inputs: Value, unit_outputs: Value, input_units: Value, output_units: Value, owner_units: Value,
    reads: Value, writes: Value, unit_of: Value, node_of: Value, groups: Value, size: Value, inputs: Value,
    hidden: Value, first_out: Value, edges: Value, length: Value, group_count: Value, limit: Value,
    BOUND: tl.constexpr, SCALED: tl.constexpr, SHARPENED: tl.constexpr, ITEMS: tl.constexpr,
) -> None:  # fmt: skip
    """Write each block's `weights`, and the `measures` of its groups and their `slopes` for the backward pass."""
    b = tl.program_id(0)
    p = parameters + b * length
    work += b * (hidden + inputs)
    slopes += b * length
    measures += b * group_count
    if BOUND == "spectral":
        norm_in = spectral_norm(
            p, work, vectors, nudge, 2 * b * size, slopes, unit_inputs, input_units, unit_of, node_of, 0, first_out,
            size, inputs, hidden, ITEMS,
        )  # fmt: skip
        tl.store(measures, norm_in)
        norm_out = spectral_norm(
            p, work, vectors, nudge, (2 * b + 1) * size, slopes, unit_outputs, output_units, unit_of, node_of,
            first_out, edges, size, size, hidden, ITEMS,
        )  # fmt: skip
        tl.store(measures + 1, norm_out)
    if BOUND == "diagonal":
        for start in range(0, hidden, ITEMS):
            unit = span(start, hidden, ITEMS)
            into, out = owner_weights(unit, reads, writes)
            weight_in = fetch(p, into)
            weight_out = fetch(p, out)
            worst = tl.where(weight_in * weight_out > 0, STEEPEST_DESCENT, -1.0)
            put(work, unit, worst * weight_in * weight_out, 1)
            put(slopes, into, worst * weight_out, 1)
            put(slopes, out, worst * weight_in, 1)
        sum_by_owner(owner_units, work, measures, size, ITEMS)
    tl.debug_barrier()
    sharp = sharpness(p, length, SHARPENED)
    for start in range(0, length, ITEMS):
        j = span(start, length, ITEMS)
        measure = fetch(measures, group_of(groups, j, edges, group_count))
        value = fetch(p, j) * multiplier(sharpness_power(j, first_out, edges, hidden), sharp, measure, limit)
        if SCALED:
            value = tl.where(j >= edges + hidden + size, tl.exp(value), value)
        put(weights + b * length, j, value, 1)


@triton.jit
def constrain_backward(
    parameters: Value, work: Value, weights: Value, slopes: Value, measures: Value, grad_weights: Value, grad: Value,
    owner_units: Value, writes: Value, groups: Value, size: Value, inputs: Value, hidden: Value, first_out: Value,
    edges: Value, length: Value, group_count: Value, limit: Value, BOUND: tl.constexpr, SCALED: tl.constexpr,
    SHARPENED: tl.constexpr, ITEMS: tl.constexpr,
) -> None:  # fmt: skip
    """Write the parameters' gradient to `grad`, given the weights' and what `constrain` wrote.

    A group's moment is the sum of its weights times their gradients.
    """
    b = tl.program_id(0)
    p = parameters + b * length
    w = weights + b * length
    g = grad_weights + b * length
    moments = work + b * (hidden + inputs + 1)
    measures += b * group_count
    zeros = tl.zeros((ITEMS, 1), tl.float32)
    grad_log_sharpness = zeros
    moment_in = zeros
    moment_out = zeros
    for start in range(0, edges + hidden, ITEMS):
        j = span(start, edges + hidden, ITEMS)
        moment = fetch(g, j) * fetch(w, j)
        group = group_of(groups, j, edges, group_count)
        grad_log_sharpness += moment * sharpness_power(j, first_out, edges, hidden)
        moment_in += tl.where(group == 0, moment, 0.0)
        moment_out += tl.where(group == 1, moment, 0.0)
    if BOUND == "spectral":
        tl.store(moments, tl.sum(moment_in))
        tl.store(moments + 1, tl.sum(moment_out))
    if BOUND == "diagonal":
        for start in range(0, hidden, ITEMS):
            unit = span(start, hidden, ITEMS)
            out = fetch(writes, unit)
            put(moments + size, unit, tl.load(g + out) * tl.load(w + out), 1)
        sum_by_owner(owner_units, moments + size, moments, size, ITEMS)
    tl.debug_barrier()
    sharp = sharpness(p, length, SHARPENED)
    for start in range(0, length - SHARPENED, ITEMS):
        j = span(start, length - SHARPENED, ITEMS)
        measure = fetch(measures, group_of(groups, j, edges, group_count))
        value = fetch(g, j) * multiplier(sharpness_power(j, first_out, edges, hidden), sharp, measure, limit)
        moved = group_of(groups + edges, j, edges, group_count)
        moved_measure = fetch(measures, moved)
        correction = fetch(moments, moved) / tl.maximum(moved_measure, limit)
        value -= correction * fetch(slopes + b * length, tl.where(moved_measure > limit, j, -1))
        if SCALED:
            value = tl.where(j >= edges + hidden + size, value * fetch(w, j), value)
        put(grad + b * length, j, value, 1)
    if SHARPENED:
        grad_sharp = tl.sum(grad_log_sharpness) / sharp
        tl.store(grad + (b + 1) * length - 1, grad_sharp * tl.sigmoid(tl.load(p + length - 1)))
