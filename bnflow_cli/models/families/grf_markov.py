"""A flow whose density factorises exactly as the graph says, at any depth.

The blocks are grf-plus's, but a unit reads its owner's current value and the *original* values of the
parents, which come in as context, and writes only to its owner. A categorical node has a softmax over its
levels in place of blocks, and its children read it as one indicator per level.

    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build(Wiring(((), (0,)), levels=(3, 0)), MODELS["grf-markov"].resolve({"blocks": 2})).eval()
    >>> flow.complete(torch.tensor([[2.0, torch.nan]]), torch.zeros(1, 2))[0, 0]
    tensor(2.)
"""

import math
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models import masks
from bnflow_cli.models.bases import Normal, StudentT
from bnflow_cli.models.budget import Options, choose_size
from bnflow_cli.models.families.grf import WIDTH
from bnflow_cli.models.families.grf_plus import plus_layout
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.mlp import ShallowMlp, mlp_size
from bnflow_cli.models.stack import ResidualStack
from bnflow_cli.models.wiring import Wiring

UNITS_PER_CATEGORICAL = 16


class Shape:
    """The nodes as features: each continuous value, then an indicator for each level of each categorical."""

    def __init__(self, wiring: Wiring) -> None:
        levels = wiring.levels or (0,) * wiring.size
        self.continuous = [i for i, count in enumerate(levels) if not count]
        self.categorical = [i for i, count in enumerate(levels) if count]
        self.counts = [levels[i] for i in self.categorical]
        starts = list(accumulate([1] * len(self.continuous) + self.counts, initial=0))
        features = {i: range(starts[k], starts[k + 1]) for k, i in enumerate(self.continuous + self.categorical)}
        self.features = starts[-1]
        self.inputs = [tuple(f for parent in parents for f in features[parent]) for parents in wiring.parents]
        self.logit_inputs = [self.inputs[i] for i in self.categorical for _ in range(levels[i])]
        self.logit_width = UNITS_PER_CATEGORICAL * sum(bool(self.inputs[i]) for i in self.categorical)

    def layout(self, width: int, activation: str) -> Layout:
        size = len(self.continuous)
        sets = [(k, *(size + f for f in self.inputs[i])) for k, i in enumerate(self.continuous)]
        units = [Unit(members, members[:1]) for members in masks.deal(sets, width)]
        return plus_layout([range(size)], units, self.features, activation)


class GrfMarkov(Factorised):
    nodes: Tensor
    places: Tensor
    indicators: Tensor
    slots: Tensor

    def __init__(self, wiring: Wiring, shape: Shape, options: Options) -> None:
        super().__init__(wiring)
        self.shape, self.base, self.stack, self.logits = shape, StudentT(wiring.levels), None, None
        if shape.continuous:
            layout = shape.layout(options["width"], options["activation"])
            separate = Wiring(((),) * len(shape.continuous), shape.features)
            self.stack = ResidualStack(separate, layout, options["blocks"], options["backend"])
        if shape.categorical:
            self.logits = ShallowMlp(shape.features, shape.logit_inputs, shape.logit_width, "elu", options["backend"])
        pairs = [(k, level) for k, count in enumerate(shape.counts) for level in range(count)]
        nodes = torch.tensor(shape.continuous + shape.categorical)
        self.register_buffer("nodes", nodes, persistent=False)
        self.register_buffer("places", nodes.argsort(), persistent=False)
        self.register_buffer("indicators", torch.tensor(pairs, dtype=torch.long).view(-1, 2).T, persistent=False)
        most = max(shape.counts, default=0)
        self.register_buffer("slots", self.indicators[0] * most + self.indicators[1], persistent=False)

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The continuous values, the levels, and the features."""
        if self.logits is None:
            return x, x[:, :0], self.inputs(x, None)
        values, levels = x.index_select(1, self.nodes).tensor_split([len(self.shape.continuous)], dim=1)
        read = values if self.centres is None else self.centres(x).index_select(1, self.nodes[: values.shape[1]])
        return values, levels, torch.cat([read, levels.index_select(1, self.indicators[0]) == self.indicators[1]], 1)

    def _level_log_probs(self, features: Tensor) -> Tensor:
        """[rows, categorical nodes, the most levels], padded with minus infinity."""
        assert self.logits is not None
        size = len(self.shape.counts), max(self.shape.counts)
        padded = features.new_full((len(features), math.prod(size)), -torch.inf)
        return padded.index_copy(1, self.slots, self.logits(features)).view(-1, *size).log_softmax(-1)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        values, levels, features = self._split(x)
        y, log_diag = (values, values) if self.stack is None else self.stack(values, features)
        if self.logits is None:
            return y, log_diag
        log_probs, chosen = self._level_log_probs(features), levels.long()[..., None]
        own = log_probs.gather(2, chosen)[..., 0]
        # The noise in the middle of those that pick this level, and the term that makes the density its mass.
        middle = log_probs.detach().exp().cumsum(2).gather(2, chosen)[..., 0] - own.detach().exp() / 2
        noise = math.sqrt(2) * (2 * middle - 1).clamp(-1 + 1e-7, 1 - 1e-7).erfinv()
        y, log_diag = torch.cat([y, noise], 1), torch.cat([log_diag, own - Normal.log_prob(self.base, noise)], 1)
        return y.index_select(1, self.places), log_diag.index_select(1, self.places)

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, fused.Pullback] | None:
        return self.stack.vjp(x, self.inputs(x, None)) if self.stack is not None and self.logits is None else None

    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        stack = self.stack
        if stack is None or not stack.fused or x.is_cuda or self.logits is not None or self.centres is not None:
            return super().complete(x, y, context)
        return fused.residual_stack_complete(stack.layout, stack.weights, stack.vectors, x, y, self.wiring.order)

    @cached_property
    def _parts(self) -> list[tuple[list[int], Layout, list[int], list[int]]]:
        """For each generation: its continuous nodes, and their part of the stack."""
        assert self.stack is not None
        place = {node: k for k, node in enumerate(self.shape.continuous)}
        chosen = ([node for node in generation if node in place] for generation in self.wiring.generations)
        return [(nodes, *self.stack.layout.restricted([place[node] for node in nodes])) for nodes in chosen]

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        members, features, found = self.wiring.generations[generation], self._split(x)[2], {}
        if self.stack is not None and self._parts[generation][0]:
            nodes, layout, weights, inputs = self._parts[generation]
            invert = (fused if self.stack.fused else reference).residual_stack_inverse
            values = invert(
                layout, self.stack.weights[:, weights], self.stack.vectors, y[:, nodes], features[:, inputs], None
            )
            if len(nodes) == len(members):
                return values
            found = dict(zip(nodes, values.T, strict=True))
        below = self._level_log_probs(features).exp().cumsum(2) < torch.special.ndtr(y[:, self.shape.categorical, None])
        levels = torch.minimum(below.sum(2).to(x), x.new_tensor(self.shape.counts) - 1)
        found |= dict(zip(self.shape.categorical, levels.T, strict=True))
        return torch.stack([found[node] for node in members], dim=1)


def build(wiring: Wiring, options: Options) -> GrfMarkov:
    shape = Shape(wiring)
    # With few continuous nodes, the usual width would give each far more units than it can use.
    usual = min(WIDTH, 16 * len(shape.continuous))

    def per_block(width: int) -> int:
        return shape.layout(width, options["activation"]).tables.length

    if shape.continuous:
        choose_size(options, wiring, per_block, usual, 40, shared=mlp_size(shape.logit_inputs, shape.logit_width))
    return GrfMarkov(wiring, shape, options)
