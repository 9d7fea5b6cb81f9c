"""Where a model's random numbers come from."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

CPU = torch.device("cpu")
_GLOBAL_GENERATOR = threading.RLock()


def new_generator(seed: int, device: torch.device = CPU) -> torch.Generator:
    """Return a generator that nothing else draws from."""
    return torch.Generator(device).manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's global generator for code that takes no other, such as a layer's constructor.

    Threads take turns, and the caller's random numbers are left as they were.
    """
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


class Stochastic(nn.Module):
    """A module that draws random numbers while it trains."""

    generator: torch.Generator | None = None

    def randn_like(self, like: Tensor) -> Tensor:
        """Return standard normal noise of a tensor's shape."""
        return torch.empty_like(like).normal_(generator=self.generator)


def draw_from(model: nn.Module, generator: torch.Generator | None) -> None:
    """Make every stochastic part of a model draw from this generator, or from torch's global one."""
    for module in model.modules():
        if isinstance(module, Stochastic):
            module.generator = generator
