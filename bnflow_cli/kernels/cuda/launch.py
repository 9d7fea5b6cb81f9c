"""Allocate the outputs and launch the Triton kernels. `kernels.fused.Backend` describes the functions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from bnflow_cli.kernels.adam import Adam as Adam
from bnflow_cli.kernels.cuda import bounds, stack
from bnflow_cli.kernels.cuda import solve as exact
from bnflow_cli.kernels.cuda.tables import device_tables
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.kernels.reference import base_nll as base_nll


class Tile(NamedTuple):
    items: int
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
    return max(1, min(-(-rows // tile.rows), tile.most_programs, MOST_SCRATCH // numbers_each))


def launch(kernel: Any, layout: Layout, tile: Tile, programs: int, *arguments: Any, **named: Any) -> None:
    """Run a kernel, with whichever of the layout's tables its signature names."""
    offered = device_tables(layout, tile.items, arguments[0].device) | {"ROWS": tile.rows} | named
    wanted = {name: offered[name] for name in kernel.arg_names[len(arguments) :]}
    kernel[(programs,)](*arguments, **wanted, num_warps=tile.warps, num_stages=1)


def _over_rows(
    kernel: Any, layout: Layout, tile: Tile, slots: int, weights: Tensor, *arguments: Any, **named: Any
) -> None:
    rows = len(arguments[0])
    programs = named.pop("programs", None) or _programs(tile, rows, slots * tile.rows)
    work = weights.new_empty(programs * slots * tile.rows)
    launch(
        kernel, layout, tile, programs, weights, work, *arguments, rows=rows, blocks=len(weights), slots=slots, **named
    )


def constrain(layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> tuple[Any, Any]:
    t, blocks = layout.tables, len(parameters)
    weights, slopes = torch.empty_like(parameters), torch.empty_like(parameters)
    work, measures = (parameters.new_empty(blocks, n) for n in (t.hidden + t.inputs + 1, layout.group_count + 1))
    launch(bounds.constrain, layout, BOUND_TILE, blocks, parameters, work, vectors, nudge, weights, slopes, measures)
    return weights, (parameters, work, weights, slopes, measures)


def constrain_backward(layout: Layout, memo: Any, grad_weights: Any) -> Tensor:
    grad = torch.empty_like(grad_weights)
    launch(bounds.constrain_backward, layout, BOUND_TILE, len(grad), *memo, grad_weights, grad)
    return grad


def forward(layout: Layout, weights: Any, x: Tensor, context: Tensor, save: bool) -> tuple[Tensor, Tensor, Any]:
    t, tile = layout.tables, _tile(TILES, len(x))
    y, log_diag = torch.empty_like(x), torch.empty_like(x)
    saved = x.new_empty((len(x) + tile.rows) * len(weights) * 2 * t.size) if save else None
    _over_rows(stack.forward, layout, tile, t.inputs + t.size + 2 * t.hidden, weights, x, context, y, log_diag, saved)
    return y, log_diag, (context, saved, y.detach())


def backward(
    layout: Layout, weights: Any, memo: Any, grad_y: Tensor, grad_log_diag: Tensor
) -> tuple[Any, Tensor, Tensor]:
    t, tile = layout.tables, _tile(TILES, len(grad_y))
    slots = 2 * t.inputs + 3 * t.size + 2 * t.hidden
    programs = _programs(tile, len(grad_y), max(slots * tile.rows, weights.numel()))
    grads = weights.new_zeros(programs, *weights.shape), torch.empty_like(grad_y), torch.empty_like(memo[0])
    _over_rows(stack.backward, layout, tile, slots, weights, *memo, grad_y, grad_log_diag, *grads, programs=programs)
    return grads[0].sum(0), grads[1], grads[2]


def iterate(layout: Layout, weights: Any, y: Tensor, context: Tensor, count: int, alpha: float, newton: bool) -> Tensor:
    t, x = layout.tables, torch.empty_like(y)
    slots = t.inputs + t.size + 2 * t.hidden
    _over_rows(
        stack.iterate, layout, _tile(TILES, len(y)), slots, weights, y, context, x, count, float(alpha), NEWTON=newton
    )
    return x


def solve(layout: Layout, weights: Any, y: Tensor, context: Tensor) -> Tensor:
    t, x = layout.tables, torch.empty_like(y)
    _over_rows(exact.solve, layout, _tile(SOLVE_TILES, len(y)), t.inputs + t.hidden, weights, y, context, x)
    return x
