"""The monotonic normalizer of `models.normalizers`: c[0] plus the integral of a small network.

Its parameters are the first layer's weights from the point, then each layer's matrix and biases. After the
conditions, the scratch slots hold runs of `width`: the first layer's share from the conditions, that share's
gradient, and for each layer its values and its slopes.
"""

from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.inverse import bracketed_step, unbracketed
from bnflow_cli.kernels.cpu.lanes import (
    LANES,
    absolute,
    add,
    clamp,
    exp,
    helper,
    load,
    log,
    spread,
    store,
    total,
    where,
)
from bnflow_cli.kernels.cpu.stack import activate
from bnflow_cli.kernels.layout import ACTIVATIONS
from bnflow_cli.kernels.steps import Integral
from bnflow_cli.kernels.tolerances import MAX_STEPS

ELU = ACTIVATIONS.index("elu")


@helper
def _row(w: Any, matrix: int, rows: int, columns: int, row: int, work: Any, inputs: int) -> Any:
    """One output of a dense layer whose biases follow its matrix."""
    value = spread(w[np.uint64(matrix + rows * columns + row)])
    for column in range(columns):
        value += w[np.uint64(matrix + row * columns + column)] * load(work, inputs + column)
    return value


@helper
def _pull_layer(w: Any, grad: Any, matrix: int, rows: int, columns: int, work: Any, by_rows: int, inputs: int) -> None:
    """Add to the layer's gradient, and put its inputs' gradients in their place."""
    for row in range(rows):
        grad[np.uint64(matrix + rows * columns + row)] += total(load(work, by_rows + row))
    for column in range(columns):
        value, by_value = load(work, inputs + column), spread(0.0)
        for row in range(rows):
            weight, by_row = np.uint64(matrix + row * columns + column), load(work, by_rows + row)
            grad[weight] += total(by_row * value)
            by_value += w[weight] * by_row
        store(work, inputs + column, by_value)


@helper
def _matrix(s: Integral, layer: int) -> int:
    """Where a layer after the first starts."""
    return s.width * (1 + s.conditions + (layer - 1) * (s.width + 1))


@helper
def _values(s: Integral, c: int, layer: int) -> int:
    return c + s.conditions + s.width * (2 + 2 * layer)


@helper
def _prepare(s: Integral, w: Any, work: Any, c: int) -> None:
    for j in range(s.width):
        store(work, c + s.conditions + j, _row(w, s.width, s.width, s.conditions - 1, j, work, c + 1))


@helper
def _integrand(s: Integral, w: Any, work: Any, c: int, point: Any, keep_slopes: bool) -> Any:
    """Its value, and the slope of its last activation."""
    for layer in range(s.layers):
        for j in range(s.width):
            if layer:
                u = _row(w, _matrix(s, layer), s.width, s.width, j, work, _values(s, c, layer - 1))
            else:
                u = load(work, c + s.conditions + j) + w[np.uint64(j)] * point
            gate = 1.0 / (1.0 + exp(clamp(0.0 - u, 80.0)))
            store(work, _values(s, c, layer) + j, u * gate)
            if keep_slopes:
                store(work, _values(s, c, layer) + s.width + j, gate + u * gate * (1.0 - gate))
    value, slope, _ = activate(ELU, _row(w, _matrix(s, s.layers), 1, s.width, 0, work, _values(s, c, s.layers - 1)))
    return value + 1.05, slope


@helper
def _integral(s: Integral, w: Any, work: Any, c: int, x: Any) -> Any:
    """Each lane's by the first rule that settles, and the integrand at x."""
    result, settled, at_x = spread(0.0), spread(0.0), spread(0.0)
    for rule in range(len(s.starts) - 1):
        fine, coarse = spread(0.0), spread(0.0)
        for p in range(s.starts[rule], s.starts[rule + 1]):
            value, _ = _integrand(s, w, work, c, x * s.rules[p, 0], False)
            fine, coarse = fine + s.rules[p, 1] * value, coarse + s.rules[p, 2] * value
            if p == 0:
                at_x = value
        result = where(settled, result, x * fine)
        settled = where(absolute(x * (fine - coarse)) > s.tolerance * (1.0 + absolute(x * fine)), settled, 1.0)
        if total(settled) == LANES:
            break
    return result, at_x


@helper
def apply(s: Integral, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
    _prepare(s, w, work, c)
    integral, slope = _integral(s, w, work, c, x)
    return load(work, c) + integral, log(slope)


@helper
def undo(s: Integral, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
    _prepare(s, w, work, c)
    x, state = (y - load(work, c)) / _integrand(s, w, work, c, spread(0.0), False)[0], unbracketed()
    for _ in range(MAX_STEPS):
        integral, slope = _integral(s, w, work, c, x)
        x, state = bracketed_step(x, y, load(work, c) + integral - y, slope, state)
        if total(state[3]) == LANES:
            break
    return where(state[3], x, np.nan)


@helper
def pull(s: Integral, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, by_y: Any, by_log: Any) -> Any:
    """By the first rule, which is the only one in training."""
    _prepare(s, w, work, c)
    by_shares, by_x = c + s.conditions + s.width, spread(0.0)
    for j in range(s.width):
        store(work, by_shares + j, spread(0.0))
    for p in range(s.starts[1]):
        point = x * s.rules[p, 0]
        value, slope = _integrand(s, w, work, c, point, True)
        by_x += by_y * s.rules[p, 1] * value
        by_value = by_y * x * s.rules[p, 1]
        store(work, c, (by_value + by_log / value if p == 0 else by_value) * slope)
        by_rows, rows = c, 1
        for layer in range(s.layers - 1, -1, -1):
            values = _values(s, c, layer)
            _pull_layer(w, grad, _matrix(s, layer + 1), rows, s.width, work, by_rows, values)
            for j in range(s.width):
                store(work, values + j, load(work, values + j) * load(work, values + s.width + j))
            by_rows, rows = values, s.width
        for j in range(s.width):
            by_u = load(work, by_rows + j)
            add(work, by_shares + j, by_u)
            grad[np.uint64(j)] += total(by_u * point)
            by_x += w[np.uint64(j)] * s.rules[p, 0] * by_u
    _pull_layer(w, grad, s.width, s.width, s.conditions - 1, work, by_shares, c + 1)
    store(work, c, by_y)
    return by_x
