"""The fused operations, as differentiable torch functions that run on the tensors' device.

A function named `*_vjp` returns its values and a pullback, which maps their gradients to those of its operands.
Both are called with autograd off.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol, cast

import torch
from torch import Tensor

from bnflow_cli.kernels import adam
from bnflow_cli.kernels.cells import CellTerms
from bnflow_cli.kernels.fields import FieldTables
from bnflow_cli.kernels.layout import Indices, Layout, PathTables
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.kernels.steps import StepTables

# From the gradients of a flow's value and log-diagonal to those of its parameters, its input and its context.
Pullback = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
Vjp = tuple[Tensor, Tensor, Pullback]


class Launchers(Protocol):
    """A device's way to run the stack's kernels. Tensors are contiguous float32; weights and memos are its own."""

    Adam: type[adam.Adam]

    def constrain(self, layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> tuple[Any, Any]:
        """Return the bounded weights and a memo. Power iteration keeps its step in `vectors` only with a `nudge`."""

    def constrain_backward(self, layout: Layout, memo: Any, grad_weights: Any) -> Tensor:
        """Return the parameters' gradient."""

    def forward(
        self, layout: Layout, weights: Any, x: Tensor, context: Tensor, save: bool
    ) -> tuple[Tensor, Tensor, Any]:
        """Return the value, each node's log-diagonal and, with `save`, a memo."""

    def backward(
        self, layout: Layout, weights: Any, memo: Any, grad_y: Tensor, grad_log_diag: Tensor
    ) -> tuple[Any, Tensor, Tensor]:
        """Return the gradients of the weights, of x and of the context."""

    def iterate(
        self, layout: Layout, weights: Any, y: Tensor, context: Tensor, count: int, alpha: float, newton: bool
    ) -> Tensor:
        """Return the inverse by a fixed number of steps."""

    def solve(self, layout: Layout, weights: Any, y: Tensor, context: Tensor) -> Tensor:
        """Return the exact inverse, with NaN where it found none."""


@cache
def _kernels(name: str) -> ModuleType:
    """Load a file of kernels on first use, as numba and Triton are slow to import."""
    return import_module(f"bnflow_cli.kernels.{name}")


def launchers(on_cuda: bool) -> Launchers:
    """Return the launchers of the GPU or of the CPU."""
    return cast(Launchers, _kernels("cuda.launch" if on_cuda else "cpu.launch"))


def _checked(size: int, inputs: int, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The kernels index raw memory, so a wrong shape or type must not reach them."""
    rows = x.shape[0]
    if x.shape != (rows, size) or context.shape != (rows, inputs - size):
        raise ValueError(
            f"Expected rows of {size} nodes and {inputs - size} context values, "
            f"got {tuple(x.shape)} and {tuple(context.shape)}."
        )
    if not parameters.dtype == x.dtype == context.dtype == torch.float32:
        raise TypeError("The fused kernels take float32. The reference back end takes other types.")
    return parameters.contiguous(), x.contiguous(), context.contiguous()


def residual_stack_vjp(
    layout: Layout,
    parameters: Tensor,
    vectors: Tensor,
    nudge: Tensor | None,
    x: Tensor,
    context: Tensor,
    save: bool = True,
) -> Vjp:
    """Run x through every block. Without `save`, the pullback must not be called."""
    device = launchers(x.is_cuda)
    parameters, x, context = _checked(layout.tables.size, layout.tables.inputs, parameters, x, context)
    weights, bound_memo = device.constrain(layout, parameters, vectors, nudge)
    y, log_diag, memo = device.forward(layout, weights, x, context, save)

    def pullback(grad_y: Tensor, grad_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        by_weights, by_x, by_context = device.backward(
            layout, weights, memo, grad_y.contiguous(), grad_log_diag.contiguous()
        )
        return device.constrain_backward(layout, bound_memo, by_weights), by_x, by_context

    return y, log_diag, pullback


class Differentiable(torch.autograd.Function):
    """Gives autograd a function `vjp(parameters, x, context)`."""

    @staticmethod
    def forward(ctx: Any, vjp: Callable[..., Vjp], *operands: Tensor) -> tuple[Tensor, Tensor]:
        """Return the two values, and keep the pullback."""
        y, log_diag, ctx.pullback = vjp(*operands)
        return y, log_diag

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_y: Tensor, grad_log_diag: Tensor) -> tuple[Tensor | None, ...]:
        """Call the pullback."""
        return None, *ctx.pullback(grad_y, grad_log_diag)


def residual_stack(
    layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None, x: Tensor, context: Tensor
) -> tuple[Tensor, Tensor]:
    """Run x through every block, and return the value and each node's log-diagonal of the Jacobian."""
    if not torch.is_grad_enabled():
        return residual_stack_vjp(layout, parameters, vectors, nudge, x, context, save=False)[:2]

    def vjp(parameters: Tensor, x: Tensor, context: Tensor) -> Vjp:
        return residual_stack_vjp(layout, parameters, vectors, nudge, x, context)

    return Differentiable.apply(vjp, parameters, x, context)


def residual_stack_inverse(
    layout: Layout, parameters: Tensor, vectors: Tensor, y: Tensor, context: Tensor, iteration: Iteration | None
) -> Tensor:
    """Invert the stack by the iteration or, without one, exactly. Autograd must be off."""
    device = launchers(y.is_cuda)
    parameters, y, context = _checked(layout.tables.size, layout.tables.inputs, parameters, y, context)
    weights, _ = device.constrain(layout, parameters, vectors, None)
    if iteration is None:
        return device.solve(layout, weights, y, context)
    return device.iterate(layout, weights, y, context, *iteration)


def residual_stack_complete(
    layout: Layout, parameters: Tensor, vectors: Tensor, path: PathTables, x: Tensor, y: Tensor, order: Indices
) -> Tensor:
    """Fill x's NaN cells from y, in `order`, for a stack on the CPU that maps the residuals of its context."""
    cpu = _kernels("cpu.launch")
    parameters, y, x = _checked(layout.tables.size, layout.tables.inputs, parameters, y, x)
    weights, _ = cpu.constrain(layout, parameters, vectors, None)
    return cpu.complete(layout, weights, y, x, order, path)


def path_residuals(path: PathTables, x: Tensor, inputs: Tensor) -> Tensor:
    """Return what a linear path leaves of x, on the CPU."""
    return _kernels("cpu.linear").residuals(path, x, inputs)


def path_weight_gradient(path: PathTables, inputs: Tensor, by_residuals: Tensor) -> Tensor:
    """Pull the gradient of those residuals back to the path's weights."""
    return _kernels("cpu.linear").weight_gradient(path, inputs, by_residuals)


def cell_terms(y: Tensor, log_diag: Tensor, low: Tensor, high: Tensor, degrees: float) -> CellTerms:
    """Do as `cells.cell_terms` does, on the CPU."""
    return _kernels("cpu.cells").cell_terms(y, log_diag, low, high, degrees)


def step_vjp(step: StepTables, parameters: Tensor, x: Tensor, context: Tensor) -> Vjp:
    """Run a graphical step on the CPU."""
    operands = _checked(len(step.plan.order), step.plan.inputs, parameters, x, context)
    return _kernels("cpu.graphical").vjp(step, *operands)


def step_complete(step: StepTables, parameters: Tensor, x: Tensor, y: Tensor, context: Tensor) -> Tensor:
    """Fill x's NaN cells from y, for a graphical step on the CPU."""
    operands = _checked(len(step.plan.order), step.plan.inputs, parameters, x, context)
    _, y, _ = _checked(len(step.plan.order), step.plan.inputs, parameters, y, context)
    return _kernels("cpu.graphical").complete(step, *operands, y)


def integrate(
    field: FieldTables, tolerance: float, by_row: bool, trace: bool, parameters: Tensor, x: Tensor, context: Tensor
) -> Vjp:
    """Integrate SCCNF's field on the CPU: forwards if `trace` is set, and otherwise backwards."""
    operands = _checked(field.size, field.inputs, parameters, x, context)
    return _kernels("cpu.ode").solve(field, tolerance, by_row, trace, *operands)


def _as_stack(
    layout: Layout, parameters: Tensor, inputs: Tensor
) -> tuple[Layout, Tensor, Tensor, None, Tensor, Tensor]:
    """A plain network is one unbounded block at x = 0, with its inputs as the context."""
    no_vectors = inputs.new_empty(1, 2, 0)
    return layout, parameters, no_vectors, None, inputs.new_zeros(inputs.shape[0], layout.tables.size), inputs


def masked_mlp(layout: Layout, parameters: Tensor, inputs: Tensor) -> Tensor:
    """Run a masked network of one hidden layer."""
    return residual_stack(*_as_stack(layout, parameters, inputs))[0]


def masked_mlp_vjp(
    layout: Layout, parameters: Tensor, inputs: Tensor
) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]:
    """Return its value, and a pullback to the gradients of the parameters and the inputs."""
    value, unused, pullback = residual_stack_vjp(*_as_stack(layout, parameters, inputs))
    return value, lambda gradient: pullback(gradient, unused)[::2]
