"""The stack's inverses, a tile of rows at a time."""

from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.lanes import (
    LANES,
    absolute,
    helper,
    kernel,
    load,
    load_rows,
    spread,
    store,
    store_rows,
    total,
    where,
)
from bnflow_cli.kernels.cpu.stack import activate, block, own_gain, unit_input, unit_output
from bnflow_cli.kernels.layout import Tables
from bnflow_cli.kernels.tolerances import MAX_STEPS, RESIDUAL_TOLERANCE, STEP_TOLERANCE


@helper
def unscaled(t: Tables, w: Any, work: Any, i: int) -> Any:
    return load(work, i) * (np.float32(1) / w[t.scale + i]) if t.scale else load(work, i)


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
                store(work, i, unscaled(t, w, work, i))
                store(work, targets + i, load(work, i))
            for _ in range(count):
                block(t, w, work)
                for i in range(t.size):
                    step = alpha * (load(work, outputs + i) - load(work, targets + i))
                    store(work, i, load(work, i) - (step / load(work, diagonals + i) if newton else step))
        store_rows(work, 0, x, first)


@helper
def solve_node(t: Tables, w: Any, work: Any, k: int, target: Any) -> Any:
    """The x at which x plus the k-th node's own units equals `target`; NaN where none was found.

    Newton's method, with bisection once the root is bracketed and a step leaves the bracket or stalls.
    """
    first, last = t.owned[k], t.owned[k + 1]
    rest = t.inputs + t.size  # each unit's input from everything but its owner
    for unit in range(first, last):
        store(work, rest + unit - first, unit_input(t, w, work, unit, 1))
    x, low, high, previous, done = target, spread(-np.inf), spread(np.inf), spread(np.inf), spread(0.0)
    for _ in range(MAX_STEPS):
        residual, diagonal = x - target, spread(1.0)
        for unit in range(first, last):
            u = load(work, rest + unit - first) + w[t.reads[unit]] * x
            value, slope, _ = activate(t.activation, u)
            residual += w[t.writes[unit]] * value
            diagonal += own_gain(t, w, unit) * slope
        low, high = where(residual > 0.0, low, x), where(residual > 0.0, x, high)
        size, newton = absolute(residual), x - residual / diagonal
        reach = 1.0 + absolute(x)
        close = size <= RESIDUAL_TOLERANCE * (reach + absolute(target))
        sound = (low <= newton) * (newton <= high) * (size <= 0.5 * previous)
        x = where(done, x, where(close + sound + (high - low > 1e30), newton, 0.5 * (low + high)))
        done = where(close + (high - low <= STEP_TOLERANCE * reach), 1.0, done)
        previous = size
        if total(done) == LANES:
            break
    return where(done, x, np.nan)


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
                store(work, i, solve_node(t, w, work, k, unscaled(t, w, work, i) - load(work, from_parents + i)))
                for unit in range(t.owned[k], t.owned[k + 1]):
                    if t.writes[unit + 1] - t.writes[unit] > 1:
                        value, _, _ = activate(t.activation, unit_input(t, w, work, unit, 0))
                        unit_output(t, w, work, unit, value, from_parents)
        store_rows(work, 0, x, first)
