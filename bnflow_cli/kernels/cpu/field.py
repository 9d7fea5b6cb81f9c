"""SCCNF's vector field and its trace, and their backward pass.

`work` starts with RUNS runs of a slot for each input and unit. A unit's tangent is its derivative by the node that
owns it, so the outputs' tangents are the Jacobian's diagonal. `cosines` holds cos(pi k time) for each term k.
"""

import math
from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.lanes import add, fill, helper, load, spread, store, subroutine, total
from bnflow_cli.kernels.cpu.stack import activate
from bnflow_cli.kernels.fields import FieldTables
from bnflow_cli.kernels.layout import ACTIVATIONS

TANH = ACTIVATIONS.index("tanh")
# Each run's number. The sums are a unit's weighted values and tangents, before its gate.
VALUE, TANGENT, SUM, TANGENT_SUM, GRAD_VALUE, GRAD_TANGENT, RUNS = range(7)


@helper
def _at_time(f: FieldTables, w: Any, cosines: Any, first: int, stride: int) -> Any:
    """Sum the cosine series whose coefficients start at w[first] and lie `stride` apart."""
    value = np.float32(0)
    for k in range(f.terms):
        value += cosines[k] * w[np.uint64(first + k * stride)]
    return value


@subroutine
def evaluate(f: FieldTables, w: Any, work: Any, cosines: Any, time: Any, trace: bool) -> None:
    """Compute every unit's value from the inputs' and, with `trace`, its tangent and sums. It fills `cosines`."""
    n = f.units
    outputs = f.units - f.size
    edges = len(f.parent)
    for k in range(f.terms):
        cosines[k] = math.cos(math.pi * k * time)
    for unit in range(f.inputs, n):
        gate = np.float32(1) + time * w[f.places[unit, 1]]
        weighted = spread(0.0)
        for link in range(f.links[unit], f.links[unit + 1]):
            weighted += w[f.weight[link]] * load(work, f.source[link])
        bias = w[f.places[unit, 0]] + time * w[f.places[unit, 2]]
        value = weighted * gate + bias
        slope = spread(1.0)
        if unit < outputs:
            value, slope, _ = activate(TANH, value)
        store(work, unit, value)
        if trace:
            tangents = spread(0.0)
            for link in range(f.links[unit], f.links[unit + 1]):
                if f.same_owner[link]:
                    tangents += w[f.weight[link]] * load(work, TANGENT * n + f.source[link])
            store(work, TANGENT * n + unit, tangents * gate * slope)
            store(work, SUM * n + unit, weighted)
            store(work, TANGENT_SUM * n + unit, tangents)
    for i in range(f.size):  # the linear path
        value = load(work, outputs + i) + _at_time(f, w, cosines, f.linear + f.terms * edges + i, f.size)
        for edge in range(f.edges[i], f.edges[i + 1]):
            weight = np.float32(f.gain) * _at_time(f, w, cosines, f.linear + edge, edges)
            value += weight * load(work, f.parent[edge])
            if trace and f.parent[edge] == i:
                add(work, TANGENT * n + outputs + i, spread(weight))
        store(work, outputs + i, value)


@helper
def backward(f: FieldTables, w: Any, grad: Any, work: Any, cosines: Any, time: Any) -> None:
    """Add to `grad` and to the inputs' GRAD_VALUE, given the outputs' GRAD_VALUE and GRAD_TANGENT.

    `evaluate` must have run with a trace, at the same time and inputs.
    """
    n = f.units
    outputs = f.units - f.size
    edges = len(f.parent)
    fill(work, GRAD_VALUE * n + f.inputs, outputs - f.inputs, 0.0)
    fill(work, GRAD_TANGENT * n + f.inputs, outputs - f.inputs, 0.0)
    for i in range(f.size):  # the linear path
        grad_value = load(work, GRAD_VALUE * n + outputs + i)
        grad_bias = total(grad_value)
        for k in range(f.terms):
            grad[f.linear + f.terms * edges + k * f.size + i] += cosines[k] * grad_bias
        for edge in range(f.edges[i], f.edges[i + 1]):
            grad_weight = total(grad_value * load(work, f.parent[edge]))
            if f.parent[edge] == i:
                grad_weight += total(load(work, GRAD_TANGENT * n + outputs + i))
            for k in range(f.terms):
                grad[f.linear + k * edges + edge] += np.float32(f.gain) * cosines[k] * grad_weight
            linear_weight = f.gain * _at_time(f, w, cosines, f.linear + edge, edges)
            add(work, GRAD_VALUE * n + f.parent[edge], linear_weight * grad_value)
    for unit in range(n - 1, f.inputs - 1, -1):
        gate = np.float32(1) + time * w[f.places[unit, 1]]
        tangents = load(work, TANGENT_SUM * n + unit)
        grad_value = load(work, GRAD_VALUE * n + unit)
        grad_tangent = load(work, GRAD_TANGENT * n + unit)
        if unit < outputs:
            value = load(work, unit)
            grad_tangent *= 1.0 - value * value
            grad_value = grad_value * (1.0 - value * value) - 2.0 * gate * value * tangents * grad_tangent
        grad_bias = total(grad_value)
        grad[f.places[unit, 0]] += grad_bias
        grad[f.places[unit, 1]] += time * total(grad_value * load(work, SUM * n + unit) + grad_tangent * tangents)
        grad[f.places[unit, 2]] += time * grad_bias
        for link in range(f.links[unit], f.links[unit + 1]):
            source = f.source[link]
            weight = gate * w[f.weight[link]]
            grad_weight = grad_value * load(work, source)
            add(work, GRAD_VALUE * n + source, weight * grad_value)
            if f.same_owner[link]:
                grad_weight += grad_tangent * load(work, TANGENT * n + source)
                add(work, GRAD_TANGENT * n + source, weight * grad_tangent)
            grad[f.weight[link]] += gate * total(grad_weight)
