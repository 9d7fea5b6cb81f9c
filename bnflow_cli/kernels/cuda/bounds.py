"""From parameters to weights and back, as `cpu.bounds` describes. A program takes one block."""

import triton
import triton.language as tl

from bnflow_cli.kernels import layout
from bnflow_cli.kernels.cuda.tiles import Value, fetch, own_weights, product, put, span

STEEPEST_DESCENT = tl.constexpr(layout.STEEPEST_DESCENT)


@triton.jit
def matrix_times(
    table: Value, count: Value, kept: Value, p: Value, vector: Value, result: Value, ITEMS: tl.constexpr
) -> Value:
    """A sparse product with `count` items, of which those past `kept` are zeroed. Gives its norm."""
    squares = tl.zeros((ITEMS, 1), tl.float32)
    tl.debug_barrier()
    for chunk in range(tl.cdiv(count, ITEMS)):
        item, value = product(table, chunk, p, vector, ITEMS, 1)
        value = tl.where(item < kept, value, 0.0)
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
    left, right = work, work + hidden
    for start in range(0, ends, ITEMS):
        entry = fetch(vectors, span(start, size, ITEMS), at)
        if nudge is not None:
            entry += fetch(nudge, span(start, size, ITEMS), at)
        put(right, span(start, ends, ITEMS), entry, 1)
    left_norm = matrix_times(to_units, hidden, hidden, p, right, left, ITEMS)
    right_norm = matrix_times(to_nodes, ends, size, p, left, right, ITEMS)
    for start in range(first, last, ITEMS):
        weight = span(start, last, ITEMS)
        on_left, on_right = tl.load(left + fetch(unit_of, weight, 0)), tl.load(right + fetch(node_of, weight, 0))
        put(slopes, weight, (on_left / left_norm) * (on_right / right_norm), 1)
    if nudge is not None:
        for start in range(0, size, ITEMS):
            node = span(start, size, ITEMS)
            put(vectors + at, node, fetch(right, node, 0) / right_norm, 1)
    tl.debug_barrier()
    return right_norm / left_norm


@triton.jit
def sum_by_owner(own_units: Value, by_unit: Value, by_node: Value, size: Value, ITEMS: tl.constexpr) -> None:
    tl.debug_barrier()
    for chunk in range(tl.cdiv(size, ITEMS)):
        node, total = product(own_units, chunk, None, by_unit, ITEMS, 1)
        put(by_node, node, total, 1)


@triton.jit
def sharpness(p: Value, length: Value, SHARPENED: tl.constexpr) -> Value:
    if SHARPENED:
        beta = tl.load(p + length - 1)
        return tl.maximum(beta, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(beta)))
    else:
        return 1.0


@triton.jit
def group_of(groups: Value, j: Value, edges: Value, group_count: Value) -> Value:
    group = tl.load(groups + j, mask=(j >= 0) & (j < edges), other=group_count)
    return tl.where(group < group_count, group, -1)


@triton.jit
def sharpness_power(j: Value, first_out: Value, edges: Value, hidden: Value) -> Value:
    """1 for what a unit's input is made of, -1 for its outgoing weights, and otherwise 0."""
    return tl.where(j < edges + hidden, tl.where((j >= first_out) & (j < edges), -1.0, 1.0), 0.0)


@triton.jit
def multiplier(power: Value, sharp: Value, measure: Value, limit: Value) -> Value:
    return tl.where(power > 0, sharp, tl.where(power < 0, 1.0 / sharp, 1.0)) * (limit / tl.maximum(measure, limit))


@triton.jit
def constrain(
    parameters: Value, work: Value, vectors: Value, nudge: Value, weights: Value, slopes: Value, measures: Value,
    unit_inputs: Value, unit_outputs: Value, input_units: Value, output_units: Value, own_units: Value, reads: Value,
    writes: Value, unit_of: Value, node_of: Value, groups: Value, size: Value, inputs: Value, hidden: Value,
    first_out: Value, edges: Value, length: Value, group_count: Value, limit: Value, BOUND: tl.constexpr,
    SCALED: tl.constexpr, SHARPENED: tl.constexpr, ITEMS: tl.constexpr,
) -> None:  # fmt: skip
    b = tl.program_id(0)
    p = parameters + b * length
    work += b * (hidden + inputs)
    slopes += b * length
    measures += b * group_count
    if BOUND == "spectral":
        tl.store(
            measures,
            spectral_norm(
                p,
                work,
                vectors,
                nudge,
                2 * b * size,
                slopes,
                unit_inputs,
                input_units,
                unit_of,
                node_of,
                0,
                first_out,
                size,
                inputs,
                hidden,
                ITEMS,
            ),
        )
        tl.store(
            measures + 1,
            spectral_norm(
                p,
                work,
                vectors,
                nudge,
                (2 * b + 1) * size,
                slopes,
                unit_outputs,
                output_units,
                unit_of,
                node_of,
                first_out,
                edges,
                size,
                size,
                hidden,
                ITEMS,
            ),
        )
    if BOUND == "diagonal":
        for start in range(0, hidden, ITEMS):
            unit = span(start, hidden, ITEMS)
            into, out = own_weights(unit, reads, writes)
            weight_in, weight_out = fetch(p, into, 0), fetch(p, out, 0)
            worst = tl.where(weight_in * weight_out > 0, STEEPEST_DESCENT, -1.0)
            put(work, unit, worst * weight_in * weight_out, 1)
            put(slopes, into, worst * weight_out, 1)
            put(slopes, out, worst * weight_in, 1)
        sum_by_owner(own_units, work, measures, size, ITEMS)
    tl.debug_barrier()
    sharp = sharpness(p, length, SHARPENED)
    for start in range(0, length, ITEMS):
        j = span(start, length, ITEMS)
        measure = fetch(measures, group_of(groups, j, edges, group_count), 0)
        value = fetch(p, j, 0) * multiplier(sharpness_power(j, first_out, edges, hidden), sharp, measure, limit)
        if SCALED:
            value = tl.where(j >= edges + hidden + size, tl.exp(value), value)
        put(weights + b * length, j, value, 1)


@triton.jit
def constrain_backward(
    parameters: Value, work: Value, weights: Value, slopes: Value, measures: Value, grad_weights: Value, grad: Value,
    own_units: Value, writes: Value, groups: Value, size: Value, inputs: Value, hidden: Value, first_out: Value,
    edges: Value, length: Value, group_count: Value, limit: Value, BOUND: tl.constexpr, SCALED: tl.constexpr,
    SHARPENED: tl.constexpr, ITEMS: tl.constexpr,
) -> None:  # fmt: skip
    b = tl.program_id(0)
    p, w, g = parameters + b * length, weights + b * length, grad_weights + b * length
    pulls = work + b * (hidden + inputs + 1)
    measures += b * group_count
    by_log_sharpness = tl.zeros((ITEMS, 1), tl.float32)
    pull_in, pull_out = by_log_sharpness, by_log_sharpness
    for start in range(0, edges + hidden, ITEMS):
        j = span(start, edges + hidden, ITEMS)
        moment, group = fetch(g, j, 0) * fetch(w, j, 0), group_of(groups, j, edges, group_count)
        by_log_sharpness += moment * sharpness_power(j, first_out, edges, hidden)
        pull_in += tl.where(group == 0, moment, 0.0)
        pull_out += tl.where(group == 1, moment, 0.0)
    if BOUND == "spectral":
        tl.store(pulls, tl.sum(pull_in))
        tl.store(pulls + 1, tl.sum(pull_out))
    if BOUND == "diagonal":
        for start in range(0, hidden, ITEMS):
            unit = span(start, hidden, ITEMS)
            out = fetch(writes, unit, 0)
            put(pulls + size, unit, tl.load(g + out) * tl.load(w + out), 1)
        sum_by_owner(own_units, pulls + size, pulls, size, ITEMS)
    tl.debug_barrier()
    sharp = sharpness(p, length, SHARPENED)
    for start in range(0, length - SHARPENED, ITEMS):
        j = span(start, length - SHARPENED, ITEMS)
        measure = fetch(measures, group_of(groups, j, edges, group_count), 0)
        value = fetch(g, j, 0) * multiplier(sharpness_power(j, first_out, edges, hidden), sharp, measure, limit)
        moved = group_of(groups + edges, j, edges, group_count)
        moved_measure = fetch(measures, moved, 0)
        pull = fetch(pulls, moved, 0) / tl.maximum(moved_measure, limit)
        value -= pull * fetch(slopes + b * length, tl.where(moved_measure > limit, j, -1), 0)
        if SCALED:
            value = tl.where(j >= edges + hidden + size, value * fetch(w, j, 0), value)
        put(grad + b * length, j, value, 1)
    if SHARPENED:
        tl.store(grad + (b + 1) * length - 1, tl.sum(by_log_sharpness) / sharp * tl.sigmoid(tl.load(p + length - 1)))
