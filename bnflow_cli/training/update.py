"""One training update: the gradient, clipped, then Adam. On a GPU it is replayed from a CUDA graph."""

from collections import Counter
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from bnflow_cli.kernels.adam import Adam
from bnflow_cli.kernels.fused import backend_for
from bnflow_cli.training.objective import Trainable

Step = Callable[[Tensor, Tensor], None]


class Update:
    def __init__(
        self, objective: Trainable, weight_decay: float = 0.0, decay: Mapping[Tensor, Tensor] | None = None
    ) -> None:
        self.objective = objective
        # The parameters become views of one vector, so that an update costs the same few calls for any model.
        flat = torch.nn.utils.parameters_to_vector(objective.trainable).detach()
        torch.nn.utils.vector_to_parameters(flat, objective.trainable)
        fused = any(getattr(module, "fused", False) for module in objective.modules())
        self.adam = (backend_for(flat).Adam if fused else Adam)(flat, weight_decay)
        self.decay = (
            torch.cat([decay.get(p, torch.zeros_like(p)).view(-1) for p in objective.trainable]) if decay else None
        )

    def __call__(self, rows: Tensor, rate: Tensor) -> None:
        self.adam.step(*self.objective.gradient(rows), rate)
        if self.decay is not None:
            self.adam.parameters.div_(self.decay * rate + 1)


def for_device(update: Update) -> Step:
    """Captured on a GPU, unless the model's updates vary or wait for the device."""
    capturable = all(getattr(module, "capturable", True) for module in update.objective.modules())
    return Captured(update) if update.adam.parameters.is_cuda and capturable else update


class Captured:
    """Wraps a step so that each shape of batch is recorded once as a CUDA graph, and then replayed."""

    # Ordinary steps come first: they compile the kernels and build the tables, which a recording cannot.
    STEPS_BEFORE_CAPTURE = 2

    def __init__(self, step: Step) -> None:
        self.step = step
        self.seen: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        self.stream = torch.cuda.Stream()

    def __call__(self, rows: Tensor, rate: Tensor) -> None:
        if rows.shape not in self.graphs:
            self.seen[rows.shape] += 1
            if self.seen[rows.shape] <= self.STEPS_BEFORE_CAPTURE:
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    self.step(rows, rate)
                torch.cuda.current_stream().wait_stream(self.stream)
                return
            recording = torch.cuda.CUDAGraph(), rows.clone(), rate.clone()
            with torch.cuda.graph(recording[0], stream=self.stream):
                self.step(*recording[1:])
            self.graphs[rows.shape] = recording
        graph, fixed_rows, fixed_rate = self.graphs[rows.shape]
        fixed_rows.copy_(rows)
        fixed_rate.copy_(rate)
        graph.replay()
