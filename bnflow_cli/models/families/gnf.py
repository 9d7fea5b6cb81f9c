"""Graphical normalizing flows (Wehenkel & Louppe 2021).

In each step a masked network gives every node conditions that depend only on its parents, and a
normalizer maps the node's value by them: y_i = g(x_i; c_i(parents of i)).

    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build_affine(Wiring(((), (0,), (0, 1))), MODELS["gnf-a"].resolve({"blocks": 2})).eval()
    >>> x = torch.randn(5, 3)
    >>> torch.allclose(flow.inverse(flow(x)[0]), x, atol=1e-5)
    True
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bnflow_cli.kernels import roots, steps
from bnflow_cli.kernels.layout import Tables
from bnflow_cli.models.budget import Options, choose_size
from bnflow_cli.models.flow import Chain, Flow
from bnflow_cli.models.kernel_flow import GraphicalStep
from bnflow_cli.models.layers import MaskedLayer, parameter_count
from bnflow_cli.models.mlp import ShallowMlp, masked_mlp, mlp_size
from bnflow_cli.models.normalizers import Affine, Monotonic, Normalizer, Spline
from bnflow_cli.models.wiring import Wiring

# A dense conditioner with more weights gains more from matrix products than its step does from a single kernel.
MOST_DENSE_WEIGHTS = 20_000


def _outputs(wiring: Wiring, conditions: int) -> list[tuple[int, ...]]:
    return [parents for parents in wiring.parents for _ in range(conditions)]


class Step(GraphicalStep):
    def __init__(
        self, wiring: Wiring, normalizer: Normalizer, width: int, activation: str, backend: str, depth: int = 1
    ) -> None:
        super().__init__(wiring)
        self.normalizer, outputs = normalizer, _outputs(wiring, normalizer.conditions)
        self.conditioner = masked_mlp(wiring.size + wiring.context, outputs, width, activation, backend, depth)
        # A spline's many conditions leave the budget a unit or two for each node, too few to draw a straight line.
        self.skip = MaskedLayer(wiring.adjacency(), gain=0.0) if isinstance(normalizer, Spline) else None
        network = self.conditioner
        if isinstance(network, ShallowMlp) and not (network.dense and network.weights.numel() > MOST_DENSE_WEIGHTS):
            self.fused = backend == "fused" and normalizer.fuses
        self.inverses = ("newton", "exact") if isinstance(normalizer, Monotonic) else ("exact",)

    def _conditions(self, x: Tensor, context: Tensor | None) -> Tensor:
        inputs = self.inputs(x, context)
        conditions = self.conditioner(inputs).view(*x.shape, -1)
        if self.skip is None:
            return conditions
        return conditions + F.pad(self.skip(inputs)[..., None], (0, conditions.shape[-1] - 1))

    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.normalizer(x, self._conditions(x, context))

    def has_kernel(self, x: Tensor) -> bool:
        return x.shape[0] >= self.normalizer.fewest_fused_rows and super().has_kernel(x)

    @cached_property
    def _plan(self) -> tuple[steps.Plan, Tables]:
        assert isinstance(self.conditioner, ShallowMlp)
        layout, own = self.conditioner.layout, sum(p.numel() for p in self.normalizer.parameters())
        linear = () if self.skip is None else self.wiring.parents
        return steps.make_plan(self.wiring.order, layout, linear, own, own + layout.tables.length, biased=True)

    def tables(self) -> steps.Step:
        return *self._plan, self.normalizer.shape()

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        nodes = list(self.wiring.generations[generation])
        return self.normalizer.inverse(y[:, nodes], self._conditions(x, context)[:, nodes])

    def _with_diagonal(self, context: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        y, log_diag = self(x, context)
        return y, log_diag.exp()

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: roots.Iteration | None = None) -> Tensor:
        if iteration is None:
            return super().inverse(y, context)
        return roots.iterate(partial(self._with_diagonal, context), y, y, iteration)

    @torch.no_grad()
    def iterates(self, y: Tensor, context: Tensor | None, alpha: float, newton: bool) -> Iterator[Tensor]:
        x = y
        while True:
            x = roots.iterate(partial(self._with_diagonal, context), y, x, roots.Iteration(1, alpha, newton))
            yield x


def _build(wiring: Wiring, options: Options, normalizer: Callable[[], Normalizer], width: int, most_steps: int) -> Flow:
    example, depth = normalizer(), options["hidden_layers"]
    own, outputs = sum(p.numel() for p in example.parameters()), _outputs(wiring, example.conditions)
    own += parameter_count([wiring.adjacency()]) if isinstance(example, Spline) else 0
    count, width = choose_size(options, wiring, lambda width: own + mlp_size(outputs, width, depth), width, most_steps)
    flows = [Step(wiring, normalizer(), width, options["activation"], options["backend"], depth) for _ in range(count)]
    return flows[0] if count == 1 else Chain(flows)


def build_affine(wiring: Wiring, options: Options) -> Flow:
    return _build(wiring, options, Affine, width=100, most_steps=10)


def build_spline(wiring: Wiring, options: Options) -> Flow:
    return _build(wiring, options, partial(Spline, options["bins"]), width=100, most_steps=3)


def build_monotonic(wiring: Wiring, options: Options) -> Flow:
    shape = (options[name] for name in ("embedding", "integrand_width", "integrand_layers", "quadrature"))
    return _build(wiring, options, partial(Monotonic, *shape), width=150, most_steps=1)
