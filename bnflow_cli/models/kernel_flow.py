"""Flows that are written in plain torch, and on the CPU can run as a single kernel."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bnflow_cli.kernels.fused import Differentiable, Pullback, step_complete, step_vjp
from bnflow_cli.kernels.steps import Step
from bnflow_cli.models.flow import Factorised, Flow


class KernelFlow(Flow):
    fused = False

    @abstractmethod
    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def kernel(self, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Pullback]:
        """`vjp`, given all the parameters in one row."""

    def has_kernel(self, x: Tensor) -> bool:
        return self.fused and not x.is_cuda and x.dtype == torch.float32

    @cached_property
    def _owners(self) -> list[dict[str, Any]]:
        """Each module's own table of parameters. Walking the modules would take as long as the kernel."""
        return [module._parameters for module in self.modules() if module._parameters]

    def operands(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        parts = [parameter.reshape(-1) for own in self._owners for parameter in own.values()]
        return parts[0] if len(parts) == 1 else torch.cat(parts), x, x[:, :0] if context is None else context

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if not self.has_kernel(x):
            return self.plain_forward(x, context)
        if torch.is_grad_enabled():
            return Differentiable.apply(self.kernel, *self.operands(x, context))
        return self.kernel(*self.operands(x, context))[:2]

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, Pullback] | None:
        return self.kernel(*self.operands(x, context)) if self.has_kernel(x) else None


class GraphicalStep(KernelFlow, Factorised):
    """y_i = g(x_i; c_i(parents of i))."""

    @abstractmethod
    def tables(self) -> Step: ...

    def has_kernel(self, x: Tensor) -> bool:
        return self.centres is None and super().has_kernel(x)

    def kernel(self, parameters: Tensor, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Pullback]:
        return step_vjp(self.tables(), parameters, x, context)

    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        if not self.has_kernel(x):
            return super().complete(x, y, context)
        parameters, _, given = self.operands(x, context)
        return step_complete(self.tables(), parameters, x, y, given)
