"""From parameters to the weights that the stack runs on: bounded, and with the sharpness folded in.

A bound measures each group of weights (a matrix, or a node's own units) and shrinks the group by
limit / measure where that is below 1. `slopes` takes each measure's derivative by the parameters.
"""

import math
from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.lanes import LANES, dot, helper, kernel
from bnflow_cli.kernels.layout import DIAGONAL, SPECTRAL, STEEPEST_DESCENT, Tables


@helper
def spectral_norm(t: Tables, p: Any, unit: Any, first: int, last: int, work: Any, slopes: Any) -> Any:
    """One step of power iteration on the weights first:last, from the vector in work[0] to that in work[1]."""
    vector, right, left = work[0], work[1], work[2]
    for j in range(len(left)):
        left[j] = right[j] = 0
    for weight in range(first, last):
        left[unit[weight]] += p[weight] * vector[t.node[weight]]
    for weight in range(first, last):
        right[t.node[weight]] += p[weight] * left[unit[weight]]
    for i in range(t.size, t.inputs):
        right[i] = 0
    left_norm, right_norm = math.sqrt(dot(left, left) + 1e-30), math.sqrt(dot(right, right) + 1e-30)
    for j in range(len(left)):
        left[j] *= np.float32(1 / left_norm)
        right[j] *= np.float32(1 / right_norm)
    for weight in range(first, last):
        slopes[weight] = left[unit[weight]] * right[t.node[weight]]
    return right_norm / left_norm


@helper
def diagonal_load(t: Tables, p: Any, k: int, slopes: Any) -> Any:
    """The most that the k-th node's own units can subtract from its diagonal."""
    load = 0.0
    for unit in range(t.owned[k], t.owned[k + 1]):
        into, out = t.reads[unit], t.writes[unit]
        worst = STEEPEST_DESCENT if p[into] * p[out] > 0 else -1.0
        load += worst * p[into] * p[out]
        slopes[into], slopes[out] = worst * p[out], worst * p[into]
    return load


@helper
def sharpness(t: Tables, p: Any) -> Any:
    return np.float32(np.logaddexp(0.0, p[t.sharpness]) if t.sharpness else 1.0)


@kernel
def constrain(
    t: Tables,
    groups: Any,
    unit: Any,
    parameters: Any,
    vectors: Any,
    nudge: Any,
    weights: Any,
    slopes: Any,
    measures: Any,
) -> None:
    """groups[0] is the group that shrinks each weight; the last group stands for none."""
    work = np.zeros((3, (max(t.hidden, t.inputs) // LANES + 1) * LANES), np.float32)
    factors = np.ones(measures.shape[1], np.float32)
    for b in range(len(parameters)):
        p, w = parameters[b], weights[b]
        if t.bound == SPECTRAL:
            for side in range(2):
                starts = t.writes if side else t.reads
                for i in range(t.size):
                    work[0, i] = vectors[b, side, i] + (nudge[b, side, i] if len(nudge) else np.float32(0))
                measures[b, side] = spectral_norm(t, p, unit, starts[0], starts[-1], work, slopes[b])
                for i in range(t.size if len(nudge) else 0):
                    vectors[b, side, i] = work[1, i]
        elif t.bound == DIAGONAL:
            for k in range(t.size):
                measures[b, t.order[k]] = diagonal_load(t, p, k, slopes[b])
        for group in range(len(factors) - 1):
            factors[group] = t.limit / max(measures[b, group], t.limit)
        sharp = sharpness(t, p)
        for j in range(t.writes[0]):
            w[j] = p[j] * factors[groups[0, j]] * sharp
        for j in range(t.writes[0], t.writes[-1]):
            w[j] = p[j] * factors[groups[0, j]] * (np.float32(1) / sharp)
        for j in range(np.uint32(t.hidden_bias), np.uint32(t.length)):
            w[j] = p[j] * sharp if j < t.output_bias else p[j]
        for i in range(t.size if t.scale else 0):
            w[t.scale + i] = math.exp(p[t.scale + i])


@kernel
def constrain_backward(
    t: Tables, groups: Any, parameters: Any, weights: Any, slopes: Any, measures: Any, grad: Any
) -> None:
    """Turn `grad` from the weights' gradient into the parameters'. groups[1] is the measure that each moves."""
    factors, pulls = np.ones(measures.shape[1], np.float32), np.empty(measures.shape[1], np.float32)
    for b in range(len(parameters)):
        p, w, g = parameters[b], weights[b], grad[b]
        pulls[:] = 0
        # Weights of one group lie in runs, so the sum stays in a register until the group changes.
        moments, current, by_log_sharpness = np.float32(0), np.uint32(0), np.float32(0)
        for j in range(t.writes[-1]):
            if groups[0, j] != current:
                pulls[current] += moments
                moments, current = np.float32(0), groups[0, j]
            moments += g[j] * w[j]
            by_log_sharpness += g[j] * w[j] if j < t.writes[0] else -g[j] * w[j]
        pulls[current] += moments
        pulls[-1] = 0
        for group in range(len(factors) - 1):
            factors[group] = t.limit / max(measures[b, group], t.limit)
            pulls[group] = pulls[group] / measures[b, group] if measures[b, group] > t.limit else 0
        sharp = sharpness(t, p)
        for j in range(t.writes[-1]):
            folded = sharp if j < t.writes[0] else np.float32(1) / sharp
            g[j] = g[j] * factors[groups[0, j]] * folded - pulls[groups[1, j]] * slopes[b, j]
        for j in range(np.uint32(t.hidden_bias), np.uint32(t.output_bias)):
            by_log_sharpness += g[j] * w[j]
            g[j] *= sharp
        for i in range(t.size if t.scale else 0):
            g[t.scale + i] *= w[t.scale + i]
        if t.sharpness:
            g[t.sharpness] = by_log_sharpness / sharp / (1 + math.exp(-p[t.sharpness]))
