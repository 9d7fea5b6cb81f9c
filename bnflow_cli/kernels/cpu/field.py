"""SCCNF's vector field and its trace, and their backward pass.

`work` starts with RUNS runs of a slot for each input and unit.
"""

import math
from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.lanes import add, helper, load, spread, store, subroutine, total
from bnflow_cli.kernels.cpu.stack import activate
from bnflow_cli.kernels.fields import Field
from bnflow_cli.kernels.layout import ACTIVATIONS

TANH = ACTIVATIONS.index("tanh")
# Each run's number. The sums are a unit's weighted values and tangents, before its gate.
VALUE, TANGENT, SUM, TANGENT_SUM, BY_VALUE, BY_TANGENT, RUNS = range(7)


@helper
def _at_time(f: Field, w: Any, waves: Any, first: int, stride: int) -> Any:
    value = np.float32(0)
    for k in range(f.terms):
        value += waves[k] * w[np.uint64(first + k * stride)]
    return value


@subroutine
def evaluate(f: Field, w: Any, work: Any, waves: Any, t: Any, trace: bool) -> None:
    """From the inputs' values to the outputs' values and, with `trace`, tangents."""
    n, outputs, edges = f.units, f.units - f.size, len(f.parent)
    for k in range(f.terms):
        waves[k] = math.cos(math.pi * k * t)
    for unit in range(f.inputs, n):
        gate, weighted = np.float32(1) + t * w[f.places[unit, 1]], spread(0.0)
        for link in range(f.links[unit], f.links[unit + 1]):
            weighted += w[f.weight[link]] * load(work, f.source[link])
        value, slope = weighted * gate + (w[f.places[unit, 0]] + t * w[f.places[unit, 2]]), spread(1.0)
        if unit < outputs:
            value, slope, _ = activate(TANH, value)
        store(work, unit, value)
        if trace:
            tangents = spread(0.0)
            for link in range(f.links[unit], f.links[unit + 1]):
                if f.own[link]:
                    tangents += w[f.weight[link]] * load(work, TANGENT * n + f.source[link])
            store(work, TANGENT * n + unit, tangents * gate * slope)
            store(work, SUM * n + unit, weighted)
            store(work, TANGENT_SUM * n + unit, tangents)
    for i in range(f.size):
        value = load(work, outputs + i) + _at_time(f, w, waves, f.linear + f.terms * edges + i, f.size)
        for edge in range(f.edges[i], f.edges[i + 1]):
            weight = np.float32(f.gain) * _at_time(f, w, waves, f.linear + edge, edges)
            value += weight * load(work, f.parent[edge])
            if trace and f.parent[edge] == i:
                add(work, TANGENT * n + outputs + i, spread(weight))
        store(work, outputs + i, value)


@helper
def pull(f: Field, w: Any, grad: Any, work: Any, waves: Any, t: Any) -> None:
    """After `evaluate`: from the outputs' BY_VALUE and BY_TANGENT, add to `grad` and to the inputs' BY_VALUE."""
    n, outputs, edges = f.units, f.units - f.size, len(f.parent)
    for unit in range(f.inputs, outputs):
        store(work, BY_VALUE * n + unit, spread(0.0))
        store(work, BY_TANGENT * n + unit, spread(0.0))
    for i in range(f.size):
        by_value = load(work, BY_VALUE * n + outputs + i)
        by_bias = total(by_value)
        for k in range(f.terms):
            grad[f.linear + f.terms * edges + k * f.size + i] += waves[k] * by_bias
        for edge in range(f.edges[i], f.edges[i + 1]):
            by_weight = total(by_value * load(work, f.parent[edge]))
            if f.parent[edge] == i:
                by_weight += total(load(work, BY_TANGENT * n + outputs + i))
            for k in range(f.terms):
                grad[f.linear + k * edges + edge] += np.float32(f.gain) * waves[k] * by_weight
            add(work, BY_VALUE * n + f.parent[edge], f.gain * _at_time(f, w, waves, f.linear + edge, edges) * by_value)
    for unit in range(n - 1, f.inputs - 1, -1):
        gate, tangents = np.float32(1) + t * w[f.places[unit, 1]], load(work, TANGENT_SUM * n + unit)
        by_value, by_tangent = load(work, BY_VALUE * n + unit), load(work, BY_TANGENT * n + unit)
        if unit < outputs:
            value = load(work, unit)
            by_tangent *= 1.0 - value * value
            by_value = by_value * (1.0 - value * value) - 2.0 * gate * value * tangents * by_tangent
        by_bias = total(by_value)
        grad[f.places[unit, 0]] += by_bias
        grad[f.places[unit, 1]] += t * total(by_value * load(work, SUM * n + unit) + by_tangent * tangents)
        grad[f.places[unit, 2]] += t * by_bias
        for link in range(f.links[unit], f.links[unit + 1]):
            source, weight = f.source[link], gate * w[f.weight[link]]
            by_weight = by_value * load(work, source)
            add(work, BY_VALUE * n + source, weight * by_value)
            if f.own[link]:
                by_weight += by_tangent * load(work, TANGENT * n + source)
                add(work, BY_TANGENT * n + source, weight * by_tangent)
            grad[f.weight[link]] += gate * total(by_weight)
