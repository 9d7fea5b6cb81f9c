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
from typing import NamedTuple

import torch
from torch import Tensor

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models import masks
from bnflow_cli.models.bases import LOG_ROOT_TWO_PI, StudentT
from bnflow_cli.models.budget import choose_size
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.mlp import ShallowMlp, mlp_size
from bnflow_cli.models.stack import USUAL_WIDTH, ResidualStack, diagonal_layout
from bnflow_cli.models.wiring import Wiring

UNITS_PER_NODE = 16
MOST_BLOCKS = 40


class Features:
    """The nodes as children read them: each continuous value, and then an indicator for each level."""

    def __init__(self, wiring: Wiring) -> None:
        levels = wiring.levels or (0,) * wiring.size
        self.continuous = [node for node, count in enumerate(levels) if not count]
        self.categorical = [node for node, count in enumerate(levels) if count]
        self.level_counts = [levels[node] for node in self.categorical]
        starts = list(accumulate([1] * len(self.continuous) + self.level_counts, initial=0))
        self.count = starts[-1]
        of_node = {node: range(starts[k], starts[k + 1]) for k, node in enumerate(self.continuous + self.categorical)}
        self.read_by = [tuple(i for parent in parents for i in of_node[parent]) for parents in wiring.parents]
        self.logit_inputs = [self.read_by[node] for node in self.categorical for _ in range(levels[node])]
        self.logit_width = UNITS_PER_NODE * sum(bool(self.read_by[node]) for node in self.categorical)

    def layout(self, width: int, activation: str) -> Layout:
        """Return the layout of the continuous nodes' blocks, whose context is the features."""
        size = len(self.continuous)
        sets = [(k, *(size + i for i in self.read_by[node])) for k, node in enumerate(self.continuous)]
        units = [Unit(members, members[:1]) for members in masks.deal(sets, width)]
        return diagonal_layout([range(size)], units, self.count, activation)


class Substack(NamedTuple):
    """The part of the stack that belongs to one generation's continuous nodes."""

    nodes: list[int]
    layout: Layout
    weights: list[int]  # their places in a block's row
    features: list[int]  # those that it reads


class GrfMarkov(Factorised):
    """A stack of blocks for the continuous nodes, and a network of logits for the categorical ones."""

    nodes: Tensor  # the continuous ones first
    places: Tensor  # each node's place in `nodes`
    indicators: Tensor  # each indicator's categorical node and level
    slots: Tensor  # each indicator's place once every node is padded to the most levels

    def __init__(self, wiring: Wiring, features: Features, options: Options) -> None:
        super().__init__(wiring)
        self.features = features
        self.base = StudentT(wiring.levels)
        self.stack: ResidualStack | None = None
        self.logits: ShallowMlp | None = None
        backend = options["backend"]
        if features.continuous:
            layout = features.layout(options["width"], options["activation"])
            separate = Wiring(((),) * len(features.continuous), features.count)
            self.stack = ResidualStack(separate, layout, options["blocks"], backend)
        if features.categorical:
            self.logits = ShallowMlp(features.count, features.logit_inputs, features.logit_width, "elu", backend)
        pairs = [(k, level) for k, count in enumerate(features.level_counts) for level in range(count)]
        most_levels = max(features.level_counts, default=0)
        self.register_buffer("nodes", torch.tensor(features.continuous + features.categorical), persistent=False)
        self.register_buffer("places", self.nodes.argsort(), persistent=False)
        self.register_buffer("indicators", torch.tensor(pairs, dtype=torch.long).view(-1, 2).T, persistent=False)
        self.register_buffer("slots", self.indicators[0] * most_levels + self.indicators[1], persistent=False)

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the continuous values, the levels, and the features."""
        values, levels = x.index_select(1, self.nodes).tensor_split([len(self.features.continuous)], dim=1)
        read = values if self.centres is None else self.centres(x).index_select(1, self.nodes[: values.shape[1]])
        indicators = levels.index_select(1, self.indicators[0]) == self.indicators[1]
        return values, levels, torch.cat([read, indicators], 1)

    def _level_log_probs(self, features: Tensor) -> Tensor:
        """Return [rows, categorical nodes, the most levels] log-probabilities, padded with minus infinity."""
        assert self.logits is not None
        size = (len(self.features.level_counts), max(self.features.level_counts))
        padded = features.new_full((len(features), math.prod(size)), -torch.inf)
        return padded.index_copy(1, self.slots, self.logits(features)).view(-1, *size).log_softmax(-1)

    def _level_noise(self, levels: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the noise in the middle of those that pick each level, and the term that makes a density its mass."""
        log_probs = self._level_log_probs(features)
        chosen = levels.long()[..., None]
        log_prob = log_probs.gather(2, chosen)[..., 0]
        middle = log_probs.detach().exp().cumsum(2).gather(2, chosen)[..., 0] - log_prob.detach().exp() / 2
        noise = math.sqrt(2) * (2 * middle - 1).clamp(-1 + 1e-7, 1 - 1e-7).erfinv()
        return noise, log_prob + noise.square() / 2 + LOG_ROOT_TWO_PI

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each node's noise, and its term of the log-determinant."""
        stack = self.stack
        if stack is not None and not self.features.categorical:
            return stack(x, self.inputs(x, None))
        values, levels, features = self._split(x)
        continuous = (values, values) if stack is None else stack(values, features)
        pairs = zip(continuous, self._level_noise(levels, features), strict=True)
        y, log_diag = (torch.cat(pair, 1).index_select(1, self.places) for pair in pairs)
        return y, log_diag

    def vjp(self, x: Tensor, context: Tensor | None = None) -> fused.Vjp | None:
        """Return the stack's values and pullback, if no node is categorical."""
        stack = self.stack
        return None if stack is None or self.features.categorical else stack.vjp(x, self.inputs(x, None))

    @torch.no_grad()
    def complete(self, x: Tensor, y: Tensor, context: Tensor | None = None) -> Tensor:
        """Fill x's NaN cells from the noise y. The CPU has a kernel for it where children read x as it is."""
        stack = self.stack
        reads_x = self.centres is None and not self.features.categorical
        if stack is not None and reads_x and stack.runs_fused(x) and not x.is_cuda:
            return fused.residual_stack_complete(stack.layout, stack.weights, stack.vectors, x, y, self.wiring.order)
        return super().complete(x, y, context)

    @cached_property
    def _substacks(self) -> list[Substack]:
        assert self.stack is not None
        place = {node: k for k, node in enumerate(self.features.continuous)}
        chosen = ([node for node in generation if node in place] for generation in self.wiring.generations)
        return [Substack(nodes, *self.stack.layout.restricted([place[node] for node in nodes])) for nodes in chosen]

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """Invert the blocks of a generation's continuous nodes, and pick the levels of its categorical ones."""
        members = self.wiring.generations[generation]
        features = self._split(x)[2] if self.features.categorical else self.inputs(x, None)
        found: dict[int, Tensor] = {}
        if self.stack is not None and self._substacks[generation].nodes:
            part = self._substacks[generation]
            operations = fused if self.stack.runs_fused(x) else reference
            weights = self.stack.weights[:, part.weights]
            values = operations.residual_stack_inverse(
                part.layout, weights, self.stack.vectors, y[:, part.nodes], features[:, part.features], None
            )
            if len(part.nodes) == len(members):
                return values
            found |= zip(part.nodes, values.T, strict=True)
        quantiles = torch.special.ndtr(y[:, self.features.categorical, None])
        below = self._level_log_probs(features).exp().cumsum(2) < quantiles
        levels = torch.minimum(below.sum(2).to(x), x.new_tensor(self.features.level_counts) - 1)
        found |= zip(self.features.categorical, levels.T, strict=True)
        return torch.stack([found[node] for node in members], dim=1)


def build(wiring: Wiring, options: Options) -> GrfMarkov:
    """Build `grf-markov`."""
    features = Features(wiring)

    def per_block(width: int) -> int:
        return features.layout(width, options["activation"]).tables.length

    if features.continuous:
        # With few continuous nodes, the usual width would give each far more units than it can use.
        usual = min(USUAL_WIDTH, UNITS_PER_NODE * len(features.continuous))
        logits = mlp_size(features.logit_inputs, features.logit_width)
        choose_size(options, wiring, per_block, usual, MOST_BLOCKS, shared=logits)
    return GrfMarkov(wiring, features, options)
