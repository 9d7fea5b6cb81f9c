"""From parameters to the weights that the stack runs on: bounded, and with the sharpness folded in.

A bound measures each group of weights (a matrix, or the units that a node owns) and shrinks the group by
limit / measure where that is below 1. `slopes` takes each measure's derivative by the parameters. `p` is one block's
row of parameters, and `groups` and `unit` are the layout's `groups` and `unit_of_weight`.
"""

import math
from typing import Any

import numpy as np

from bnflow_cli.kernels.cpu.lanes import LANES, dot, helper, kernel
from bnflow_cli.kernels.layout import DIAGONAL, SPECTRAL, STEEPEST_DESCENT, BlockTables


@helper
def spectral_norm(t: BlockTables, p: Any, unit: Any, first: int, last: int, work: Any, slopes: Any) -> Any:
    """Estimate the norm of the matrix in p[first:last] by one step of power iteration, and write its `slopes`.

    The step goes from the vector in work[0] to that in work[1]. Weights from the context do not count.
    """
    vector = work[0]
    right = work[1]
    left = work[2]
    for j in range(len(left)):
        left[j] = 0
        right[j] = 0
    for weight in range(first, last):
        left[unit[weight]] += p[weight] * vector[t.node[weight]]
    for weight in range(first, last):
        right[t.node[weight]] += p[weight] * left[unit[weight]]
    for i in range(t.size, t.inputs):
        right[i] = 0
    left_norm = math.sqrt(dot(left, left) + 1e-30)
    right_norm = math.sqrt(dot(right, right) + 1e-30)
    for j in range(len(left)):
        left[j] *= np.float32(1 / left_norm)
        right[j] *= np.float32(1 / right_norm)
    for weight in range(first, last):
        slopes[weight] = left[unit[weight]] * right[t.node[weight]]
    return right_norm / left_norm


@helper
def steepest_descent(t: BlockTables, p: Any, k: int, slopes: Any) -> Any:
    """Return the most that the k-th node's units can subtract from its diagonal, and write its `slopes`."""
    descent = 0.0
    for unit in range(t.owned[k], t.owned[k + 1]):
        into = t.reads[unit]
        out = t.writes[unit]
        worst = STEEPEST_DESCENT if p[into] * p[out] > 0 else -1.0
        descent += worst * p[into] * p[out]
        slopes[into] = worst * p[out]
        slopes[out] = worst * p[into]
    return descent


@helper
def sharpness(t: BlockTables, p: Any) -> Any:
    """Return the activation's sharpness: the softplus of its parameter, or 1 if it has none."""
    return np.float32(np.logaddexp(0.0, p[t.sharpness]) if t.sharpness else 1.0)


@kernel
def constrain(
    t: BlockTables,
    groups: Any,
    unit: Any,
    parameters: Any,
    vectors: Any,
    nudge: Any,
    weights: Any,
    slopes: Any,
    measures: Any,
) -> None:
    """Write each block's `weights`, and the `measures` of its groups and their `slopes` for the backward pass.

    `vectors` is [blocks, 2, nodes], and keeps the power iteration's step only if `nudge` is not empty. `measures`
    has a last column that stands for no group.
    """
    slots = max(t.hidden, t.inputs) // LANES + 1
    work = np.zeros((3, slots * LANES), np.float32)
    factors = np.ones(measures.shape[1], np.float32)
    for b in range(len(parameters)):
        p = parameters[b]
        w = weights[b]
        if t.bound == SPECTRAL:
            for side in range(2):
                starts = t.writes if side else t.reads
                for i in range(t.size):
                    work[0, i] = vectors[b, side, i] + (nudge[b, side, i] if len(nudge) else np.float32(0))
                measures[b, side] = spectral_norm(t, p, unit, starts[0], starts[-1], work, slopes[b])
                if len(nudge):
                    for i in range(t.size):
                        vectors[b, side, i] = work[1, i]
        elif t.bound == DIAGONAL:
            for k in range(t.size):
                measures[b, t.order[k]] = steepest_descent(t, p, k, slopes[b])
        for group in range(len(factors) - 1):
            factors[group] = t.limit / max(measures[b, group], t.limit)
        sharp = sharpness(t, p)
        for j in range(t.writes[0]):
            w[j] = p[j] * factors[groups[0, j]] * sharp
        for j in range(t.writes[0], t.writes[-1]):
            w[j] = p[j] * factors[groups[0, j]] * (np.float32(1) / sharp)
        for j in range(np.uint32(t.hidden_bias), np.uint32(t.length)):
            w[j] = p[j] * sharp if j < t.output_bias else p[j]
        if t.scale:
            for i in range(t.size):
                w[t.scale + i] = math.exp(p[t.scale + i])


@kernel
def constrain_backward(
    t: BlockTables, groups: Any, parameters: Any, weights: Any, slopes: Any, measures: Any, grad: Any
) -> None:
    """Turn `grad` from the weights' gradient into the parameters', in place, given what `constrain` wrote.

    A group's moment is the sum of its weights times their gradients.
    """
    factors = np.ones(measures.shape[1], np.float32)
    moments = np.empty(measures.shape[1], np.float32)
    for b in range(len(parameters)):
        p = parameters[b]
        w = weights[b]
        g = grad[b]
        moments[:] = 0
        # Weights of one group lie in runs, so the sum stays in a register until the group changes.
        running = np.float32(0)
        current = np.uint32(0)
        grad_log_sharpness = np.float32(0)
        for j in range(t.writes[-1]):
            if groups[0, j] != current:
                moments[current] += running
                running = np.float32(0)
                current = groups[0, j]
            running += g[j] * w[j]
            grad_log_sharpness += g[j] * w[j] if j < t.writes[0] else -g[j] * w[j]
        moments[current] += running
        moments[-1] = 0
        for group in range(len(factors) - 1):
            factors[group] = t.limit / max(measures[b, group], t.limit)
            moments[group] = moments[group] / measures[b, group] if measures[b, group] > t.limit else 0
        sharp = sharpness(t, p)
        for j in range(t.writes[-1]):
            folded = sharp if j < t.writes[0] else np.float32(1) / sharp
            g[j] = g[j] * factors[groups[0, j]] * folded - moments[groups[1, j]] * slopes[b, j]
        for j in range(np.uint32(t.hidden_bias), np.uint32(t.output_bias)):
            grad_log_sharpness += g[j] * w[j]
            g[j] *= sharp
        if t.scale:
            for i in range(t.size):
                g[t.scale + i] *= w[t.scale + i]
        if t.sharpness:
            g[t.sharpness] = grad_log_sharpness / sharp / (1 + math.exp(-p[t.sharpness]))
