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
    fill,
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
from bnflow_cli.kernels.steps import IntegralTables
from bnflow_cli.kernels.tolerances import MAX_STEPS

ELU = ACTIVATIONS.index("elu")


@helper
def _dense_output(w: Any, matrix: int, rows: int, columns: int, row: int, work: Any, inputs: int) -> Any:
    """Return one output of a dense layer, whose matrix starts at w[matrix] and is followed by its biases."""
    value = spread(w[np.uint64(matrix + rows * columns + row)])
    for column in range(columns):
        value += w[np.uint64(matrix + row * columns + column)] * load(work, inputs + column)
    return value


@helper
def _layer_backward(
    w: Any, grad: Any, matrix: int, rows: int, columns: int, work: Any, grad_rows: int, inputs: int
) -> None:
    """Add to the layer's gradient, and put its inputs' gradients in their place."""
    for row in range(rows):
        grad[np.uint64(matrix + rows * columns + row)] += total(load(work, grad_rows + row))
    for column in range(columns):
        value = load(work, inputs + column)
        grad_value = spread(0.0)
        for row in range(rows):
            weight = np.uint64(matrix + row * columns + column)
            grad_row = load(work, grad_rows + row)
            grad[weight] += total(grad_row * value)
            grad_value += w[weight] * grad_row
        store(work, inputs + column, grad_value)


@helper
def _layer_start(t: IntegralTables, layer: int) -> int:
    """Return where the parameters of a layer after the first start."""
    return t.width * (1 + t.conditions + (layer - 1) * (t.width + 1))


@helper
def _values(t: IntegralTables, c: int, layer: int) -> int:
    """Return the first slot of a layer's values."""
    return c + t.conditions + t.width * (2 + 2 * layer)


@helper
def _prepare(t: IntegralTables, w: Any, work: Any, c: int) -> None:
    """Compute the first layer's share from the conditions, which is the same at every point."""
    for j in range(t.width):
        store(work, c + t.conditions + j, _dense_output(w, t.width, t.width, t.conditions - 1, j, work, c + 1))


@helper
def _integrand(t: IntegralTables, w: Any, work: Any, c: int, point: Any, keep_slopes: bool) -> Any:
    """Return the integrand at a point, and the slope of its last activation. `_prepare` comes first."""
    for layer in range(t.layers):
        values = _values(t, c, layer)
        for j in range(t.width):
            if layer:
                u = _dense_output(w, _layer_start(t, layer), t.width, t.width, j, work, _values(t, c, layer - 1))
            else:
                u = load(work, c + t.conditions + j) + w[np.uint64(j)] * point
            gate = 1.0 / (1.0 + exp(clamp(0.0 - u, 80.0)))
            store(work, values + j, u * gate)
            if keep_slopes:
                store(work, values + t.width + j, gate + u * gate * (1.0 - gate))
    output = _dense_output(w, _layer_start(t, t.layers), 1, t.width, 0, work, _values(t, c, t.layers - 1))
    value, slope, _ = activate(ELU, output)
    return value + 1.05, slope


@helper
def _integral(t: IntegralTables, w: Any, work: Any, c: int, x: Any) -> Any:
    """Return the integral from 0 to x, and the integrand at x.

    Each lane takes the first quadrature rule that agrees with the rule of half its points.
    """
    result = spread(0.0)
    converged = spread(0.0)
    at_x = spread(0.0)
    for rule in range(len(t.starts) - 1):
        fine = spread(0.0)
        coarse = spread(0.0)
        for k in range(t.starts[rule], t.starts[rule + 1]):
            value, _ = _integrand(t, w, work, c, x * t.rules[k, 0], False)
            fine += t.rules[k, 1] * value
            coarse += t.rules[k, 2] * value
            if k == 0:  # a rule's first point is x itself
                at_x = value
        result = where(converged, result, x * fine)
        error = absolute(x * (fine - coarse))
        converged = where(error > t.tolerance * (1.0 + absolute(x * fine)), converged, 1.0)
        if total(converged) == LANES:
            break
    return result, at_x


@helper
def forward(t: IntegralTables, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
    """Return the value and the log-slope."""
    _prepare(t, w, work, c)
    integral, slope = _integral(t, w, work, c, x)
    return load(work, c) + integral, log(slope)


@helper
def inverse(t: IntegralTables, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
    """Return the x that gives y, by safeguarded Newton, with NaN where none was found."""
    _prepare(t, w, work, c)
    x = (y - load(work, c)) / _integrand(t, w, work, c, spread(0.0), False)[0]
    bracket = unbracketed()
    for _ in range(MAX_STEPS):
        integral, slope = _integral(t, w, work, c, x)
        x, bracket = bracketed_step(x, y, load(work, c) + integral - y, slope, bracket)
        if total(bracket.done) == LANES:
            break
    return where(bracket.done, x, np.nan)


@helper
def backward(
    t: IntegralTables, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, grad_y: Any, grad_log: Any
) -> Any:
    """Return x's gradient, add to the parameters', and put the conditions' gradients in their place.

    It uses the first quadrature rule, which is the only one in training.
    """
    _prepare(t, w, work, c)
    grad_shares = c + t.conditions + t.width
    grad_x = spread(0.0)
    fill(work, grad_shares, t.width, 0.0)
    for k in range(t.starts[1]):
        point = x * t.rules[k, 0]
        value, slope = _integrand(t, w, work, c, point, True)
        grad_x += grad_y * t.rules[k, 1] * value
        grad_value = grad_y * x * t.rules[k, 1]
        if k == 0:  # the integrand at x is the slope
            grad_value += grad_log / value
        store(work, c, grad_value * slope)
        grad_rows = c
        rows = 1
        for layer in range(t.layers - 1, -1, -1):
            values = _values(t, c, layer)
            _layer_backward(w, grad, _layer_start(t, layer + 1), rows, t.width, work, grad_rows, values)
            for j in range(t.width):
                store(work, values + j, load(work, values + j) * load(work, values + t.width + j))
            grad_rows = values
            rows = t.width
        for j in range(t.width):
            grad_u = load(work, grad_rows + j)
            add(work, grad_shares + j, grad_u)
            grad[np.uint64(j)] += total(grad_u * point)
            grad_x += w[np.uint64(j)] * t.rules[k, 0] * grad_u
    _layer_backward(w, grad, t.width, t.width, t.conditions - 1, work, grad_shares, c + 1)
    store(work, c, grad_y)
    return grad_x
