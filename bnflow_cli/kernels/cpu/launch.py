"""Allocate the outputs and run the numba kernels. `kernels.fused.Launchers` describes the functions."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bnflow_cli.kernels.cpu import bounds, inverse, stack
from bnflow_cli.kernels.cpu.adam import Adam as Adam
from bnflow_cli.kernels.cpu.lanes import LANES
from bnflow_cli.kernels.layout import Indices, Layout, PathTables

# Threads take rows in chunks of a fixed size, so that no sum depends on how many threads there are.
CHUNK = 16 * LANES
_NOTHING = np.empty(0, np.float32)
_NO_NUDGE = np.empty((0, 2, 0), np.float32)

Float32s = NDArray[np.float32]
Result = TypeVar("Result")


class _Scratch(threading.local):
    """Each thread's scratch space, which is kept from call to call."""

    space = _NOTHING


_scratch = _Scratch()


def _aligned(slots: int) -> Float32s:
    """torch aligns to a cache line, and numpy does not."""
    return torch.empty(slots * LANES, dtype=torch.float32).numpy()


def by_chunk(slots: int, rows: int, job: Callable[[slice, Float32s], Result]) -> list[Result]:
    """Call `job` on each chunk of the rows, with at least so many slots of scratch space."""

    def run(first: int) -> Result:
        if len(_scratch.space) < slots * LANES:
            _scratch.space = _aligned(slots)
        return job(slice(first, first + CHUNK), _scratch.space)

    if rows <= CHUNK:
        return [run(0)]
    if torch.get_num_threads() == 1:
        return list(map(run, range(0, rows, CHUNK)))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(run, range(0, rows, CHUNK)))


def _slots(layout: Layout) -> int:
    t = layout.tables
    return 2 * t.inputs + 3 * t.size + t.hidden


def constrain(layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> tuple[Float32s, Any]:
    """Return the bounded weights and a memo."""
    values = parameters.numpy()
    if layout.plain:
        return values, None
    weights = np.empty_like(values)
    slopes = np.zeros(values.shape, np.float32)
    measures = np.empty((len(values), layout.group_count + 1), np.float32)
    nudges = _NO_NUDGE if nudge is None else nudge.numpy()
    bounds.constrain(
        layout.tables, layout.groups, layout.unit_of_weight, values, vectors.numpy(), nudges, weights, slopes, measures
    )
    return weights, (values, weights, slopes, measures)


def constrain_backward(layout: Layout, memo: Any, grad_weights: Float32s) -> Tensor:
    """Return the parameters' gradient."""
    if not layout.plain:
        bounds.constrain_backward(layout.tables, layout.groups, *memo, grad_weights)
    return torch.from_numpy(grad_weights)


def forward(layout: Layout, weights: Float32s, x: Tensor, context: Tensor, save: bool) -> tuple[Tensor, Tensor, Any]:
    """Return the value, each node's log-diagonal and, with `save`, a memo."""
    t = layout.tables
    inputs = x.numpy()
    given = context.numpy()
    y = np.empty_like(inputs)
    log_diag = np.empty_like(inputs)

    def job(rows: slice, work: Float32s) -> Float32s:
        tiles = -(-len(inputs[rows]) // LANES)
        saved = _aligned(tiles * (2 * len(weights) + 1) * t.size) if save and t.reads_nodes else _NOTHING
        stack.forward(t, weights, work, inputs[rows], given[rows], y[rows], log_diag[rows], saved)
        return saved

    saved = by_chunk(_slots(layout), len(inputs), job)
    return torch.from_numpy(y), torch.from_numpy(log_diag), (given, saved)


def backward(
    layout: Layout, weights: Float32s, memo: Any, grad_y: Tensor, grad_log_diag: Tensor
) -> tuple[Float32s, Tensor, Tensor]:
    """Return the gradients of the weights, of x and of the context."""
    given, saved = memo
    by_y = grad_y.numpy()
    by_log_diag = grad_log_diag.numpy()
    by_x = np.empty_like(by_y)
    by_context = np.empty_like(given)

    def job(rows: slice, work: Float32s) -> Float32s:
        by_weights = np.zeros(weights.shape, np.float32)
        inputs = (given[rows], saved[rows.start // CHUNK], by_y[rows], by_log_diag[rows])
        stack.backward(layout.tables, weights, work, *inputs, by_weights, by_x[rows], by_context[rows])
        return by_weights

    first, *others = by_chunk(_slots(layout), len(by_y), job)
    return sum(others, first), torch.from_numpy(by_x), torch.from_numpy(by_context)


def _invert(kernel: Any, layout: Layout, weights: Float32s, y: Tensor, context: Tensor, *settings: object) -> Tensor:
    targets = y.numpy()
    given = context.numpy()
    x = np.empty_like(targets)

    def job(rows: slice, work: Float32s) -> None:
        kernel(layout.tables, weights, work, targets[rows], given[rows], x[rows], *settings)

    by_chunk(_slots(layout), len(x), job)
    return torch.from_numpy(x)


def iterate(
    layout: Layout, weights: Float32s, y: Tensor, context: Tensor, count: int, alpha: float, newton: bool
) -> Tensor:
    """Return the inverse by a fixed number of steps."""
    return _invert(inverse.iterate, layout, weights, y, context, count, float(alpha), newton)


def solve(layout: Layout, weights: Float32s, y: Tensor, context: Tensor) -> Tensor:
    """Return the exact inverse, with NaN where it found none."""
    return _invert(inverse.solve, layout, weights, y, context)


def complete(layout: Layout, weights: Float32s, y: Tensor, known: Tensor, order: Indices, path: PathTables) -> Tensor:
    """Fill the NaN cells of `known` from the noise y."""
    return _invert(inverse.complete, layout, weights, y, known, order, path)
