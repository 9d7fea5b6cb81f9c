"""Density estimation: a flow takes the rows to its base distribution."""

import torch
from torch import Tensor

from bnflow_cli.kernels.fused import backend_for
from bnflow_cli.models.flow import Flow
from bnflow_cli.training.objective import Objective


class Density(Objective):
    def __init__(self, flow: Flow) -> None:
        super().__init__()
        self.flow = flow

    def log_prob(self, rows: Tensor) -> Tensor:
        return self.flow.log_prob(rows).sum(1)

    def loss(self, rows: Tensor) -> Tensor:
        return -self.log_prob(rows)

    def direct_gradient(self, rows: Tensor) -> tuple[Tensor, Tensor] | None:
        if (direct := self.flow.vjp(rows)) is None:
            return None
        y, log_diag, pullback = direct
        nll, by_y, by_log_diag = backend_for(rows).base_nll(y, log_diag, self.flow.base.degrees)
        return nll, pullback(by_y, by_log_diag)[0].view(-1)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return self.flow.inverse(self.flow.base.sample(count, self.flow.wiring.size, generator, generator.device))

    def inversion_case(self, rows: Tensor) -> tuple[Flow, Tensor, Tensor | None]:
        return self.flow, rows, None
