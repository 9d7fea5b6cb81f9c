"""Integrating SCCNF's field by Dormand and Prince's method, with torchdiffeq's control of the step for each tile.

The state is x, then with a trace the log-diagonal. After the field's slots, `work` holds the state and each stage's
derivative, in two slots for each node, and then the backward pass's checkpoints. The gradient is that of the steps
as they were taken.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bnflow_cli.errors import RunFailed
from bnflow_cli.kernels.cpu import field
from bnflow_cli.kernels.cpu.field import GRAD_TANGENT, GRAD_VALUE, RUNS, TANGENT
from bnflow_cli.kernels.cpu.lanes import (
    LANES,
    absolute,
    add,
    fill,
    helper,
    kernel,
    load,
    maximum,
    shared_helper,
    spread,
    store,
)
from bnflow_cli.kernels.cpu.launch import CHUNK, by_chunk
from bnflow_cli.kernels.cpu.pullback import Float32s, pull_back
from bnflow_cli.kernels.cpu.tiles import load_rows, store_rows
from bnflow_cli.kernels.fields import FieldTables
from bnflow_cli.kernels.fused import Pullback
from bnflow_cli.kernels.tolerances import FIRST_ODE_STEP, MOST_ODE_STEPS
from bnflow_cli.options import spell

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
STATE = -1  # it is stored as if it were a stage before the first
RESULT = 6
ERROR = 7


@shared_helper
def _slot(f: FieldTables, stage: int) -> int:
    """Return the first slot of a stage's derivative, or of the state."""
    return RUNS * f.units + (stage + 1) * 2 * f.size


@helper
def _mixed(f: FieldTables, work: Any, row: int, step: float, i: int) -> Any:
    """Return the step times the stages' derivatives of variable i, mixed by a row of the Butcher tableau."""
    value = spread(0.0)
    for stage in range(row):
        value += step * _MIX[row, stage] * load(work, _slot(f, stage) + i)
    return value


@helper
def _stage(f: FieldTables, w: Any, work: Any, cosines: Any, stage: int, time: float, step: float, trace: bool) -> None:
    """Evaluate the field at a stage's input and time, and put the derivative in the stage's slots."""
    for i in range(f.size):
        store(work, i, load(work, _slot(f, STATE) + i) + _mixed(f, work, stage, step, i))
    field.evaluate(f, w, work, cosines, np.float32(time + _TIMES[stage] * step), trace)
    outputs = f.units - f.size
    for i in range(f.size):
        store(work, _slot(f, stage) + i, load(work, outputs + i))
        if trace:
            store(work, _slot(f, stage) + f.size + i, load(work, TANGENT * f.units + outputs + i))


@helper
def _begin(f: FieldTables, work: Any, x: Any, context: Any, first: int) -> None:
    """Load the tile that starts at row `first`, with a tangent of 1 and a log-diagonal of 0 for each node."""
    load_rows(work, _slot(f, STATE), x, first)
    load_rows(work, f.size, context, first)
    fill(work, TANGENT * f.units, f.size, 1.0)
    fill(work, _slot(f, STATE) + f.size, f.size, 0.0)


@helper
def _error(f: FieldTables, work: Any, step: float, width: int, rows: int, by_row: bool) -> float:
    """Return the root mean square of the error, relative to 1 plus the state: over all rows, or in the worst."""
    squares = spread(0.0)
    spare = _slot(f, ERROR)
    for i in range(width):
        before = load(work, _slot(f, STATE) + i)
        size = maximum(absolute(before), absolute(before + _mixed(f, work, RESULT, step, i)))
        error = _mixed(f, work, ERROR, step, i) / (1.0 + size)
        squares += error * error
    store(work, spare, squares)
    summed = 0.0
    worst = 0.0
    for lane in range(spare * LANES, spare * LANES + rows):
        summed += work[lane]
        worst = max(worst, work[lane])
    if by_row:
        return np.sqrt((worst + 0 * summed) / width)  # max() drops a NaN, and the sum keeps it
    return np.sqrt(summed / rows / width)


@kernel
def _solve(
    f: FieldTables,
    w: Any,
    work: Any,
    x: Any,
    context: Any,
    y: Any,
    log_diag: Any,
    steps: Any,
    tolerance: float,
    by_row: bool,
) -> bool:
    """Integrate from time 0 to 1 or, if `log_diag` has no columns, back. Return False if the solver gave up.

    `steps` has a row of zeros for each tile, which takes the sizes of its accepted steps.
    """
    trace = log_diag.shape[1] > 0
    cosines = np.empty(f.terms, np.float32)
    width = 2 * f.size if trace else f.size
    sign = 1.0 if trace else -1.0
    state = _slot(f, STATE)
    for first in range(0, len(x), LANES):
        _begin(f, work, x, context, first)
        remaining = 1.0
        size = FIRST_ODE_STEP
        taken = 0
        for attempt in range(MOST_ODE_STEPS):
            size = min(size, remaining)
            time = 1 - remaining if trace else remaining
            # After the first attempt, stage 0 is known: it is the last stage of the accepted step before.
            for stage in range(1 if attempt else 0, RESULT + 1):
                _stage(f, w, work, cosines, stage, time, sign * size, trace)
            error = _error(f, work, sign * size, width, min(LANES, len(x) - first), by_row) / tolerance
            if np.isnan(error):
                break
            if error <= 1:
                for i in range(width):
                    add(work, state + i, _mixed(f, work, RESULT, sign * size, i))
                    store(work, _slot(f, 0) + i, load(work, _slot(f, RESULT) + i))
                steps[first // LANES, taken] = size
                remaining -= size
                taken += 1
                if remaining == 0:
                    break
            least_factor = 1.0 if error < 1 else 0.2
            size *= min(10.0, max(0.9 / error**0.2, least_factor))
        if remaining:
            return False
        store_rows(work, state, y, first)
        store_rows(work, state + f.size, log_diag, first)
    return True


@shared_helper
def _checkpoint(f: FieldTables, number: int, stage: int) -> int:
    """Return the first slot of the input that the backward pass keeps for a stage of the step with this number."""
    return _slot(f, ERROR + 1) + (number * RESULT + stage) * f.size


@helper
def _step_backward(
    f: FieldTables, w: Any, grad: Any, work: Any, cosines: Any, number: int, time: float, step: float
) -> None:
    """Take the gradient in the state's slots back through one step. A stage's slots take the gradient of its input."""
    grad_state = _slot(f, STATE)
    grad_inputs = GRAD_VALUE * f.units
    outputs = f.units - f.size
    for stage in range(RESULT - 1, -1, -1):
        share = step * _MIX[RESULT, stage]
        for i in range(f.size):
            grad_derivative = share * load(work, grad_state + i)
            for later in range(stage + 1, RESULT):
                grad_derivative += step * _MIX[later, stage] * load(work, _slot(f, later) + i)
            store(work, grad_inputs + outputs + i, grad_derivative)
            store(work, GRAD_TANGENT * f.units + outputs + i, share * load(work, grad_state + f.size + i))
            store(work, grad_inputs + i, spread(0.0))
            store(work, i, load(work, _checkpoint(f, number, stage) + i))
        stage_time = np.float32(time + _TIMES[stage] * step)
        field.evaluate(f, w, work, cosines, stage_time, np.bool_(True))
        field.backward(f, w, grad, work, cosines, stage_time)
        for i in range(f.size):
            store(work, _slot(f, stage) + i, load(work, grad_inputs + i))
    for stage in range(RESULT):
        for i in range(f.size):
            add(work, grad_state + i, load(work, _slot(f, stage) + i))


@kernel
def _backward(
    f: FieldTables,
    steps: Any,
    w: Any,
    work: Any,
    grad: Any,
    x: Any,
    context: Any,
    grad_y: Any,
    grad_log_diag: Any,
    grad_x: Any,
    grad_context: Any,
) -> None:
    """Take each tile's `steps` again, keeping each stage's input, and then go back through them."""
    cosines = np.empty(f.terms, np.float32)
    state = _slot(f, STATE)
    context_grads = GRAD_VALUE * f.units + f.size
    for first in range(0, len(x), LANES):
        _begin(f, work, x, context, first)
        sizes = steps[first // LANES]
        time = 0.0
        taken = 0
        while taken < len(sizes) and sizes[taken]:
            for stage in range(RESULT):
                # A literal False would have numba compile the field a second time.
                _stage(f, w, work, cosines, stage, time, sizes[taken], np.bool_(False))
                for i in range(f.size):
                    store(work, _checkpoint(f, taken, stage) + i, load(work, i))
            for i in range(f.size):
                add(work, state + i, _mixed(f, work, RESULT, sizes[taken], i))
            time += sizes[taken]
            taken += 1
        load_rows(work, state, grad_y, first)
        load_rows(work, state + f.size, grad_log_diag, first)
        fill(work, context_grads, f.inputs - f.size, 0.0)
        for number in range(taken - 1, -1, -1):
            time -= sizes[number]
            _step_backward(f, w, grad, work, cosines, number, time, sizes[number])
        store_rows(work, state, grad_x, first)
        store_rows(work, context_grads, grad_context, first)


def solve(
    f: FieldTables, tolerance: float, by_row: bool, trace: bool, parameters: Tensor, x: Tensor, context: Tensor
) -> tuple[Tensor, Tensor, Pullback]:
    """With `trace`, integrate forwards, and return the value, each node's log-diagonal and the pullback.

    Without it, integrate backwards: the first result is the inverse, and the others mean nothing. With `by_row`
    the tolerance holds in a tile's worst row, and otherwise on average over its rows.
    """
    row = parameters.numpy()
    inputs = x.numpy()
    given = context.numpy()
    y = np.empty_like(inputs)
    log_diag = np.empty((len(x), f.size if trace else 0), np.float32)

    def forward(rows: slice, work: Float32s) -> NDArray[np.float64]:
        steps = np.zeros((math.ceil(len(y[rows]) / LANES), MOST_ODE_STEPS))
        if not _solve(f, row, work, inputs[rows], given[rows], y[rows], log_diag[rows], steps, tolerance, by_row):
            raise RunFailed(
                f"the ODE solver gave up (too many steps, or a value not finite). Try a lower {spell('lr')}."
            )
        return steps

    def backward(rows: slice, *arrays: Float32s) -> None:
        _backward(f, taken[rows.start // CHUNK], *arrays)

    def pullback(*grads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        most_steps = max(np.count_nonzero(steps, axis=1).max(initial=0) for steps in taken)
        return pull_back(backward, _checkpoint(f, int(most_steps), 0), row, inputs, given, *grads)

    # The scratch space ends where the first checkpoint that is not needed would start.
    taken = by_chunk(_checkpoint(f, 0, 0), len(y), forward)
    return torch.from_numpy(y), torch.from_numpy(log_diag), pullback
