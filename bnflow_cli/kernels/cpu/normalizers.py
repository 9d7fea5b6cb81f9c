"""What a step's kernels ask of a normalizer: `forward`, `inverse` and `backward`.

Each takes the normalizer's tables `t`, whose type picks the code, so that only that code is compiled. `w` is the
step's row of parameters, and `backward` adds to their gradient `grad`. The node's conditions are in the slots from
`c`, and the normalizer's scratch slots follow them.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from bnflow_cli.kernels import steps
from bnflow_cli.kernels.cpu import integral, spline
from bnflow_cli.kernels.cpu.lanes import HELPER, helper, load, spread, store, total, wide_exp


class _Affine:
    """The code for `steps.AffineTables`."""

    @helper
    def forward(t: Any, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
        """Return the value and the log-slope."""
        return load(work, c) + x * wide_exp(load(work, c + 1)), load(work, c + 1)

    @helper
    def inverse(t: Any, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
        """Return the x that gives y."""
        return (y - load(work, c)) * wide_exp(0.0 - load(work, c + 1))

    @helper
    def backward(t: Any, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, grad_y: Any, grad_log: Any) -> Any:
        """Return x's gradient, and put the conditions' gradients in their place."""
        grad_x = grad_y * wide_exp(load(work, c + 1))
        store(work, c, grad_y)
        store(work, c + 1, grad_x * x + grad_log)
        return grad_x


class _Standard:
    """The code for `steps.StandardTables`."""

    @helper
    def forward(t: Any, w: Any, work: Any, c: int, node: int, x: Any) -> Any:
        """Return the value and the log-slope."""
        return (x - load(work, c)) * math.exp(-w[node]), spread(-w[node])

    @helper
    def inverse(t: Any, w: Any, work: Any, c: int, node: int, y: Any) -> Any:
        """Return the x that gives y."""
        return load(work, c) + y * math.exp(w[node])

    @helper
    def backward(t: Any, w: Any, grad: Any, work: Any, c: int, node: int, x: Any, grad_y: Any, grad_log: Any) -> Any:
        """Return x's gradient, and put the conditions' gradients in their place."""
        grad_x = grad_y * math.exp(-w[node])
        grad[node] -= total(grad_x * (x - load(work, c)) + grad_log)
        store(work, c, 0.0 - grad_x)
        return grad_x


_CODE = {
    steps.AffineTables: _Affine,
    steps.StandardTables: _Standard,
    steps.SplineTables: spline,
    steps.IntegralTables: integral,
}


def _dispatch(name: str) -> Callable[..., Any]:
    """Make a function that compiles to the function `name` of the normalizer whose tables it is given."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError("only compiled code can call this")

    @overload(function, jit_options=HELPER, strict=False)
    def choose(tables: Any, *others: Any) -> Any:
        return getattr(_CODE[tables.instance_class], name).py_func

    return function


forward = _dispatch("forward")
inverse = _dispatch("inverse")
backward = _dispatch("backward")
