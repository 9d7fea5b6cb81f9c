"""Flows that are written in plain torch, and that on the CPU can run as a single kernel."""

from abc import abstractmethod
from functools import cached_property

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.backends import Fusable
from bnflow_cli.kernels.fused import Differentiable, Vjp, step_complete, step_vjp
from bnflow_cli.kernels.steps import StepTables
from bnflow_cli.models.flow import Factorised, Flow, or_empty


class KernelFlow(Flow, Fusable):
    """A flow whose kernel takes all its parameters as one vector."""

    @abstractmethod
    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """Do what `forward` does, in plain torch."""

    @abstractmethod
    def kernel(self, parameters: Tensor, x: Tensor, context: Tensor) -> Vjp:
        """Do what `vjp` does, given all the parameters in one vector."""

    @cached_property
    def _parameter_tables(self) -> list[dict[str, nn.Parameter | None]]:
        """Each module's own table of parameters. Walking the modules would take as long as the kernel."""
        return [module._parameters for module in self.modules() if module._parameters]

    def flat_parameters(self) -> Tensor:
        """Return all the parameters as one vector."""
        parts = [part.reshape(-1) for table in self._parameter_tables for part in table.values() if part is not None]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the value, and each node's term of the log-determinant."""
        if not self.runs_fused(x):
            return self.plain_forward(x, context)
        operands = (self.flat_parameters(), x, or_empty(context, x))
        return Differentiable.apply(self.kernel, *operands) if torch.is_grad_enabled() else self.kernel(*operands)[:2]

    def vjp(self, x: Tensor, context: Tensor | None = None) -> Vjp | None:
        """Return the kernel's values and pullback, where it runs."""
        return self.kernel(self.flat_parameters(), x, or_empty(context, x)) if self.runs_fused(x) else None


def _without_context(gradients: tuple[Tensor, Tensor, Tensor], context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    by_parameters, by_x, by_context = gradients
    return by_parameters, by_x, by_context if context.shape[1] else context


class GraphicalStep(KernelFlow, Factorised):
    """The flow y_i = g(x_i; c_i(parents of i))."""

    @abstractmethod
    def tables(self) -> StepTables:
        """Describe the step to its kernel."""

    def kernel(self, parameters: Tensor, x: Tensor, context: Tensor) -> Vjp:
        """Run the kernel that all graphical steps share."""
        if self.wiring.context or not (context.shape[1] or self.centres):
            return step_vjp(self.tables(), parameters, x, context)
        readings = context if context.shape[1] else self.inputs(x, None)
        y, log_diag, pullback = step_vjp(self.tables().reading_context(), parameters, x, readings)
        return y, log_diag, lambda by_y, by_log_diag: _without_context(pullback(by_y, by_log_diag), context)

    @torch.no_grad()
    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        """Fill x's NaN cells from the noise y, parents first."""
        if self.centres or not self.runs_fused(x):
            return super().complete(x, y, context)
        return step_complete(self.tables(), self.flat_parameters(), x, y, or_empty(context, x))
