"""A flow of one graphical step, which on the CPU runs as a single kernel."""

from abc import abstractmethod
from functools import cached_property, partial

import torch
from torch import Tensor

from bnflow_cli.kernels import fused
from bnflow_cli.kernels.steps import Step
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.wiring import Wiring


class GraphicalStep(Factorised):
    """`plain_forward` and `solve` define it, and serve wherever the kernel does not."""

    def __init__(self, wiring: Wiring, fused: bool) -> None:
        super().__init__(wiring)
        self.fused = fused

    @abstractmethod
    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def tables(self) -> Step:
        """They describe the parameters in the order of `parameters()`."""

    @cached_property
    def _own(self) -> list[Tensor]:
        return list(self.parameters())

    def _has_kernel(self, x: Tensor) -> bool:
        return self.fused and not x.is_cuda and self.centres is None

    def _operands(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        parts = [parameter.view(-1) for parameter in self._own]
        return (
            parts[0] if len(parts) == 1 else torch.cat(parts),
            x,
            x.new_empty(len(x), 0) if context is None else context,
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if not self._has_kernel(x):
            return self.plain_forward(x, context)
        vjp, operands = partial(fused.step_vjp, self.tables()), self._operands(x, context)
        return fused.Differentiable.apply(vjp, *operands) if torch.is_grad_enabled() else vjp(*operands)[:2]

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, fused.Pullback] | None:
        return fused.step_vjp(self.tables(), *self._operands(x, context)) if self._has_kernel(x) else None

    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        if not self._has_kernel(x):
            return super().complete(x, y, context)
        parameters, _, given = self._operands(x, context)
        return fused.step_complete(self.tables(), parameters, x, y, given)
