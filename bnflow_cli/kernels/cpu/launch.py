"""Allocate the outputs and run the numba kernels. `kernels.fused.Backend` describes the functions."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.kernels.cpu import bounds, inverse, stack
from bnflow_cli.kernels.cpu.lanes import LANES
from bnflow_cli.kernels.cpu.step import Adam as Adam
from bnflow_cli.kernels.cpu.step import base_nll as base_nll
from bnflow_cli.kernels.layout import Layout

# Threads take rows in chunks of a fixed size, so that no sum depends on how many threads there are.
CHUNK = 16 * LANES
_NOTHING = np.empty(0, np.float32)

Result = TypeVar("Result")


def _aligned(slots: int) -> Any:
    """torch aligns to a cache line and numpy does not."""
    return torch.empty(slots * LANES, dtype=torch.float32).numpy()


def by_chunk(slots: int, rows: int, job: Callable[[slice, Any], Result]) -> list[Result]:
    """`job` takes some rows, and `slots` slots of scratch space."""

    def run(first: int) -> Result:
        return job(slice(first, first + CHUNK), _aligned(slots))

    if rows <= CHUNK or torch.get_num_threads() == 1:
        return list(map(run, range(0, max(1, rows), CHUNK)))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(run, range(0, rows, CHUNK)))


def _by_chunk(layout: Layout, rows: int, job: Callable[[slice, Any], Result]) -> list[Result]:
    t = layout.tables
    return by_chunk(2 * t.inputs + 3 * t.size + t.hidden, rows, job)


def constrain(layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> tuple[Any, Any]:
    values = parameters.numpy()
    if layout.plain:
        return values, None
    weights, slopes = np.empty_like(values), np.zeros(values.shape, np.float32)
    measures = np.empty((len(values), layout.group_count + 1), np.float32)
    nudges = np.empty((0, 2, 0), np.float32) if nudge is None else nudge.numpy()
    tables = layout.tables, layout.groups, layout.unit_of_weight
    bounds.constrain(*tables, values, vectors.numpy(), nudges, weights, slopes, measures)
    return weights, (values, weights, slopes, measures)


def constrain_backward(layout: Layout, memo: Any, grad_weights: Any) -> Tensor:
    if not layout.plain:
        bounds.constrain_backward(layout.tables, layout.groups, *memo, grad_weights)
    return torch.from_numpy(grad_weights)


def forward(layout: Layout, weights: Any, x: Tensor, context: Tensor, save: bool) -> tuple[Tensor, Tensor, Any]:
    t, inputs, given = layout.tables, x.numpy(), context.numpy()
    y, log_diag = np.empty_like(inputs), np.empty_like(inputs)

    def job(rows: slice, work: Any) -> Any:
        tiles = -(-len(inputs[rows]) // LANES)
        saved = _aligned(tiles * (2 * len(weights) + 1) * t.size) if save and t.reads_nodes else _NOTHING
        stack.forward(t, weights, work, inputs[rows], given[rows], y[rows], log_diag[rows], saved)
        return saved

    saved = _by_chunk(layout, len(inputs), job)
    return torch.from_numpy(y), torch.from_numpy(log_diag), (given, saved)


def backward(
    layout: Layout, weights: Any, memo: Any, grad_y: Tensor, grad_log_diag: Tensor
) -> tuple[Any, Tensor, Tensor]:
    (given, saved), by_y, by_log = memo, grad_y.numpy(), grad_log_diag.numpy()
    by_x, by_context = np.empty_like(by_y), np.empty_like(given)

    def job(rows: slice, work: Any) -> Any:
        by_weights = np.zeros(weights.shape, np.float32)
        inputs = given[rows], saved[rows.start // CHUNK], by_y[rows], by_log[rows]
        stack.backward(layout.tables, weights, work, *inputs, by_weights, by_x[rows], by_context[rows])
        return by_weights

    first, *others = _by_chunk(layout, len(by_y), job)
    return sum(others, first), torch.from_numpy(by_x), torch.from_numpy(by_context)


def _invert(kernel: Any, layout: Layout, weights: Any, y: Tensor, context: Tensor, *settings: Any) -> Tensor:
    targets, given = y.numpy(), context.numpy()
    x = np.empty_like(targets)

    def job(rows: slice, work: Any) -> None:
        kernel(layout.tables, weights, work, targets[rows], given[rows], x[rows], *settings)

    _by_chunk(layout, len(x), job)
    return torch.from_numpy(x)


def iterate(layout: Layout, weights: Any, y: Tensor, context: Tensor, count: int, alpha: float, newton: bool) -> Tensor:
    return _invert(inverse.iterate, layout, weights, y, context, count, float(alpha), newton)


def solve(layout: Layout, weights: Any, y: Tensor, context: Tensor) -> Tensor:
    return _invert(inverse.solve, layout, weights, y, context)


def complete(layout: Layout, weights: Any, y: Tensor, known: Tensor, order: Any) -> Tensor:
    return _invert(inverse.complete, layout, weights, y, known, order)
