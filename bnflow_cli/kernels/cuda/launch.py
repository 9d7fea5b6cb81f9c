"""Allocate the outputs and launch the Triton kernels. `kernels.fused.Backend` describes the functions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from triton import KernelInterface

from bnflow_cli.kernels.adam import Adam as Adam
from bnflow_cli.kernels.cuda import bounds, stack
from bnflow_cli.kernels.cuda import solve as exact
from bnflow_cli.kernels.cuda.tables import device_tables
from bnflow_cli.kernels.layout import BlockTables, Layout

BoundMemo = tuple[Tensor, ...]  # the leading arguments of `bounds.constrain_backward`
Memo = tuple[Tensor, Tensor | None, Tensor]  # the context, what `stack.forward` saved, and the value


class Tile(NamedTuple):
    """The shape of a launch: how much a program takes at once, and how many programs there are."""

    items: int  # the units or nodes that a program works on at once
    rows: int
    warps: int
    most_programs: int  # beyond this a program takes several tiles, and reuses its scratch space


# By the largest batch that each serves. Small batches spread the units over the threads, large ones the rows.
TILES = {512: Tile(128, 1, 4, 512), 32_768: Tile(32, 16, 4, 1056), 2**63: Tile(16, 32, 4, 1056)}
SOLVE_TILES = {32_768: Tile(4, 32, 1, 4224), 2**63: Tile(4, 64, 1, 4224)}
BOUND_TILE = Tile(128, 1, 4, 0)
# The most numbers in all programs' scratch space, or in their partial gradients.
MOST_SCRATCH = 2**28


def _tile(tiles: dict[int, Tile], rows: int) -> Tile:
    return next(tile for most, tile in tiles.items() if rows <= most)


def _programs(tile: Tile, rows: int, numbers_each: int) -> int:
    """Count the programs to launch: one for each tile, within the limits on programs and on their memory."""
    return max(1, min(math.ceil(rows / tile.rows), tile.most_programs, MOST_SCRATCH // numbers_each))


def _launch(
    kernel: KernelInterface, layout: Layout, tile: Tile, programs: int, first: Tensor, *others: object, **named: object
) -> None:
    """Run a kernel. The arguments that are not given by position are looked up by name, also in the layout's tables."""
    offered = device_tables(layout, tile.items, first.device) | {"ROWS": tile.rows} | named
    wanted = {name: offered[name] for name in kernel.arg_names[1 + len(others) :]}
    kernel[(programs,)](first, *others, **wanted, num_warps=tile.warps, num_stages=1)


def _over_rows(
    kernel: KernelInterface, layout: Layout, tile: Tile, slots: int, weights: Tensor, table: Tensor, *others: object,
    programs: int | None = None, **named: object,
) -> None:  # fmt: skip
    """Run a kernel over the rows of `table`, with `slots` slots of scratch space for each program."""
    programs = programs or _programs(tile, len(table), slots * tile.rows)
    work = weights.new_empty(programs * slots * tile.rows)
    named.update(rows=len(table), blocks=len(weights), slots=slots)
    _launch(kernel, layout, tile, programs, weights, work, table, *others, **named)


def constrain(layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> tuple[Tensor, BoundMemo]:
    """Return the bounded weights, and the memo that `constrain_backward` takes."""
    t = layout.tables
    blocks = len(parameters)
    weights = torch.empty_like(parameters)
    slopes = torch.empty_like(parameters)
    work = parameters.new_empty(blocks, t.hidden + t.inputs + 1)
    measures = parameters.new_empty(blocks, layout.group_count + 1)
    _launch(bounds.constrain, layout, BOUND_TILE, blocks, parameters, work, vectors, nudge, weights, slopes, measures)
    return weights, (parameters, work, weights, slopes, measures)


def constrain_backward(layout: Layout, memo: BoundMemo, grad_weights: Tensor) -> Tensor:
    """Return the parameters' gradient, given the weights'."""
    grad = torch.empty_like(grad_weights)
    _launch(bounds.constrain_backward, layout, BOUND_TILE, len(grad), *memo, grad_weights, grad)
    return grad


def _forward_slots(t: BlockTables) -> int:
    return t.inputs + t.size + 2 * t.hidden


def forward(layout: Layout, weights: Tensor, x: Tensor, context: Tensor, save: bool) -> tuple[Tensor, Tensor, Memo]:
    """Return the stack's value, each node's log-diagonal, and a memo that with `save` serves `backward`."""
    t = layout.tables
    tile = _tile(TILES, len(x))
    y = torch.empty_like(x)
    log_diag = torch.empty_like(x)
    saved = x.new_empty((len(x) + tile.rows) * len(weights) * 2 * t.size) if save else None
    _over_rows(stack.forward, layout, tile, _forward_slots(t), weights, x, context, y, log_diag, saved)
    return y, log_diag, (context, saved, y.detach())


def backward(
    layout: Layout, weights: Tensor, memo: Memo, grad_y: Tensor, grad_log_diag: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the weights, of x and of the context."""
    t = layout.tables
    tile = _tile(TILES, len(grad_y))
    slots = 2 * t.inputs + 3 * t.size + 2 * t.hidden
    programs = _programs(tile, len(grad_y), max(slots * tile.rows, weights.numel()))
    partial_grads = weights.new_zeros(programs, *weights.shape)
    grad_x = torch.empty_like(grad_y)
    grad_context = torch.empty_like(memo[0])
    grads = grad_y, grad_log_diag, partial_grads, grad_x, grad_context
    _over_rows(stack.backward, layout, tile, slots, weights, *memo, *grads, programs=programs)
    return partial_grads.sum(0), grad_x, grad_context


def iterate(
    layout: Layout, weights: Tensor, y: Tensor, context: Tensor, count: int, alpha: float, newton: bool
) -> Tensor:
    """Return the inverse after `count` steps for each block, of Newton's iteration or of Banach's."""
    x = torch.empty_like(y)
    tile = _tile(TILES, len(y))
    slots = _forward_slots(layout.tables)
    _over_rows(stack.iterate, layout, tile, slots, weights, y, context, x, count, float(alpha), NEWTON=newton)
    return x


def solve(layout: Layout, weights: Tensor, y: Tensor, context: Tensor) -> Tensor:
    """Return the exact inverse, with NaN where none was found."""
    t = layout.tables
    x = torch.empty_like(y)
    _over_rows(exact.solve, layout, _tile(SOLVE_TILES, len(y)), t.inputs + t.hidden, weights, y, context, x)
    return x
