"""What every flow is."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.fused import Pullback
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.bases import Normal
from bnflow_cli.models.wiring import Wiring


class Flow(nn.Module, ABC):
    """An invertible map of the nodes' values, given a context. Both take rows: [rows, size], [rows, context]."""

    # The ways in which `inverse` can work, the default for `bnflow invert` first.
    inverses: tuple[str, ...] = ("exact",)
    # Whether an update runs the same operations each time without waiting for the GPU, as a CUDA graph needs.
    capturable = True

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self.wiring, self.base = wiring, Normal()

    @abstractmethod
    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The value, and each node's term of the log-determinant."""

    @abstractmethod
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Exact, with NaN in a row that it cannot invert, unless `iteration` asks for a fixed number of steps."""

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """Each node's term of the log-density."""
        y, log_diag = self(x, context)
        return self.base.log_prob(y) + log_diag

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, Pullback] | None:
        """`forward` and its pullback by hand, where there is one; call both with autograd off.

        The pullback gives the gradients of the parameters (flat), of x and of the context.
        """
        return None

    def iterates(self, y: Tensor, context: Tensor | None, alpha: float, newton: bool) -> Iterator[Tensor]:
        """The inverse by 1, 2, 3, ... steps."""
        return (self.inverse(y, context, Iteration(steps, alpha, newton)) for steps in itertools.count(1))


class Factorised(Flow):
    """A flow in which each node's term is its density given its parents, so that it can answer queries."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        self.centres: nn.Module | None = None  # set where x has discrete columns

    def inputs(self, x: Tensor, context: Tensor | None) -> Tensor:
        """The values as a node's children should read them, and then the context."""
        return with_context(x if self.centres is None else self.centres(x), context)

    @abstractmethod
    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """The values of one generation's nodes that give the noise in y, with their parents as in x."""

    @torch.no_grad()
    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        """Fill x's NaN cells from the noise y, parents first. The other cells stay as they are."""
        free, x = x.isnan(), x.nan_to_num(0.0)
        wanted = free.any(0).tolist()
        for generation, nodes in enumerate(map(list, self.wiring.generations)):
            if any(wanted[node] for node in nodes):
                x[:, nodes] = torch.where(free[:, nodes], self.solve(generation, x, y, context), x[:, nodes])
        return x

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        return self.complete(torch.full_like(y, torch.nan), y, context)


class Chain(Flow):
    """Flows, one after another."""

    def __init__(self, flows: Sequence[Flow]) -> None:
        super().__init__(flows[0].wiring)
        self.flows, self.inverses = nn.ModuleList(flows), max((flow.inverses for flow in flows), key=len)
        self._flows = list(flows)  # typed, and quicker to walk than the module list

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        total = None
        for flow in self._flows:
            x, log_diag = flow(x, context)
            total = log_diag if total is None else total + log_diag
        assert total is not None
        return x, total

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, Pullback] | None:
        total, pullbacks = None, []
        for flow in self._flows:
            if (direct := flow.vjp(x, context)) is None:
                return None
            x, total = direct[0], direct[1] if total is None else total + direct[1]
            pullbacks.append(direct[2])

        def pullback(by_y: Tensor, by_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            by_weights, by_context = [], []
            for own in reversed(pullbacks):
                weights, by_y, given = own(by_y, by_log_diag)
                by_weights.append(weights.view(-1))
                by_context.append(given)
            return (
                torch.cat(by_weights[::-1]),
                by_y,
                by_context[0] if context is None else torch.stack(by_context).sum(0),
            )

        assert total is not None
        return x, total, pullback

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        for flow in reversed(self._flows):
            y = flow.inverse(y, context, iteration)
        return y


def with_context(x: Tensor, context: Tensor | None) -> Tensor:
    return x if context is None else torch.cat([x, context], dim=1)
