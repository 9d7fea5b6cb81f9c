"""Integrating SCCNF's field by Dormand and Prince's method, with torchdiffeq's control of the step, for each tile.

The state is x, then with a trace the log-diagonal. The gradient is that of the steps as they were taken.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.errors import RunFailed
from bnflow_cli.kernels.cpu import field
from bnflow_cli.kernels.cpu.field import BY_TANGENT, BY_VALUE, RUNS, TANGENT
from bnflow_cli.kernels.cpu.lanes import LANES, absolute, add, helper, kernel, load, maximum, spread, store
from bnflow_cli.kernels.cpu.launch import CHUNK, by_chunk
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.fields import Field
from bnflow_cli.kernels.tolerances import FIRST_ODE_STEP, MOST_ODE_STEPS

# Row s mixes the earlier stages into stage s's input. The seventh is the step's result; the last row is its error.
_MIX = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
        np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]) * 2 / 3,  # Shampine's
    ]
)
_TIMES = _MIX.sum(1)
RESULT, ERROR = 6, 7


@helper
def _slot(f: Field, stage: int) -> int:
    """Of a stage's derivative. Stage -1 is the state."""
    return RUNS * f.units + (stage + 1) * 2 * f.size


@helper
def _mixed(f: Field, work: Any, row: int, step: float, i: int) -> Any:
    value = spread(0.0)
    for stage in range(row):
        value += step * _MIX[row, stage] * load(work, _slot(f, stage) + i)
    return value


@helper
def _stage(f: Field, w: Any, work: Any, waves: Any, stage: int, t: float, step: float, trace: bool) -> None:
    for i in range(f.size):
        store(work, i, load(work, _slot(f, -1) + i) + _mixed(f, work, stage, step, i))
    field.evaluate(f, w, work, waves, np.float32(t + _TIMES[stage] * step), trace)
    for i in range(f.size):
        store(work, _slot(f, stage) + i, load(work, f.units - f.size + i))
        if trace:
            store(work, _slot(f, stage) + f.size + i, load(work, (TANGENT + 1) * f.units - f.size + i))


@helper
def _begin(f: Field, work: Any, x: Any, context: Any, first: int) -> None:
    load_rows(work, _slot(f, -1), x, first)
    load_rows(work, f.size, context, first)
    for i in range(f.size):
        store(work, TANGENT * f.units + i, spread(1.0))
        store(work, _slot(f, -1) + f.size + i, spread(0.0))


@helper
def _error(f: Field, work: Any, step: float, width: int, rows: int, by_row: bool) -> float:
    """The root mean square of the error, relative to 1 plus the state: over all rows, or in the worst."""
    squares, spare = spread(0.0), _slot(f, ERROR)
    for i in range(width):
        before = load(work, _slot(f, -1) + i)
        size = maximum(absolute(before), absolute(before + _mixed(f, work, RESULT, step, i)))
        error = _mixed(f, work, ERROR, step, i) / (1.0 + size)
        squares += error * error
    store(work, spare, squares)
    whole, worst = 0.0, 0.0
    for lane in range(spare * LANES, spare * LANES + rows):
        whole, worst = whole + work[lane], max(worst, work[lane])
    return np.sqrt((worst + 0 * whole if by_row else whole / rows) / width)


@kernel
def _solve(
    f: Field, w: Any, work: Any, x: Any, context: Any, y: Any, log_diag: Any, steps: Any, tolerance: float, by_row: bool
) -> bool:
    """From time 0 to 1 or, if `log_diag` has no columns, back. `steps` takes each tile's. False if it gave up."""
    trace, waves = log_diag.shape[1] > 0, np.empty(f.terms, np.float32)
    width, sign = (2 * f.size, 1.0) if trace else (f.size, -1.0)
    for first in range(0, len(x), LANES):
        _begin(f, work, x, context, first)
        left, size, taken = 1.0, FIRST_ODE_STEP, 0
        for attempt in range(MOST_ODE_STEPS):
            size = min(size, left)
            for stage in range(1 if attempt else 0, RESULT + 1):
                _stage(f, w, work, waves, stage, 1 - left if trace else left, sign * size, trace)
            error = _error(f, work, sign * size, width, min(LANES, len(x) - first), by_row) / tolerance
            if np.isnan(error):
                break
            if error <= 1:
                for i in range(width):
                    add(work, _slot(f, -1) + i, _mixed(f, work, RESULT, sign * size, i))
                    store(work, _slot(f, 0) + i, load(work, _slot(f, RESULT) + i))
                steps[first // LANES, taken] = size
                left, taken = left - size, taken + 1
                if left == 0:
                    break
            size *= min(10.0, max(0.9 / error**0.2, 1.0 if error < 1 else 0.2))
        if left:
            return False
        store_rows(work, _slot(f, -1), y, first)
        store_rows(work, _slot(f, -1) + f.size, log_diag, first)
    return True


@kernel
def _backward(
    f: Field,
    w: Any,
    work: Any,
    x: Any,
    context: Any,
    by_y: Any,
    by_log: Any,
    steps: Any,
    grad: Any,
    by_x: Any,
    by_context: Any,
) -> None:
    n, size, waves = f.units, f.size, np.empty(f.terms, np.float32)
    by_state, by_logs, kept = _slot(f, -1), _slot(f, -1) + size, _slot(f, ERROR + 1)
    for first in range(0, len(x), LANES):
        _begin(f, work, x, context, first)
        t, taken, own = 0.0, 0, steps[first // LANES]
        while taken < len(own) and own[taken]:  # again, keeping each stage's input
            for stage in range(RESULT):
                _stage(f, w, work, waves, stage, t, own[taken], np.bool_(False))
                for i in range(size):
                    store(work, kept + (taken * RESULT + stage) * size + i, load(work, i))
            for i in range(size):
                add(work, _slot(f, -1) + i, _mixed(f, work, RESULT, own[taken], i))
            t, taken = t + own[taken], taken + 1
        load_rows(work, by_state, by_y, first)
        load_rows(work, by_logs, by_log, first)
        for i in range(size, f.inputs):
            store(work, BY_VALUE * n + i, spread(0.0))
        for number in range(taken - 1, -1, -1):
            step = own[number]
            t -= step
            for stage in range(RESULT - 1, -1, -1):  # a stage's slots now take the gradient of its input
                for i in range(size):
                    by_derivative = step * _MIX[RESULT, stage] * load(work, by_state + i)
                    for later in range(stage + 1, RESULT):
                        by_derivative += step * _MIX[later, stage] * load(work, _slot(f, later) + i)
                    store(work, (BY_VALUE + 1) * n - size + i, by_derivative)
                    store(work, (BY_TANGENT + 1) * n - size + i, step * _MIX[RESULT, stage] * load(work, by_logs + i))
                    store(work, BY_VALUE * n + i, spread(0.0))
                    store(work, i, load(work, kept + (number * RESULT + stage) * size + i))
                field.evaluate(f, w, work, waves, np.float32(t + _TIMES[stage] * step), np.bool_(True))
                field.pull(f, w, grad, work, waves, np.float32(t + _TIMES[stage] * step))
                for i in range(size):
                    store(work, _slot(f, stage) + i, load(work, BY_VALUE * n + i))
            for stage in range(RESULT):
                for i in range(size):
                    add(work, by_state + i, load(work, _slot(f, stage) + i))
        store_rows(work, by_state, by_x, first)
        store_rows(work, BY_VALUE * n + size, by_context, first)


def _slots(f: Field, kept_steps: int = 0) -> int:
    return RUNS * f.units + (2 * (ERROR + 2) + RESULT * kept_steps) * f.size


def solve(f: Field, tolerance: float, by_row: bool, trace: bool, parameters: Tensor, x: Tensor, context: Tensor) -> Any:
    """With `trace`, the value, the log-diagonal and the pullback. Without, the inverse comes first."""
    row, values, given = parameters.numpy(), x.numpy(), context.numpy()
    y, log_diag = np.empty_like(values), np.empty((len(x), f.size * trace), np.float32)

    def forward(at: slice, work: Any) -> Any:
        steps = np.zeros((-(-len(y[at]) // LANES), MOST_ODE_STEPS))
        if not _solve(f, row, work, values[at], given[at], y[at], log_diag[at], steps, tolerance, by_row):
            raise RunFailed("the ODE solver gave up (too many steps, or a value not finite). Try a lower --lr.")
        return steps

    taken = by_chunk(_slots(f), len(y), forward)

    def pullback(grad_y: Tensor, grad_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tables = values, given, grad_y.contiguous().numpy(), grad_log_diag.contiguous().numpy()
        by_x, by_context = np.empty_like(values), np.empty_like(given)

        def backward(at: slice, work: Any) -> Any:
            grad, steps = np.zeros(len(row), np.float32), taken[at.start // CHUNK]
            _backward(f, row, work, *(table[at] for table in tables), steps, grad, by_x[at], by_context[at])
            return grad

        most = max(np.count_nonzero(steps, axis=1).max(initial=0) for steps in taken)
        first, *others = by_chunk(_slots(f, int(most)), len(y), backward)
        return torch.from_numpy(sum(others, first)), torch.from_numpy(by_x), torch.from_numpy(by_context)

    return torch.from_numpy(y), torch.from_numpy(log_diag), pullback
