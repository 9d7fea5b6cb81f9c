"""The fused operations, as differentiable torch functions that run on the tensors' device."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import torch
from torch import Tensor

from bnflow_cli.kernels import adam
from bnflow_cli.kernels.fields import Field
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.kernels.steps import Step

Pullback = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]


class Backend(Protocol):
    """A device's launchers. Tensors are contiguous float32; weights and memos are the back end's own."""

    Adam: type[adam.Adam]

    def base_nll(self, y: Tensor, log_diag: Tensor, degrees: float) -> tuple[Tensor, Tensor, Tensor]:
        """As `reference.base_nll`."""

    def constrain(self, layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> tuple[Any, Any]:
        """The bounded weights, and a memo. Power iteration keeps its step in `vectors` only with a `nudge`."""

    def constrain_backward(self, layout: Layout, memo: Any, grad_weights: Any) -> Tensor:
        """The parameters' gradient."""

    def forward(
        self, layout: Layout, weights: Any, x: Tensor, context: Tensor, save: bool
    ) -> tuple[Tensor, Tensor, Any]:
        """The value, each node's log-diagonal and, with `save`, a memo."""

    def backward(
        self, layout: Layout, weights: Any, memo: Any, grad_y: Tensor, grad_log_diag: Tensor
    ) -> tuple[Any, Tensor, Tensor]:
        """The gradients of the weights, of x and of the context."""

    def iterate(
        self, layout: Layout, weights: Any, y: Tensor, context: Tensor, count: int, alpha: float, newton: bool
    ) -> Tensor:
        """The inverse by a fixed number of steps."""

    def solve(self, layout: Layout, weights: Any, y: Tensor, context: Tensor) -> Tensor:
        """The exact inverse; NaN where it found none."""


@cache
def _launchers(on_cuda: bool) -> Any:
    return import_module(f"bnflow_cli.kernels.{'cuda' if on_cuda else 'cpu'}.launch")


@cache
def _on_cpu(name: str) -> Any:
    """Loaded on first use, as numba is slow to import."""
    return import_module(f"bnflow_cli.kernels.cpu.{name}")


def backend_for(parameters: Tensor) -> Backend:
    return _launchers(parameters.is_cuda)


def _checked(size: int, inputs: int, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The kernels index raw memory, so a wrong shape or type must not reach them."""
    if x.shape[1:] != (size,) or context.shape != (x.shape[0], inputs - size):
        raise ValueError(
            f"Expected rows of {size} nodes and {inputs - size} context values, "
            f"got {tuple(x.shape)} and {tuple(context.shape)}."
        )
    if not parameters.dtype == x.dtype == context.dtype == torch.float32:
        raise TypeError("The fused kernels take float32. The reference back end takes other types.")
    return parameters.detach().contiguous(), x.detach().contiguous(), context.detach().contiguous()


def residual_stack_vjp(
    layout: Layout,
    parameters: Tensor,
    vectors: Tensor,
    nudge: Tensor | None,
    x: Tensor,
    context: Tensor,
    save: bool = True,
) -> tuple[Tensor, Tensor, Pullback]:
    """The value, the log-diagonal, and a function from their gradients to those of the parameters, x
    and the context. It leaves autograd out, which costs as much as the kernels on a small batch."""
    backend = backend_for(parameters)
    parameters, x, context = _checked(layout.tables.size, layout.tables.inputs, parameters, x, context)
    weights, bound_memo = backend.constrain(layout, parameters, vectors, nudge)
    y, log_diag, memo = backend.forward(layout, weights, x, context, save)

    def pullback(grad_y: Tensor, grad_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        by_weights, by_x, by_context = backend.backward(
            layout, weights, memo, grad_y.contiguous(), grad_log_diag.contiguous()
        )
        return backend.constrain_backward(layout, bound_memo, by_weights), by_x, by_context

    return y, log_diag, pullback


class Differentiable(torch.autograd.Function):
    """Gives autograd a `vjp(parameters, x, context)`."""

    @staticmethod
    def forward(ctx: Any, vjp: Any, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        y, log_diag, ctx.pullback = vjp(parameters, x, context)
        return y, log_diag

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_y: Tensor, grad_log_diag: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.pullback(grad_y, grad_log_diag)


def residual_stack(
    layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None, x: Tensor, context: Tensor
) -> tuple[Tensor, Tensor]:
    """Run x through every block: the value, and each node's log-diagonal of the Jacobian."""
    if torch.is_grad_enabled():
        return Differentiable.apply(
            lambda own, *rows: residual_stack_vjp(layout, own, vectors, nudge, *rows), parameters, x, context
        )
    return residual_stack_vjp(layout, parameters, vectors, nudge, x, context, save=False)[:2]


def residual_stack_inverse(
    layout: Layout, parameters: Tensor, vectors: Tensor, y: Tensor, context: Tensor, iteration: Iteration | None
) -> Tensor:
    backend = backend_for(parameters)
    parameters, y, context = _checked(layout.tables.size, layout.tables.inputs, parameters, y, context)
    weights, _ = backend.constrain(layout, parameters, vectors, None)
    if iteration is None:
        return backend.solve(layout, weights, y, context)
    return backend.iterate(layout, weights, y, context, *iteration)


def residual_stack_complete(
    layout: Layout, parameters: Tensor, vectors: Tensor, x: Tensor, y: Tensor, order: Any
) -> Tensor:
    """On the CPU, for a stack whose context is its input: x with its NaN cells filled from y, in `order`."""
    cpu = _on_cpu("launch")
    parameters, y, x = _checked(layout.tables.size, layout.tables.inputs, parameters, y, x)
    return cpu.complete(layout, cpu.constrain(layout, parameters, vectors, None)[0], y, x, order)


def step_vjp(step: Step, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Pullback]:
    """A graphical step on the CPU, as `residual_stack_vjp`."""
    return _on_cpu("graphical").vjp(step, *_checked(len(step[0].order), step[0].inputs, parameters, x, context))


def step_complete(step: Step, parameters: Tensor, x: Tensor, y: Tensor, context: Tensor) -> Tensor:
    """x with its NaN cells filled from y."""
    sizes = len(step[0].order), step[0].inputs
    return _on_cpu("graphical").complete(
        step, *_checked(*sizes, parameters, x, context), _checked(*sizes, parameters, y, context)[1]
    )


def integrate(
    field: Field, tolerance: float, by_row: bool, trace: bool, parameters: Tensor, x: Tensor, context: Tensor
) -> tuple[Tensor, Tensor, Pullback]:
    """SCCNF on the CPU: with `trace` forwards, as `residual_stack_vjp`; without, backwards."""
    operands = _checked(field.size, field.inputs, parameters, x, context)
    return _on_cpu("ode").solve(field, tolerance, by_row, trace, *operands)


def _as_stack(
    layout: Layout, parameters: Tensor, inputs: Tensor
) -> tuple[Layout, Tensor, Tensor, None, Tensor, Tensor]:
    """A plain network is one unbounded block at x = 0, with its inputs as the context."""
    return (
        layout,
        parameters,
        inputs.new_empty(1, 2, 0),
        None,
        inputs.new_zeros(len(inputs), layout.tables.size),
        inputs,
    )


def masked_mlp(layout: Layout, parameters: Tensor, inputs: Tensor) -> Tensor:
    """A masked network of one hidden layer."""
    return residual_stack(*_as_stack(layout, parameters, inputs))[0]


def masked_mlp_vjp(
    layout: Layout, parameters: Tensor, inputs: Tensor
) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]:
    """Its value, and a function from the value's gradient to those of the parameters and the inputs."""
    value, unused, pullback = residual_stack_vjp(*_as_stack(layout, parameters, inputs))
    return value, lambda gradient: pullback(gradient, unused)[::2]
