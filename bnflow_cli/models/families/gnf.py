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
from torch import Tensor, nn

from bnflow_cli.kernels import roots, steps
from bnflow_cli.kernels.layout import BlockTables
from bnflow_cli.models.budget import choose_size
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Chain, Flow
from bnflow_cli.models.kernel_flow import GraphicalStep
from bnflow_cli.models.layers import MaskedLayer, count_layer_parameters, count_parameters
from bnflow_cli.models.mlp import ShallowMlp, masked_mlp, mlp_size
from bnflow_cli.models.normalizers import Affine, Monotonic, Normalizer, Spline
from bnflow_cli.models.wiring import Wiring

# A dense conditioner with more weights gains more from matrix products than its step does from a single kernel.
MOST_DENSE_WEIGHTS = 20_000


def _outputs(wiring: Wiring, conditions: int) -> list[tuple[int, ...]]:
    return [parents for parents in wiring.parents for _ in range(conditions)]


def _suits_kernel(conditioner: nn.Module) -> bool:
    if not isinstance(conditioner, ShallowMlp):
        return False
    return not conditioner.dense or conditioner.weights.numel() <= MOST_DENSE_WEIGHTS


class GnfStep(GraphicalStep):
    """A conditioner and a normalizer."""

    def __init__(
        self, wiring: Wiring, normalizer: Normalizer, width: int, activation: str, backend: str, depth: int = 1
    ) -> None:
        super().__init__(wiring)
        self.normalizer = normalizer
        outputs = _outputs(wiring, normalizer.conditions)
        self.conditioner = masked_mlp(wiring.size + wiring.context, outputs, width, activation, backend, depth)
        # A spline's many conditions leave the budget a unit or two for each node, too few to draw a straight line.
        self.skip = MaskedLayer(wiring.adjacency(), gain=0.0) if isinstance(normalizer, Spline) else None
        self.backend = backend
        self.kernel_on_cpu = normalizer.has_kernel and _suits_kernel(self.conditioner)
        self.fewest_kernel_rows = normalizer.fewest_kernel_rows
        self.inverses = ("newton", "exact") if isinstance(normalizer, Monotonic) else ("exact",)

    def _conditions(self, x: Tensor, context: Tensor | None) -> Tensor:
        inputs = self.inputs(x, context)
        conditions = self.conditioner(inputs).view(*x.shape, -1)
        if self.skip is None:
            return conditions
        return conditions + F.pad(self.skip(inputs)[..., None], (0, conditions.shape[-1] - 1))

    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """Apply the normalizer under each node's conditions."""
        return self.normalizer(x, self._conditions(x, context))

    @cached_property
    def _plan(self) -> tuple[steps.StepPlan, BlockTables]:
        assert isinstance(self.conditioner, ShallowMlp)
        layout = self.conditioner.layout
        start = count_parameters(self.normalizer)
        linear = () if self.skip is None else self.wiring.parents
        return steps.make_plan(self.wiring.order, layout, linear, start, start + layout.tables.length, biased=True)

    def tables(self) -> steps.StepTables:
        """Describe the step to its kernel."""
        return steps.StepTables(*self._plan, self.normalizer.tables())

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """Invert the normalizer for one generation's nodes."""
        nodes = list(self.wiring.generations[generation])
        return self.normalizer.inverse(y[:, nodes], self._conditions(x, context)[:, nodes])

    def _with_diagonal(self, context: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        y, log_diag = self(x, context)
        return y, log_diag.exp()

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: roots.Iteration | None = None) -> Tensor:
        """Invert by the iteration or, without one, exactly."""
        if iteration is None:
            return super().inverse(y, context)
        return roots.iterate(partial(self._with_diagonal, context), y, y, iteration)

    @torch.no_grad()
    def iterates(self, y: Tensor, context: Tensor | None, alpha: float, newton: bool) -> Iterator[Tensor]:
        """Yield the inverse by 1, 2, 3, ... steps, each from the one before."""
        x = y
        while True:
            x = roots.iterate(partial(self._with_diagonal, context), y, x, roots.Iteration(1, alpha, newton))
            yield x


def _build(wiring: Wiring, options: Options, normalizer: Callable[[], Normalizer], width: int, most_steps: int) -> Flow:
    example = normalizer()
    depth = options["hidden_layers"]
    outputs = _outputs(wiring, example.conditions)
    beside_conditioner = count_parameters(example)
    if isinstance(example, Spline):
        beside_conditioner += count_layer_parameters([wiring.adjacency()])

    def per_step(width: int) -> int:
        return beside_conditioner + mlp_size(outputs, width, depth)

    count, width = choose_size(options, wiring, per_step, width, most_steps)
    flows = [
        GnfStep(wiring, normalizer(), width, options["activation"], options["backend"], depth) for _ in range(count)
    ]
    return flows[0] if count == 1 else Chain(flows)


def build_affine(wiring: Wiring, options: Options) -> Flow:
    """Build `gnf-a`."""
    return _build(wiring, options, Affine, width=100, most_steps=10)


def build_spline(wiring: Wiring, options: Options) -> Flow:
    """Build `gnf-s`."""
    return _build(wiring, options, partial(Spline, options["bins"]), width=100, most_steps=3)


def build_monotonic(wiring: Wiring, options: Options) -> Flow:
    """Build `gnf-m`."""
    sizes = (options[name] for name in ("embedding", "integrand_width", "integrand_layers", "quadrature"))
    return _build(wiring, options, partial(Monotonic, *sizes), width=150, most_steps=1)
