"""The stack's inverses, a tile of rows at a time."""

from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.lanes import LANES, absolute, helper, kernel, load, spread, store, total, where
from bnflow_cli.kernels.cpu.stack import activate, block, own_gain, unit_input, unit_output
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.layout import ACTIVATIONS, Tables
from bnflow_cli.kernels.tolerances import MAX_STEPS, RESIDUAL_TOLERANCE, STEP_TOLERANCE

RELU = ACTIVATIONS.index("relu")
# Most roots are found by this many steps of Newton's method, with no bracket to keep.
PLAIN_STEPS = 4
PROVEN_RESIDUAL = 1e-6


@helper
def unscaled(t: Tables, w: Any, i: int, value: Any) -> Any:
    return value * (np.float32(1) / w[t.scale + i]) if t.scale else value


@kernel
def iterate(
    t: Tables, weights: Any, work: Any, y: Any, context: Any, x: Any, count: int, alpha: float, newton: bool
) -> None:
    """`count` steps for each block, of Newton's iteration on the diagonal or of Banach's."""
    outputs, diagonals, targets = t.inputs, t.inputs + t.size, t.inputs + 2 * t.size
    for first in range(0, len(y), LANES):
        load_rows(work, 0, y, first)
        load_rows(work, t.size, context, first)
        for b in range(len(weights) - 1, -1, -1):
            w = weights[b]
            for i in range(t.size):
                store(work, i, unscaled(t, w, i, load(work, i)))
                store(work, targets + i, load(work, i))
            for _ in range(count):
                block(t, w, work)
                for i in range(t.size):
                    step = alpha * (load(work, outputs + i) - load(work, targets + i))
                    store(work, i, load(work, i) - (step / load(work, diagonals + i) if newton else step))
        store_rows(work, 0, x, first)


@helper
def unbracketed() -> Any:
    """The bracket's ends, the last residual's size, and which lanes are done."""
    return spread(-np.inf), spread(np.inf), spread(np.inf), spread(0.0)


@helper
def bracketed_step(x: Any, target: Any, residual: Any, slope: Any, state: Any) -> Any:
    """Newton's step, or bisection once the root is bracketed and that step leaves the bracket or stalls."""
    low, high, previous, done = state
    low, high = where(residual > 0.0, low, x), where(residual > 0.0, x, high)
    size, newton, reach = absolute(residual), x - residual / slope, 1.0 + absolute(x)
    close = size <= RESIDUAL_TOLERANCE * (reach + absolute(target))
    sound = (low <= newton) * (newton <= high) * (size <= 0.5 * previous)
    x = where(done, x, where(close + sound + (high - low > 1e30), newton, 0.5 * (low + high)))
    return x, (low, high, size, where(close + (high - low <= STEP_TOLERANCE * reach), 1.0, done))


@helper
def own_units(t: Tables, w: Any, work: Any, k: int, x: Any) -> Any:
    """x plus the k-th node's own units, and the slope of that."""
    y, diagonal = x, spread(1.0)
    for unit in range(t.owned[k], t.owned[k + 1]):
        u = load(work, t.inputs + t.size + unit - t.owned[k]) + w[t.reads[unit]] * x
        value, slope, _ = activate(t.activation, u)
        y += w[t.writes[unit]] * value
        diagonal += w[t.reads[unit]] * w[t.writes[unit]] * slope
    return y, diagonal


@helper
def solve_node(t: Tables, w: Any, work: Any, k: int, target: Any) -> Any:
    """The x at which `own_units` equals `target`; NaN where none was found."""
    # No smooth activation's second derivative exceeds 1, so a Newton step d leaves a residual under bend * d^2.
    bend = np.float32(0)
    for unit in range(t.owned[k], t.owned[k + 1]):
        store(work, t.inputs + t.size + unit - t.owned[k], unit_input(t, w, work, unit, 1))
        bend += abs(own_gain(t, w, unit) * w[t.reads[unit]]) * np.float32(0.5)
    x = target
    for _ in range(0 if t.activation == RELU else PLAIN_STEPS):
        value, diagonal = own_units(t, w, work, k, x)
        step = (value - target) / diagonal
        x -= step
        if total(bend * step * step <= PROVEN_RESIDUAL * (1.0 + absolute(target))) == LANES:
            return x
    x, state = where(absolute(x - target) <= 1e6, x, target), unbracketed()
    for _ in range(MAX_STEPS):
        value, diagonal = own_units(t, w, work, k, x)
        x, state = bracketed_step(x, target, value - target, diagonal, state)
        if total(state[3]) == LANES:
            break
    return where(state[3], x, np.nan)


@kernel
def solve(t: Tables, weights: Any, work: Any, y: Any, context: Any, x: Any) -> None:
    """The exact inverse: within each block, node by node, parents first."""
    from_parents = t.inputs  # what the units of the nodes solved so far add to each output
    for first in range(0, len(y), LANES):
        load_rows(work, 0, y, first)
        load_rows(work, t.size, context, first)
        for b in range(len(weights) - 1, -1, -1):
            w = weights[b]
            for i in range(t.size):
                store(work, from_parents + i, spread(w[t.output_bias + i]))
            for k in range(t.size):
                i = t.order[k]
                target = unscaled(t, w, i, load(work, i)) - load(work, from_parents + i)
                store(work, i, solve_node(t, w, work, k, target))
                for unit in range(t.owned[k], t.owned[k + 1]):
                    if t.writes[unit + 1] - t.writes[unit] > 1:
                        value, _, _ = activate(t.activation, unit_input(t, w, work, unit, 0))
                        unit_output(t, w, work, unit, value, from_parents)
        store_rows(work, 0, x, first)


@helper
def is_free(given: Any) -> Any:
    return 1.0 - (given <= np.inf)


@kernel
def complete(t: Tables, weights: Any, work: Any, y: Any, known: Any, x: Any, order: Any) -> None:
    """For a stack whose context is its own input: fill the NaN cells of `known`, each node through all blocks."""
    for first in range(0, len(y), LANES):
        load_rows(work, 0, y, first)
        load_rows(work, t.size, known, first)
        for i in order:
            given, value = load(work, t.size + i), load(work, i)
            if total(is_free(given)):
                for b in range(len(weights) - 1, -1, -1):
                    w = weights[b]
                    value = solve_node(t, w, work, i, unscaled(t, w, i, value) - w[t.output_bias + i])
                store(work, t.size + i, where(is_free(given), value, given))
        store_rows(work, t.size, x, first)
