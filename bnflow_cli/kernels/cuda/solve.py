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
    w: Value, target: Value, rest: Value, reads: Value, writes: Value, first: Value, last: Value,
    ACTIVATION: tl.constexpr, ROWS: tl.constexpr,
) -> Value:  # fmt: skip
    """As `roots.solve_increasing`, for x plus the units first:last; `rest` has their inputs from elsewhere."""
    x, done = target, tl.zeros((ROWS,), tl.int32)
    high = tl.full((ROWS,), float("inf"), tl.float32)
    low, previous = -high, high
    steps = 0
    while (steps < MAX_STEPS) & (tl.min(done) == 0):
        residual, diagonal = x - target, tl.full((ROWS,), 1.0, tl.float32)
        for unit in range(first, last):
            into, out = tl.load(w + tl.load(reads + unit)), tl.load(w + tl.load(writes + unit))
            value, slope, _ = activate(tl.load(rest + (unit - first) * ROWS) + into * x, ACTIVATION)
            residual += out * value
            diagonal += into * out * slope
        low, high = tl.where(residual > 0, low, x), tl.where(residual > 0, x, high)
        error, newton, reach = tl.abs(residual), x - residual / diagonal, 1.0 + tl.abs(x)
        close = error <= (reach + tl.abs(target)) * RESIDUAL_TOLERANCE
        sound = (low <= newton) & (newton <= high) & (error <= 0.5 * previous)
        x = tl.where(done > 0, x, tl.where(close | sound | (high - low > 1e30), newton, 0.5 * (low + high)))
        done |= (close | (high - low <= reach * STEP_TOLERANCE)).to(tl.int32)
        previous = error
        steps += 1
    return tl.where(done > 0, x, float("nan"))


@triton.jit
def solve(
    weights: Value, work: Value, y: Value, context: Value, x: Value, rows: Value, blocks: Value, slots: Value,
    reads: Value, writes: Value, node_of: Value, order: Value, owned: Value, size: Value, inputs: Value, hidden: Value,
    edges: Value, length: Value, ACTIVATION: tl.constexpr, SCALED: tl.constexpr, ITEMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """A node's slot holds its target, less what the solved nodes' units add, until it holds its solution."""
    tile_slots = work + tl.program_id(0).to(tl.int64) * slots * ROWS
    state = tile_slots + tl.arange(0, ROWS)
    rest = state + inputs * ROWS
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        first_row = tl.cast(tile, tl.int64) * ROWS
        move_rows(tile_slots, y, first_row, rows, size, True, ITEMS, ROWS)
        move_rows(tile_slots + size * ROWS, context, first_row, rows, inputs - size, True, ITEMS, ROWS)
        tl.debug_barrier()
        for undone in range(blocks):
            w = weights + (blocks - 1 - undone) * length
            if SCALED:
                for i in range(size):
                    tl.store(state + i * ROWS, tl.load(state + i * ROWS) / tl.load(w + edges + hidden + size + i))
                tl.debug_barrier()
            for k in range(size):
                node, first, last = tl.load(order + k), tl.load(owned + k), tl.load(owned + k + 1)
                for unit in range(first, last):
                    u = tl.zeros((ROWS,), tl.float32) + tl.load(w + edges + unit)
                    for weight in range(tl.load(reads + unit) + 1, tl.load(reads + unit + 1)):
                        u += tl.load(w + weight) * tl.load(state + tl.load(node_of + weight) * ROWS)
                    tl.store(rest + (unit - first) * ROWS, u)
                tl.debug_barrier()
                target = tl.load(state + node * ROWS) - tl.load(w + edges + hidden + node)
                root = solve_node(w, target, rest, reads, writes, first, last, ACTIVATION, ROWS)
                tl.store(state + node * ROWS, root)
                for unit in range(first, last):
                    others, end = tl.load(writes + unit) + 1, tl.load(writes + unit + 1)
                    if others < end:
                        solved = tl.load(rest + (unit - first) * ROWS) + tl.load(w + tl.load(reads + unit)) * root
                        value, _, _ = activate(solved, ACTIVATION)
                        for weight in range(others, end):
                            child = state + tl.load(node_of + weight) * ROWS
                            tl.store(child, tl.load(child) - tl.load(w + weight) * value)
                        tl.debug_barrier()
                tl.debug_barrier()
        move_rows(tile_slots, x, first_row, rows, size, False, ITEMS, ROWS)
        tl.debug_barrier()
