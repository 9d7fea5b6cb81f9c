"""The exact inverse. Its nodes come one after another, so a program's threads share out the rows alone."""

import triton
import triton.language as tl

from bnflow_cli.kernels import tolerances
from bnflow_cli.kernels.cuda.tiles import Value, activate, move_rows

MAX_STEPS = tl.constexpr(tolerances.MAX_STEPS)
RESIDUAL_TOLERANCE = tl.constexpr(tolerances.RESIDUAL_TOLERANCE)
STEP_TOLERANCE = tl.constexpr(tolerances.STEP_TOLERANCE)


@triton.jit
def solve_node(
    w: Value, target: Value, fixed_inputs: Value, reads: Value, writes: Value, first: Value, last: Value,
    ACTIVATION: tl.constexpr, ROWS: tl.constexpr,
) -> Value:  # fmt: skip
    """Find the x at which x plus the units first:last equals `target`, as `roots.solve_increasing` does.

    `fixed_inputs` has a slot for each of these units, with the part of its input that does not depend on x.
    """
    x = target
    done = tl.zeros((ROWS,), tl.int32)
    high = tl.full((ROWS,), float("inf"), tl.float32)
    low = -high
    last_error = high
    steps = 0
    while (steps < MAX_STEPS) & (tl.min(done) == 0):
        residual = x - target
        diagonal = tl.full((ROWS,), 1.0, tl.float32)
        for unit in range(first, last):
            into = tl.load(w + tl.load(reads + unit))
            out = tl.load(w + tl.load(writes + unit))
            value, slope, _ = activate(tl.load(fixed_inputs + (unit - first) * ROWS) + into * x, ACTIVATION)
            residual += out * value
            diagonal += into * out * slope
        low = tl.where(residual > 0, low, x)
        high = tl.where(residual > 0, x, high)
        error = tl.abs(residual)
        newton = x - residual / diagonal
        scale = 1.0 + tl.abs(x)
        converged = error <= (scale + tl.abs(target)) * RESIDUAL_TOLERANCE
        safe = (low <= newton) & (newton <= high) & (error <= 0.5 * last_error)
        proposal = tl.where(converged | safe | (high - low > 1e30), newton, 0.5 * (low + high))
        x = tl.where(done > 0, x, proposal)
        done |= (converged | (high - low <= scale * STEP_TOLERANCE)).to(tl.int32)
        last_error = error
        steps += 1
    return tl.where(done > 0, x, float("nan"))


@triton.jit
def solve(
    weights: Value, work: Value, y: Value, context: Value, x: Value, rows: Value, blocks: Value, slots: Value,
    reads: Value, writes: Value, node_of: Value, order: Value, owned: Value, size: Value, inputs: Value, hidden: Value,
    edges: Value, length: Value, ACTIVATION: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Invert each block, the last first, and within it each node, parents first.

    A node's slot holds its target, less what the solved nodes' units add, until it holds its solution. The
    arguments are named as in `cuda.stack`.
    """
    tile_slots = work + tl.program_id(0).to(tl.int64) * slots * ROWS
    state = tile_slots + tl.arange(0, ROWS)
    fixed_inputs = state + inputs * ROWS
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        first_row = tl.cast(tile, tl.int64) * ROWS
        move_rows(tile_slots, y, first_row, rows, size, True, ITEMS, ROWS)
        move_rows(tile_slots + size * ROWS, context, first_row, rows, inputs - size, True, ITEMS, ROWS)
        tl.debug_barrier()
        for undone in range(blocks):
            w = weights + (blocks - 1 - undone) * length
            if SCALED:
                for i in range(size):
                    slot = state + i * ROWS
                    tl.store(slot, tl.load(slot) / tl.load(w + edges + hidden + size + i))
                tl.debug_barrier()
            for k in range(size):
                node = tl.load(order + k)
                first = tl.load(owned + k)
                last = tl.load(owned + k + 1)
                for unit in range(first, last):
                    u = tl.zeros((ROWS,), tl.float32) + tl.load(w + edges + unit)
                    for weight in range(tl.load(reads + unit) + 1, tl.load(reads + unit + 1)):
                        u += tl.load(w + weight) * tl.load(state + tl.load(node_of + weight) * ROWS)
                    tl.store(fixed_inputs + (unit - first) * ROWS, u)
                tl.debug_barrier()
                target = tl.load(state + node * ROWS) - tl.load(w + edges + hidden + node)
                root = solve_node(w, target, fixed_inputs, reads, writes, first, last, ACTIVATION, ROWS)
                tl.store(state + node * ROWS, root)
                for unit in range(first, last):
                    others = tl.load(writes + unit) + 1
                    end = tl.load(writes + unit + 1)
                    if others < end:
                        fixed = tl.load(fixed_inputs + (unit - first) * ROWS)
                        solved = fixed + tl.load(w + tl.load(reads + unit)) * root
                        value, _, _ = activate(solved, ACTIVATION)
                        for weight in range(others, end):
                            child = state + tl.load(node_of + weight) * ROWS
                            tl.store(child, tl.load(child) - tl.load(w + weight) * value)
                        tl.debug_barrier()
                tl.debug_barrier()
        move_rows(tile_slots, x, first_row, rows, size, False, ITEMS, ROWS)
        tl.debug_barrier()
