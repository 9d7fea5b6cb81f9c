"""What every flow is."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.fused import Vjp
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.bases import Normal
from bnflow_cli.models.wiring import Wiring


class Flow(nn.Module, ABC):
    """An invertible map of the nodes' values x, given a context. They are [rows, size] and [rows, context]."""

    # The ways in which `inverse` can work, with the default for `invert` first.
    inverses: tuple[str, ...] = ("exact",)
    # Whether an update runs the same operations each time without waiting for the GPU, as a CUDA graph needs.
    capturable = True

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self.wiring = wiring
        self.base = Normal()

    @abstractmethod
    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the value, and each node's term of the log-determinant."""

    @abstractmethod
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Invert exactly, with NaN in a row that has no answer, unless `iteration` fixes a number of steps."""

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """Return each node's term of the log-density."""
        return self.base.log_prob(*self(x, context))

    def vjp(self, x: Tensor, context: Tensor | None = None) -> Vjp | None:
        """Return what `forward` does and its pullback, if that is written by hand. Call both with autograd off.

        The pullback gives the gradients of all the parameters, in their order, of x, and of the context.
        """
        return None

    def log_prob_vjp(
        self, x: Tensor, context: Tensor | None = None
    ) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]] | None:
        """Return what `log_prob` does and its pullback, if the flow has a `vjp`."""
        found = self.vjp(x, context)
        if found is None:
            return None
        y, log_diag, pullback = found
        log_probs, through_base = self.base.log_prob_vjp(y, log_diag)
        return log_probs, lambda by_terms: pullback(through_base(by_terms), by_terms)

    def iterates(self, y: Tensor, context: Tensor | None, alpha: float, newton: bool) -> Iterator[Tensor]:
        """Yield the inverse by 1, 2, 3, ... steps."""
        return (self.inverse(y, context, Iteration(steps, alpha, newton)) for steps in itertools.count(1))


class Factorised(Flow):
    """A flow in which each node's term is its density given its parents, so that it can answer queries.

    Each node's map must be increasing, and must take its parents from `inputs`. Where the wiring has no context, one
    that is passed all the same holds the values as children read them, so that x can be the ends of their cells.
    """

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        # What children read if they are given no context. They depend on a parent's recorded value, not on its place
        # within its cell: reading that too would shrink every effect, that of a 0/1 treatment by a quarter or more.
        self.centres: Callable[[Tensor], Tensor] | None = None

    def inputs(self, x: Tensor, context: Tensor | None) -> Tensor:
        """Return the values as a node's children should read them, followed by the wiring's context."""
        if self.wiring.context:
            return with_context(x, context)
        if context is not None and context.shape[1]:
            return context
        return x if self.centres is None else self.centres(x)

    def start_from(self, x: Tensor, readings: Tensor) -> None:
        """Move to a good start for training on these rows, in which NaN is unknown."""

    @abstractmethod
    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """Return the values of one generation's nodes that give the noise in y, with their parents as in x."""

    @torch.no_grad()
    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        """Fill x's NaN cells from the noise y, parents first. The other cells stay as they are."""
        unknown = x.isnan()
        wanted = unknown.any(0).tolist()
        x = x.nan_to_num(0.0)
        for generation, nodes in enumerate(map(list, self.wiring.generations)):
            if any(wanted[node] for node in nodes):
                x[:, nodes] = torch.where(unknown[:, nodes], self.solve(generation, x, y, context), x[:, nodes])
        return x

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Invert exactly, a generation at a time."""
        return self.complete(torch.full_like(y, torch.nan), y, context)


class Chain(Flow):
    """Flows that are applied one after another."""

    def __init__(self, flows: Sequence[Flow]) -> None:
        super().__init__(flows[0].wiring)
        self.flows = nn.ModuleList(flows)
        self._flows = list(flows)  # typed, and quicker to walk than the module list
        self.inverses = max((flow.inverses for flow in flows), key=len)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Apply each flow, and add up their terms."""
        log_diags = []
        for flow in self._flows:
            x, log_diag = flow(x, context)
            log_diags.append(log_diag)
        return x, reduce(torch.add, log_diags)

    def vjp(self, x: Tensor, context: Tensor | None = None) -> Vjp | None:
        """Chain the flows' pullbacks, if each has one."""
        log_diags = []
        pullbacks = []
        for flow in self._flows:
            found = flow.vjp(x, context)
            if found is None:
                return None
            x, log_diag, through_flow = found
            log_diags.append(log_diag)
            pullbacks.append(through_flow)

        def pullback(by_y: Tensor, by_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            by_log_diag = by_log_diag.contiguous()
            by_parameters: list[Tensor] = []
            by_contexts = []
            for through_flow in reversed(pullbacks):
                by_weights, by_y, by_context = through_flow(by_y, by_log_diag)
                by_parameters.insert(0, by_weights.view(-1))
                by_contexts.append(by_context)
            return torch.cat(by_parameters), by_y, by_context if context is None else reduce(torch.add, by_contexts)

        return x, reduce(torch.add, log_diags), pullback

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Invert each flow, from the last to the first."""
        for flow in reversed(self._flows):
            y = flow.inverse(y, context, iteration)
        return y


class Identity(Flow):
    """The flow that changes nothing, so that its density is its base's."""

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return x."""
        return x, torch.zeros_like(x)

    def vjp(self, x: Tensor, context: Tensor | None = None) -> Vjp:
        """Return x, and a pullback to no parameters."""
        return x, torch.zeros_like(x), lambda by_y, _: (x.new_empty(0), by_y, x.new_empty(0))

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Return y."""
        return y


def with_context(x: Tensor, context: Tensor | None) -> Tensor:
    """Return each row of x followed by its context."""
    return x if context is None else torch.cat([x, context], dim=1)


def or_empty(context: Tensor | None, x: Tensor) -> Tensor:
    """Return the context, or one of no columns for the rows of x."""
    return x.new_empty(x.shape[0], 0) if context is None else context
