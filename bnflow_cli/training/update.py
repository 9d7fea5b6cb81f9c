"""One training update: the gradient, clipped, then Adam. On a GPU it is replayed from a CUDA graph."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property

import torch
from torch import Generator, Tensor, nn

from bnflow_cli.data.batch import Batch
from bnflow_cli.kernels.adam import Adam
from bnflow_cli.kernels.backends import fusable_parts
from bnflow_cli.kernels.fused import launchers
from bnflow_cli.training.slopes import SlopeCache

# A mean loss, and its gradient as one vector.
Gradient = tuple[Tensor, Tensor]


class Trainable(nn.Module, ABC):
    """A model with a loss. Wherever a generator is taken, None stands for torch's global one."""

    # The rows to evaluate at once, at 100 columns. It bounds the memory that a large table takes.
    chunk_rows = 16_384

    @abstractmethod
    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's loss."""

    def direct_gradient(self, batch: Batch, generator: Generator | None, cache: SlopeCache) -> Gradient | None:
        """Return the gradient by every parameter, frozen ones too, if there is a faster way to it than autograd."""
        return None

    def epoch_batch(self, batch: Batch, generator: Generator | None) -> Batch:
        """Return the training rows as the next epoch should see them."""
        return batch.dequantised(generator)

    def begin_warmup(self, updates_per_epoch: int, epochs: int | None) -> int:
        """Return the number of first epochs that minimise something easier. `end_warmup` is called after them."""
        return 0

    def end_warmup(self) -> None:
        """Go over to the real loss."""

    def decay(self, rows: int) -> dict[Tensor, Tensor]:
        """Return each entry's rate of decoupled weight decay, for the parameters that have any."""
        return {}

    @cached_property
    def _first_parameter(self) -> nn.Parameter:
        return next(self.parameters())

    @property
    def device(self) -> torch.device:
        """The device that the parameters are on."""
        return self._first_parameter.device

    @torch.no_grad()
    def evaluate(
        self, measure: Callable[[Batch, Generator | None], Tensor], batch: Batch, generator: Generator | None = None
    ) -> Tensor:
        """Take one of this model's measures of any number of rows, and return it in float64 on the CPU."""
        if self.training:
            self.eval()
        device = self.device
        rows, columns = batch.values.shape
        size = max(1, self.chunk_rows * 100 // max(100, columns)) * (16 if device.type == "cuda" else 1)
        if rows > size:
            return torch.cat([self.evaluate(measure, chunk, generator) for chunk in batch.split(size)])
        return measure(batch.map(lambda field: field.to(device, torch.float32)), generator).to("cpu", torch.float64)


class Update:
    """Makes updates to those parameters of a model that are not frozen."""

    def __init__(
        self,
        model: Trainable,
        weight_decay: float = 0.0,
        decay: Mapping[Tensor, Tensor] | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.model = model
        self.generator = generator
        self.slope_cache = SlopeCache()
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        # The parameters become views of one vector, so that an update costs the same few calls for any model.
        flat = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(flat, self.parameters)
        unfrozen = torch.cat([torch.full((part.numel(),), part.requires_grad) for part in model.parameters()])
        self.unfrozen = None if unfrozen.all() else unfrozen.nonzero()[:, 0].to(flat.device)
        optimiser = launchers(flat.is_cuda).Adam if fusable_parts(model) else Adam
        rates = None
        if decay:
            rates = torch.cat([decay.get(part, torch.zeros_like(part)).view(-1) for part in self.parameters])
        self.adam = optimiser(flat, weight_decay, rates)

    def autograd_gradient(self, batch: Batch) -> Gradient:
        """Return the mean loss and its gradient, by autograd alone."""
        loss = self.model.row_losses(batch, self.generator).mean()
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return loss.detach(), torch.cat([part.reshape(-1) for part in parts])

    def gradient(self, batch: Batch) -> Gradient:
        """Return the mean loss and its gradient, by the fastest way that the model has."""
        direct = self.model.direct_gradient(batch, self.generator, self.slope_cache)
        if direct is None:
            return self.autograd_gradient(batch)
        loss, gradient = direct
        return loss, gradient if self.unfrozen is None else gradient.index_select(0, self.unfrozen)

    def __call__(self, batch: Batch, rate: Tensor) -> None:
        """Make one update at this learning rate."""
        self.adam.step(*self.gradient(batch), rate)


class Captured:
    """Wraps an update so that each shape of batch is recorded once as a CUDA graph, and then replayed."""

    # Ordinary updates come first: they compile the kernels and build the tables, which a recording cannot.
    UPDATES_BEFORE_CAPTURE = 2

    def __init__(self, update: Update) -> None:
        self.update = update
        self.seen: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}
        self.stream = torch.cuda.Stream()

    def __call__(self, batch: Batch, rate: Tensor) -> None:
        """Make one update, from its recording once there is one."""
        shape = batch.values.shape
        self.seen[shape] += 1
        if self.seen[shape] <= self.UPDATES_BEFORE_CAPTURE:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.update(batch, rate)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if shape not in self.graphs:
            self.graphs[shape] = self._record(batch.map(torch.clone), rate.clone())
        graph, recorded_batch, recorded_rate = self.graphs[shape]
        for recorded, field in zip(recorded_batch.fields, batch.fields, strict=True):
            if recorded is not None and field is not None:
                recorded.copy_(field)
        recorded_rate.copy_(rate)
        graph.replay()

    def _record(self, batch: Batch, rate: Tensor) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self.update(batch, rate)
        return graph, batch, rate


def for_device(update: Update) -> Update | Captured:
    """Capture the update on a GPU, unless the model's updates vary or wait for the device."""
    capturable = all(getattr(module, "capturable", True) for module in update.model.modules())
    return Captured(update) if update.adam.parameters.is_cuda and capturable else update
