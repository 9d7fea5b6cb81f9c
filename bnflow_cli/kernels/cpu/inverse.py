"""The residual stack's inverses, a tile of rows at a time. `work` starts as in `cpu.stack`."""

from typing import Any, NamedTuple

import numpy as np

from bnflow_cli.kernels.cpu.lanes import LANES, absolute, helper, is_nan, kernel, load, spread, store, total, where
from bnflow_cli.kernels.cpu.stack import activate, block, owner_gain, unit_input, unit_output
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.layout import ACTIVATIONS, BlockTables, PathTables
from bnflow_cli.kernels.tolerances import MAX_STEPS, RESIDUAL_TOLERANCE, STEP_TOLERANCE

RELU = ACTIVATIONS.index("relu")
# Most roots are found by this many steps of Newton's method, with no bracket to keep.
PLAIN_STEPS = 4
# Those steps end once the relative residual is known to be below this.
PROVEN_RESIDUAL = 1e-6


@helper
def unscaled(t: BlockTables, w: Any, i: int, value: Any) -> Any:
    """Divide node i's value by the block's scale for that node, if it has one."""
    return value * (np.float32(1) / w[t.scale + i]) if t.scale else value


@kernel
def iterate(
    t: BlockTables, weights: Any, work: Any, y: Any, context: Any, x: Any, count: int, alpha: float, newton: bool
) -> None:
    """Invert each block, the last first, by `count` steps of Newton's iteration on the diagonal or of Banach's."""
    outputs = t.inputs
    diagonals = t.inputs + t.size
    targets = t.inputs + 2 * t.size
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
                    if newton:
                        step /= load(work, diagonals + i)
                    store(work, i, load(work, i) - step)
        store_rows(work, 0, x, first)


class Bracket(NamedTuple):
    """The state of a search for each lane's root."""

    low: Any
    high: Any
    error: Any  # the last residual's size
    done: Any


@helper
def unbracketed() -> Bracket:
    """Return the state in which a search starts."""
    return Bracket(spread(-np.inf), spread(np.inf), spread(np.inf), spread(0.0))


@helper
def bracketed_step(x: Any, target: Any, residual: Any, slope: Any, bracket: Bracket) -> Any:
    """Take one step of `roots.solve_increasing`, and return the next x and the next bracket."""
    low = where(residual > 0.0, bracket.low, x)
    high = where(residual > 0.0, x, bracket.high)
    error = absolute(residual)
    newton = x - residual / slope
    scale = 1.0 + absolute(x)
    # Comparisons give 1 or 0, so * is "and" and + is "or".
    converged = error <= RESIDUAL_TOLERANCE * (scale + absolute(target))
    safe = (low <= newton) * (newton <= high) * (error <= 0.5 * bracket.error)
    proposal = where(converged + safe + (high - low > 1e30), newton, 0.5 * (low + high))
    done = where(converged + (high - low <= STEP_TOLERANCE * scale), 1.0, bracket.done)
    return where(bracket.done, x, proposal), Bracket(low, high, error, done)


@helper
def node_map(t: BlockTables, w: Any, work: Any, k: int, x: Any) -> Any:
    """Return x plus the units that the k-th node owns, and the slope of that.

    The part of each unit's input that does not depend on x is in the slots where `solve_node` put it.
    """
    y = x
    diagonal = spread(1.0)
    for unit in range(t.owned[k], t.owned[k + 1]):
        u = load(work, t.inputs + t.size + unit - t.owned[k]) + w[t.reads[unit]] * x
        value, slope, _ = activate(t.activation, u)
        y += w[t.writes[unit]] * value
        diagonal += w[t.reads[unit]] * w[t.writes[unit]] * slope
    return y, diagonal


@helper
def solve_node(t: BlockTables, w: Any, work: Any, k: int, target: Any) -> Any:
    """Return the x at which `node_map` equals `target`, with NaN where none was found.

    The node's parents must be solved. It uses a slot for each of the node's units, from t.inputs + t.size on.
    """
    # No smooth activation's second derivative exceeds 1, so a Newton step d leaves a residual under curvature d^2.
    curvature = np.float32(0)
    for unit in range(t.owned[k], t.owned[k + 1]):
        store(work, t.inputs + t.size + unit - t.owned[k], unit_input(t, w, work, unit, 1))
        curvature += abs(owner_gain(t, w, unit) * w[t.reads[unit]]) * np.float32(0.5)
    x = target
    for _ in range(0 if t.activation == RELU else PLAIN_STEPS):
        value, diagonal = node_map(t, w, work, k, x)
        step = (value - target) / diagonal
        x -= step
        if total(curvature * step * step <= PROVEN_RESIDUAL * (1.0 + absolute(target))) == LANES:
            return x
    # A lane that Newton's method threw far off starts again.
    x = where(absolute(x - target) <= 1e6, x, target)
    bracket = unbracketed()
    for _ in range(MAX_STEPS):
        value, diagonal = node_map(t, w, work, k, x)
        x, bracket = bracketed_step(x, target, value - target, diagonal, bracket)
        if total(bracket.done) == LANES:
            break
    return where(bracket.done, x, np.nan)


@kernel
def solve(t: BlockTables, weights: Any, work: Any, y: Any, context: Any, x: Any) -> None:
    """Write the exact inverse to `x`: block by block, the last first, and within each node by node, parents first."""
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


@kernel
def complete(t: BlockTables, weights: Any, work: Any, y: Any, known: Any, x: Any, order: Any, path: PathTables) -> None:
    """Write `known` to `x`, with its NaN cells filled from the noise y, node by node in `order`.

    The stack's context must be the values before the linear `path`, so that a node can go back through all the
    blocks at once.
    """
    for first in range(0, len(y), LANES):
        load_rows(work, 0, y, first)
        load_rows(work, t.size, known, first)
        for i in order:
            given = load(work, t.size + i)
            value = load(work, i)
            if total(is_nan(given)):
                for b in range(len(weights) - 1, -1, -1):
                    w = weights[b]
                    value = solve_node(t, w, work, i, unscaled(t, w, i, value) - w[t.output_bias + i])
                value += path.offset[i]
                for edge in range(path.starts[i], path.starts[i + 1]):
                    value += path.weights[edge] * load(work, t.size + path.source[edge])
                value /= path.gain[i]
                store(work, t.size + i, where(is_nan(given), value, given))
        store_rows(work, t.size, x, first)
