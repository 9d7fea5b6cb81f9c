"""A flow whose density factorises exactly as the graph says, at any depth.

A node's value first loses its linear regression on the parents. The blocks that follow are grf-plus's, but a unit
reads its owner's current value and the *original* values of the parents, which come in as context, and writes only
to its owner. A node with unordered levels has a softmax in place of blocks.

    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build(Wiring(((), (0,)), levels=(3, 0)), MODELS["grf-markov"].resolve({"blocks": 2})).eval()
    >>> flow.complete(torch.tensor([[2.0, torch.nan]]), torch.zeros(1, 2))[0, 0]
    tensor(2.)
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models import masks
from bnflow_cli.models.bases import StudentT
from bnflow_cli.models.budget import choose_size
from bnflow_cli.models.entry import Options
from bnflow_cli.models.features import Features
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.linear_path import LinearPath
from bnflow_cli.models.mlp import ShallowMlp, mlp_size
from bnflow_cli.models.softmax import Softmax
from bnflow_cli.models.stack import USUAL_WIDTH, ResidualStack, diagonal_layout
from bnflow_cli.models.wiring import Wiring

UNITS_PER_NODE = 16
MOST_BLOCKS = 40


class Plan:
    """Which nodes have blocks and which a softmax, and what each of those reads."""

    def __init__(self, wiring: Wiring) -> None:
        levels = wiring.levels or (0,) * wiring.size
        self.features = Features(wiring)
        self.continuous = [node for node, count in enumerate(levels) if not count]
        self.categorical = [node for node, count in enumerate(levels) if count]
        self.level_counts = [levels[node] for node in self.categorical]
        self.logit_inputs = [self.features.read_by[node] for node in self.categorical for _ in range(levels[node])]
        self.logit_width = UNITS_PER_NODE * sum(bool(wiring.parents[node]) for node in self.categorical)

    def layout(self, width: int, activation: str) -> Layout:
        """Return the layout of the continuous nodes' blocks, whose context is the features."""
        size = len(self.continuous)
        sets = [(k, *(size + i for i in self.features.read_by[node])) for k, node in enumerate(self.continuous)]
        units = [Unit(members, members[:1]) for members in masks.deal(sets, width)]
        return diagonal_layout([range(size)], units, self.features.count, activation)


class Substack(NamedTuple):
    """The part of the stack that belongs to one generation's continuous nodes."""

    nodes: list[int]
    places: list[int]  # theirs among the continuous nodes
    layout: Layout
    weights: list[int]  # their places in a block's row
    features: list[int]  # those that it reads


class GrfMarkov(Factorised):
    """Continuous nodes have a linear path and a stack of blocks, and categorical ones a network of logits."""

    nodes: Tensor  # the continuous ones first
    places: Tensor  # each node's place in `nodes`

    def __init__(self, wiring: Wiring, plan: Plan, options: Options) -> None:
        super().__init__(wiring)
        self.plan = plan
        self.features = features = plan.features
        self.base = StudentT()
        backend = options["backend"]
        if plan.continuous:
            layout = plan.layout(options["width"], options["activation"])
            self.stack = ResidualStack(
                Wiring(((),) * len(plan.continuous), features.count), layout, options["blocks"], backend
            )
            self.path = LinearPath([features.linear_in[node] for node in plan.continuous], backend)
        if plan.categorical:
            self.logits = ShallowMlp(features.count, plan.logit_inputs, plan.logit_width, "elu", backend)
            self.softmax = Softmax(plan.level_counts, [features.linear_in[node] for node in plan.categorical], backend)
        self.register_buffer("nodes", torch.tensor(plan.continuous + plan.categorical), persistent=False)
        self.register_buffer("places", self.nodes.argsort(), persistent=False)

    def _split(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return the continuous nodes' columns, and the categorical ones'."""
        if not self.plan.categorical:
            return x, x
        return x.index_select(1, self.nodes).tensor_split([len(self.plan.continuous)], dim=1)

    def _joined(self, continuous: Tensor, categorical: Tensor) -> Tensor:
        return torch.cat([continuous, categorical], 1).index_select(1, self.places)

    def start_from(self, x: Tensor, readings: Tensor) -> None:
        """Start at the linear Gaussian network, to which the blocks' decay then draws the model."""
        values, ranks = self._split(x)
        if self.plan.continuous:
            self.path.fit(values, self.features(readings))
            self.stack.start_as_identity()
        if self.plan.categorical:
            self.softmax.start_from(ranks)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each node's noise, and its term of the log-determinant."""
        features = self.features(self.inputs(x, context))
        values, ranks = self._split(x)
        y = log_diag = values
        if self.plan.continuous:
            y, log_diag = self.stack(self.path(values, features), features)
            log_diag = log_diag + self.path.gain.log()
        if not self.plan.categorical:
            return y, log_diag
        noise, terms = self.softmax.noise(ranks, self.softmax.log_probs(self.logits(features), features), self.base)
        return self._joined(y, noise), self._joined(log_diag, terms)

    def _continuous_vjp(self, values: Tensor, features: Tensor) -> fused.Vjp | None:
        if not self.plan.continuous:
            return values, values, lambda by_y, _: (by_y.new_empty(0), by_y, by_y)
        path = self.path
        found = self.stack.vjp(path.forward(values, features), features)
        if found is None:
            return None
        y, log_diag, through_stack = found

        def pullback(by_y: Tensor, by_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            by_weights, by_residuals, by_features = through_stack(by_y, by_log_diag)
            return (
                torch.cat([by_weights.view(-1), path.weight_gradient(features, by_residuals)]),
                by_residuals,
                by_features,
            )

        return y, log_diag.add_(path.gain.log()), pullback

    def vjp(self, x: Tensor, context: Tensor | None = None) -> fused.Vjp | None:
        """It serves a density alone: a softmax's noise is left at 0, and only the parameters' gradient is right."""
        features = self.features.forward(self.inputs(x, context))
        values, ranks = self._split(x)
        found = self._continuous_vjp(values, features)
        if found is None or not self.plan.categorical:
            return found
        y, log_diag, through_stack = found
        log_probs, through_softmax = self.softmax.vjp(ranks, self.logits, features)

        def pullback(by_y: Tensor, by_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            by_continuous, by_log_probs = self._split(by_log_diag)
            by_weights, by_x, by_features = through_stack(self._split(by_y)[0], by_continuous)
            return torch.cat([by_weights, *through_softmax(by_log_probs)]), by_x, by_features

        return self._joined(y, torch.zeros_like(ranks)), self._joined(log_diag, log_probs - StudentT.LOG_PEAK), pullback

    @torch.no_grad()
    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        """Fill x's NaN cells from the noise y. The CPU has a kernel for it where children read x as it is."""
        reads_x = self.centres is None and not self.features.has_indicators
        if reads_x and self.stack.runs_fused(x) and not x.is_cuda:
            stack = self.stack
            return fused.residual_stack_complete(
                stack.layout, stack.weights, stack.vectors, self.path.tables(), x, y, self.wiring.order
            )
        return super().complete(x, y, context)

    @cached_property
    def _substacks(self) -> list[Substack]:
        place = {node: k for k, node in enumerate(self.plan.continuous)}
        substacks = []
        for generation in self.wiring.generations:
            nodes = [node for node in generation if node in place]
            places = [place[node] for node in nodes]
            substacks.append(Substack(nodes, places, *self.stack.layout.restricted(places)))
        return substacks

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """Invert the blocks of a generation's continuous nodes, and pick the levels of its categorical ones."""
        members = self.wiring.generations[generation]
        features = self.features(self.inputs(x, context))
        found: dict[int, Tensor] = {}
        if self.plan.continuous and self._substacks[generation].nodes:
            part = self._substacks[generation]
            operations = fused if self.stack.runs_fused(x) else reference
            weights = self.stack.weights[:, part.weights]
            residuals = operations.residual_stack_inverse(
                part.layout, weights, self.stack.vectors, y[:, part.nodes], features[:, part.features], None
            )
            at_zero = self.path(x.new_zeros(len(x), len(self.plan.continuous)), features)[:, part.places]
            values = (residuals - at_zero) / self.path.gain[part.places]
            if len(part.nodes) == len(members):
                return values
            found |= zip(part.nodes, values.T, strict=True)
        log_probs = self.softmax.log_probs(self.logits(features), features)
        ranks = self.softmax.ranks_of(y[:, self.plan.categorical], log_probs, self.base)
        found |= zip(self.plan.categorical, ranks.T, strict=True)
        return torch.stack([found[node] for node in members], dim=1)


def build(wiring: Wiring, options: Options) -> GrfMarkov:
    """Build `grf-markov`."""
    plan = Plan(wiring)

    def per_block(width: int) -> int:
        return plan.layout(width, options["activation"]).tables.length

    if plan.continuous:
        # With few continuous nodes, the usual width would give each far more units than it can use.
        usual = min(USUAL_WIDTH, UNITS_PER_NODE * len(plan.continuous))
        counts = wiring.levels or (0,) * wiring.size
        paths = sum(len(inputs) * max(1, count) for inputs, count in zip(plan.features.linear_in, counts, strict=True))
        shared = paths + mlp_size(plan.logit_inputs, plan.logit_width)
        choose_size(options, wiring, per_block, usual, MOST_BLOCKS, shared=shared)
    return GrfMarkov(wiring, plan, options)
