"""What the training loop and the commands ask of a model, whatever its task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from bnflow_cli.models.flow import Flow
from bnflow_cli.models.mlp import ShallowMlp
from bnflow_cli.models.stack import ResidualStack


class Trainable(nn.Module, ABC):
    """What an update needs."""

    @abstractmethod
    def loss(self, rows: Tensor) -> Tensor:
        """Each row's loss."""

    @cached_property
    def trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def direct_gradient(self, rows: Tensor) -> tuple[Tensor, Tensor] | None:
        """`gradient` by hand, where the model allows. On a small batch, autograd costs as much as the kernels."""
        return None

    def gradient(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The mean loss, and its gradient by all the trainable parameters as one vector."""
        with torch.no_grad():
            direct = self.direct_gradient(rows)
        return direct or self.autograd_gradient(rows)

    def autograd_gradient(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        loss = self.loss(rows).mean()
        parts = torch.autograd.grad(loss, self.trainable, materialize_grads=True)
        return loss.detach(), torch.cat([part.reshape(-1) for part in parts])


class Objective(Trainable):
    """All rows and densities are in the model's units."""

    # Rows to evaluate at once, at 100 columns. It bounds the memory that a large table takes.
    chunk_rows = 16_384
    decay_times_rows = 0.0

    @abstractmethod
    def log_prob(self, rows: Tensor) -> Tensor:
        """Each row's log-density, or an estimate of it."""

    @abstractmethod
    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """New rows. One that could not be made holds NaN."""

    @abstractmethod
    def inversion_case(self, rows: Tensor) -> tuple[Flow, Tensor, Tensor | None]:
        """The flow that an inversion study inverts, with its inputs and context for these rows."""

    def measures(self, rows: Tensor) -> dict[str, Tensor]:
        """Each row's figures for the run's report, by the name of their column."""
        return {"nll": -self.evaluate(self.log_prob, rows)}

    def epoch_rows(self, rows: Tensor) -> Tensor:
        """The training rows as the next epoch should see them."""
        return rows

    def begin_warmup(self, updates_per_epoch: int, epochs: int | None) -> int:
        """The number of first epochs that minimise something easier. `end_warmup` is called after them."""
        return 0

    def end_warmup(self) -> None:
        pass

    def decay(self, rows: int) -> dict[Tensor, Tensor]:
        """Each entry's rate of decoupled weight decay. It acts on the weights out of the hidden units."""
        rates: dict[Tensor, Tensor] = {}
        for module in self.modules() if self.decay_times_rows else ():
            if isinstance(module, ResidualStack | ShallowMlp):
                writes = module.layout.tables.writes
                rates[module.weights] = torch.zeros_like(module.weights)
                rates[module.weights][:, writes[0] : writes[-1]] = self.decay_times_rows / rows
        return rates

    @torch.no_grad()
    def evaluate(self, measure: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """One of this model's measures on any number of rows, in float64 on the CPU."""
        if self.training:
            self.eval()
        device = self.trainable[0].device
        size = max(1, self.chunk_rows * 100 // max(100, rows.shape[1])) * (16 if device.type == "cuda" else 1)
        if rows.shape[0] <= size:
            return measure(rows.to(device, torch.float32)).to("cpu", torch.float64)
        return torch.cat([self.evaluate(measure, chunk) for chunk in rows.split(size)])
