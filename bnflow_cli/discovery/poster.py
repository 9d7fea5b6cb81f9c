"""Wehenkel & Louppe's method: one flow learns the graph through random gates, under a constraint against cycles.

    loss = NLL + l1 mean|A| + lambda w + c w^2 / 2,    w = log(1 + h),    h = tr((I + A * A / d)^d) - d

Column j reaches node i through a gate that is open with probability tanh(A[i, j]^2).
"""

from collections.abc import Callable

import torch
from torch import Generator, Tensor, nn

from bnflow_cli.data.batch import Batch
from bnflow_cli.discovery.problem import DECAY_TIMES_ROWS, EdgeMasks, normal_scores
from bnflow_cli.models.bases import Normal
from bnflow_cli.models.normalizers import Affine, Monotonic, Normalizer, Spline
from bnflow_cli.progress import progress
from bnflow_cli.training.slopes import SlopeCache
from bnflow_cli.training.update import Gradient, Trainable, Update

_MAKE_NORMALIZER: dict[str, Callable[[], Normalizer]] = {
    "affine": Affine,
    "monotonic": lambda: Monotonic(intervals=10),
    "spline": Spline,
}
GATED_WIDTH = 64
POSTER_BATCH = 100
POSTER_RATE = 0.01
GATE_PACE = 2.0  # how fast A learns, beside the rest
OUTPUT_PACE = 0.3  # the same for the conditioner's last layer
OPEN = 1.5  # the first value of A
REOPENED = 1.0  # its least value when the gates are opened again
TEMPERATURE = 0.5
LEAST_PROBABILITY = 0.1  # a gate that is open less often gives no edge
WARM_UP_UPDATES = 400  # before any penalty
STAGE_UPDATES = 100  # between changes of lambda
PRUNING_UPDATES = 800
MOST_STAGES = 60
FIRST_C = 2e-3
C_GROWTH = 1.5
ACYCLIC = 1e-3  # the w at which the constraint is met
# A closed gate has no gradient to open it again, so l1 is weaker until the directions are settled.
EARLY_SHARE = 0.4
# A smaller table gets more weight decay, and its gates learn from held-out rows throughout, not only in pruning.
FEW_ROWS = 2_000


class GatedFlow(Trainable):
    """The flow with its gates. It is a density only once it is `frozen`, and until then takes `normal_scores`."""

    chunk_rows = 512

    def __init__(self, masks: EdgeMasks, normalizer: str) -> None:
        super().__init__()
        size = len(masks.allowed)
        self.fixed = masks.required
        self.gated = masks.allowed & ~masks.required
        against_start = masks.start.T & ~masks.start
        # This must be the first parameter, for `direct_gradient`.
        self.slow_a = nn.Parameter(torch.where(against_start, OPEN / 2, OPEN).contiguous() / GATE_PACE)
        self.normalizer = _MAKE_NORMALIZER[normalizer]()
        width = GATED_WIDTH
        self.first = nn.Parameter(torch.randn(size, size, width) * 0.5 / size**0.5)
        self.first_bias = nn.Parameter(torch.randn(size, 1, width) / 2)
        self.shared = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        outputs = 2 + self.normalizer.conditions  # a shift and a log-scale come first
        self.last = nn.Parameter(torch.zeros(size, width, outputs))
        self.last_bias = nn.Parameter(torch.zeros(size, 1, outputs))
        self.edge_penalties = torch.zeros(size, size)
        self.multiplier = 0.0  # lambda
        self.c = 0.0
        self.additive = True  # the parents only shift a node's normal noise
        self.frozen = False
        self.held_out: Tensor | None = None  # the rows from which the gates learn, if not the training rows

    @property
    def a(self) -> Tensor:
        """The matrix A."""
        return GATE_PACE * self.slow_a * self.gated + OPEN * self.fixed

    def cyclicity(self) -> Tensor:
        """Return w. At the start h itself is about 3^d, and its gradient would drown the likelihood's."""
        size = len(self.gated)
        step = torch.eye(size) + self.a.double().square() / size
        return torch.log1p(torch.linalg.matrix_power(step, size).trace() - size).float()

    def _nll(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """`inputs` is what each node reads, as [nodes, rows, columns]."""
        hidden = self.shared(torch.baddbmm(self.first_bias, inputs, self.first))
        last: Tensor = self.last
        if self.additive:
            last = torch.where(torch.arange(last.shape[2]) == 0, last, 0)  # only the shift follows the parents
        outputs = OUTPUT_PACE * torch.baddbmm(self.last_bias, hidden, last)
        log_scale = outputs[..., 1].clamp(-6, 6)
        y = (targets.T - outputs[..., 0]) * log_scale.exp()
        log_slope = 0.0
        if not self.additive:
            y, log_slope = self.normalizer(y, outputs[..., 2:])
        return -(Normal().log_prob(y) + log_slope + log_scale).sum(0)

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's NLL and, until the flow is frozen, draw the gates and add the penalties."""
        rows = batch.values
        if self.frozen:
            return self._nll(rows * self.fixed[:, None], rows)
        a = self.a
        logits = torch.log(torch.expm1(2 * a.square().clamp(1e-8, 20)) / 2)  # of tanh(a^2)
        noise = torch.rand(len(a), len(rows), len(a)).logit_(1e-6)
        gates = torch.sigmoid((logits[:, None] + noise) / TEMPERATURE) * self.gated[:, None] + self.fixed[:, None]
        w = self.cyclicity() if self.c else 0.0
        penalty = (self.edge_penalties * a.abs()).sum() + self.multiplier * w + self.c / 2 * w * w
        return self._nll(rows[:, 0] * gates, rows[:, 1]) + penalty

    def direct_gradient(self, batch: Batch, generator: Generator | None, cache: SlopeCache) -> Gradient | None:
        """Take the gates' gradient from held-out rows. On its training rows, every edge looks useful to a network."""
        if self.held_out is None:
            return None
        gates, *weights = self.parameters()
        loss = self.row_losses(batch).mean()
        by_weights = torch.autograd.grad(loss, weights, materialize_grads=True)
        by_gates = torch.autograd.grad(self.row_losses(_random_batch(self.held_out)).mean(), gates)
        return loss.detach(), torch.cat([part.flatten() for part in by_gates + by_weights])

    def graph(self) -> Tensor:
        """Return the edges above the lowest threshold on their probability that leaves a DAG."""
        probabilities = self.a.detach().square().tanh() * self.gated
        higher = probabilities[probabilities > LEAST_PROBABILITY].unique().tolist()
        graphs = ((probabilities > threshold) | self.fixed for threshold in [LEAST_PROBABILITY, *higher])
        return next(graph for graph in graphs if not _transitive_closure(graph).diagonal().any())

    def reopen(self, start: Tensor) -> None:
        """Keep only the ordering that the constraint gave, and open every gate along it."""
        graph = self.graph()
        for child, parent in start.nonzero().tolist():
            if not _transitive_closure(graph)[parent, child]:
                graph[child, parent] = True
        ancestor_counts = _transitive_closure(graph).sum(1)
        places = ancestor_counts * len(graph) + torch.arange(len(graph))
        self.gated &= places[:, None] > places
        self.slow_a.data.abs_().clamp_(min=REOPENED / GATE_PACE)
        self.edge_penalties.zero_()
        self.c = 0.0
        self.additive = False


def _transitive_closure(graph: Tensor) -> Tensor:
    """Return the matrix [node, ancestor] of a graph, which may have cycles."""
    for _ in range(len(graph).bit_length()):
        graph = graph | (graph.float() @ graph.float() > 0)
    return graph


def _random_batch(rows: Tensor) -> Batch:
    return Batch(rows[torch.randint(len(rows), (POSTER_BATCH,))])


def _remove_cycles(flow: GatedFlow, train: Callable[[int, str], None]) -> None:
    """Train in stages, and raise the augmented Lagrangian's weights after each, until the gates hold no cycle."""
    flow.c = FIRST_C
    w = flow.cyclicity().item()
    for _ in range(MOST_STAGES):
        if w < ACYCLIC:
            break
        train(STAGE_UPDATES, f"cycles {w:.3g}")
        before = w
        w = flow.cyclicity().item()
        flow.multiplier += flow.c * w
        if w > 0.9 * before:
            flow.c *= C_GROWTH


def poster(rows: Tensor, masks: EdgeMasks, l1: float, normalizer: str, effort: float) -> tuple[Tensor, GatedFlow]:
    """Return the graph, and the flow frozen on it. `effort` is the share of the updates to make.

    While the constraint chooses directions, parents only shift a node's normal noise. With the normalizer on,
    either direction would fit.
    """
    count, size = rows.shape
    held_out, training_rows = normal_scores(rows).tensor_split([count // 4])
    flow = GatedFlow(masks, normalizer)
    edge_penalties = l1 / size**2 * masks.penalty_shares
    decay = DECAY_TIMES_ROWS / count
    if count < FEW_ROWS:
        decay *= 4
        flow.held_out = held_out
    update = Update(flow, decay)

    with progress(f"poster, l1 {l1:g}", None) as advance:

        def train(updates: int, note: str, rate: float = POSTER_RATE) -> None:
            for _ in range(max(1, round(updates * effort))):
                update(_random_batch(training_rows), torch.tensor(rate))
                advance(note=note)

        train(WARM_UP_UPDATES, "warming up")
        flow.edge_penalties = EARLY_SHARE * edge_penalties
        _remove_cycles(flow, train)
        flow.reopen(masks.start)
        update = Update(flow, decay)  # the constraint's large gradients are still in Adam's memory
        train(WARM_UP_UPDATES, "reopening")
        flow.edge_penalties = edge_penalties
        flow.held_out = held_out
        for rate in (POSTER_RATE, POSTER_RATE / 2):
            train(PRUNING_UPDATES // 2, "pruning", rate)
    flow.fixed = flow.graph()
    flow.frozen = True
    flow.held_out = None
    return flow.fixed, flow
