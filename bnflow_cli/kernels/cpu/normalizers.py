"""What a step's kernels ask of a normalizer. The type of its shape picks the code, so only that is compiled.

Each function finds the node's conditions in the slots from `c`. `apply` gives the value and the log-slope, and
`undo` the inverse. `pull` gives x's gradient, and puts the conditions' gradients in their place.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from bnflow_cli.kernels import steps
from bnflow_cli.kernels.cpu import integral, spline
from bnflow_cli.kernels.cpu.lanes import HELPER, helper, load, spread, store, total, wide_exp


class _Affine:
    @helper
    def apply(s: Any, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
        return load(work, c) + x * wide_exp(load(work, c + 1)), load(work, c + 1)

    @helper
    def undo(s: Any, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
        return (y - load(work, c)) * wide_exp(0.0 - load(work, c + 1))

    @helper
    def pull(s: Any, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, by_y: Any, by_log: Any) -> Any:
        by_x = by_y * wide_exp(load(work, c + 1))
        store(work, c, by_y)
        store(work, c + 1, by_x * x + by_log)
        return by_x


class _Standard:
    @helper
    def apply(s: Any, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
        return (x - load(work, c)) * math.exp(-w[node]), spread(-w[node])

    @helper
    def undo(s: Any, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
        return load(work, c) + y * math.exp(w[node])

    @helper
    def pull(s: Any, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, by_y: Any, by_log: Any) -> Any:
        by_x = by_y * math.exp(-w[node])
        grad[node] -= total(by_x * (x - load(work, c)) + by_log)
        store(work, c, 0.0 - by_x)
        return by_x


_CODE = {steps.Affine: _Affine, steps.Standard: _Standard, steps.Spline: spline, steps.Integral: integral}


def _by_shape(name: str) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        raise NotImplementedError("only compiled code can call this")

    @overload(function, jit_options=HELPER, strict=False)
    def choose(shape: Any, *others: Any) -> Any:
        return getattr(_CODE[shape.instance_class], name).py_func

    return function


apply, undo, pull = map(_by_shape, ("apply", "undo", "pull"))
