"""Wehenkel & Louppe's method: one flow learns the graph through random gates, under a constraint against cycles.

    loss = NLL + l1 mean|A| + lambda w + c w^2 / 2,    w = log(1 + h),    h = tr((I + A * A / d)^d) - d

Column j reaches node i through a gate that is open with probability tanh(A[i, j]^2).
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bnflow_cli.discovery.problem import DECAY, Knowledge, Scorer, normal_scores
from bnflow_cli.models.flow import Normal
from bnflow_cli.models.normalizers import Affine, Monotonic, Normalizer, Spline
from bnflow_cli.progress import progress
from bnflow_cli.training.update import Update

NORMALIZERS: dict[str, Callable[[], Normalizer]] = {
    "affine": Affine,
    "monotonic": lambda: Monotonic(intervals=10),
    "spline": Spline,
}
WIDTH, BATCH, RATE = 64, 100, 0.01
PACE, DAMPING = 2.0, 0.3  # how fast A and the conditioner's last layer learn, beside the rest
OPEN, REOPEN, TEMPERATURE, CUT = 1.5, 1.0, 0.5, 0.1
# Updates: before any penalty, between changes of the multiplier, and to prune.
WARM_UP, STAGE, PRUNING = 400, 100, 800
MOST_STAGES, FIRST_C, GROWTH, ACYCLIC = 60, 2e-3, 1.5, 1e-3
# A closed gate has no gradient to open it again, so l1 is weaker until the directions are settled.
EARLY_SHARE = 0.4
# A smaller table gets more weight decay, and its gates learn from held-out rows throughout, not only in pruning.
FEW_ROWS = 2_000


class GatedFlow(Scorer):
    """A density only once it is frozen. Until then its rows are those of `normal_scores`."""

    chunk_rows = 512

    def __init__(self, knowledge: Knowledge, normalizer: str) -> None:
        super().__init__()
        size = len(knowledge.allowed)
        self.fixed, self.free = knowledge.required, knowledge.allowed & ~knowledge.required
        against_start = knowledge.start.T & ~knowledge.start
        # The first parameter, as `gradient` expects.
        self.slow_a = nn.Parameter(torch.where(against_start, OPEN / 2, OPEN).contiguous() / PACE)
        self.normalizer = NORMALIZERS[normalizer]()
        self.first = nn.Parameter(torch.randn(size, size, WIDTH) * 0.5 / size**0.5)
        self.first_bias = nn.Parameter(torch.randn(size, 1, WIDTH) / 2)
        self.shared = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU())
        # A shift, a log-scale, and the normalizer's conditions.
        self.last = nn.Parameter(torch.zeros(size, WIDTH, 2 + self.normalizer.conditions))
        self.last_bias = nn.Parameter(torch.zeros(size, 1, 2 + self.normalizer.conditions))
        self.charges, self.multiplier, self.c = torch.zeros(size, size), 0.0, 0.0
        self.additive, self.frozen = True, False
        self.held_out: Tensor | None = None

    @property
    def a(self) -> Tensor:
        return PACE * self.slow_a * self.free + OPEN * self.fixed

    def cycles(self) -> Tensor:
        """w, which is h near 0. At the start h itself is about 3^d, and its gradient would drown the likelihood's."""
        size = len(self.free)
        step = torch.eye(size) + self.a.double().square() / size
        return torch.log1p(torch.linalg.matrix_power(step, size).trace() - size).float()

    def _nll(self, gated: Tensor, targets: Tensor) -> Tensor:
        hidden = self.shared(torch.baddbmm(self.first_bias, gated, self.first))
        last = self.last * (torch.arange(self.last.shape[2]) == 0) if self.additive else self.last
        out = DAMPING * torch.baddbmm(self.last_bias, hidden, last)
        log_scale = out[..., 1].clamp(-6, 6)
        y = (targets.T - out[..., 0]) * log_scale.exp()
        y, log_slope = (y, 0.0) if self.additive else self.normalizer(y, out[..., 2:])
        return -(Normal().log_prob(y) + log_slope + log_scale).sum(0)

    def loss(self, rows: Tensor) -> Tensor:
        if self.frozen:
            return self._nll(rows * self.fixed[:, None], rows)
        a = self.a
        logits = torch.log(torch.expm1(2 * a.square().clamp(1e-8, 20)) / 2)  # of tanh(a^2)
        noise = torch.rand(len(a), len(rows), len(a)).logit_(1e-6)
        gates = torch.sigmoid((logits[:, None] + noise) / TEMPERATURE) * self.free[:, None] + self.fixed[:, None]
        w = self.cycles() if self.c else 0.0
        penalty = (self.charges * a.abs()).sum() + self.multiplier * w + self.c / 2 * w * w
        return self._nll(rows[:, 0] * gates, rows[:, 1]) + penalty

    def gradient(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        loss, gradient = super().gradient(rows)
        if self.held_out is not None:
            # On the rows that the networks train on, a small table makes every edge look useful.
            judged = self.loss(self.held_out[torch.randint(len(self.held_out), (BATCH,))]).mean()
            gradient[: self.slow_a.numel()] = torch.autograd.grad(judged, self.slow_a)[0].flatten()
        return loss, gradient

    def cut(self) -> Tensor:
        """The graph at the smallest probability, from CUT, that leaves a DAG."""
        chances = self.a.detach().square().tanh() * self.free
        graphs = ((chances > cut) | self.fixed for cut in [CUT, *chances[chances > CUT].unique().tolist()])
        return next(graph for graph in graphs if not _ancestors(graph).diagonal().any())

    def reopen(self, start: Tensor) -> None:
        """Keep only the ordering that the constraint gave, and open every gate along it."""
        graph = self.cut()
        for child, parent in start.nonzero().tolist():
            graph[child, parent] |= ~_ancestors(graph)[parent, child]
        place = _ancestors(graph).sum(1) * len(graph) + torch.arange(len(graph))
        self.free = self.free & (place[:, None] > place)
        self.slow_a.data.abs_().clamp_(min=REOPEN / PACE)
        self.charges, self.c, self.additive = torch.zeros_like(self.charges), 0.0, False


def _ancestors(graph: Tensor) -> Tensor:
    for _ in range(len(graph).bit_length()):
        graph = graph | (graph.float() @ graph.float() > 0)
    return graph


def poster(
    rows: Tensor, knowledge: Knowledge, l1: float, normalizer: str, effort: float = 1.0
) -> tuple[Tensor, GatedFlow]:
    """The graph, and the flow frozen on it. `effort` is the share of the updates to make.

    While the constraint chooses directions, parents only shift a node's normal noise. With the normalizer on,
    either direction would fit.
    """
    count, size = rows.shape
    rows, flow = normal_scores(rows), GatedFlow(knowledge, normalizer)
    held_out, rows = rows[: count // 4], rows[count // 4 :]
    decay = DECAY / count * (4 if count < FEW_ROWS else 1)
    update, charges = Update(flow, decay), l1 / size**2 * knowledge.shares

    with progress(f"poster, l1 {l1:g}", None) as advance:

        def train(updates: int, note: str, rate: float = RATE) -> None:
            for _ in range(max(1, round(updates * effort))):
                update(rows[torch.randint(len(rows), (BATCH,))], torch.tensor(rate))
                advance(note=note)

        flow.held_out = held_out if count < FEW_ROWS else None
        train(WARM_UP, "warming up")
        flow.charges, flow.c, w = EARLY_SHARE * charges, FIRST_C, flow.cycles().item()
        for _ in range(MOST_STAGES):
            if w < ACYCLIC:
                break
            train(STAGE, f"cycles {w:.3g}")
            before, w = w, flow.cycles().item()
            flow.multiplier += flow.c * w
            flow.c *= GROWTH if w > 0.9 * before else 1
        flow.reopen(knowledge.start)
        update = Update(flow, decay)  # the constraint's large gradients are still in Adam's memory
        train(WARM_UP, "reopening")
        flow.charges, flow.held_out = charges, held_out
        for rate in (RATE, RATE / 2):
            train(PRUNING // 2, "pruning", rate)
    flow.fixed, flow.frozen, flow.held_out = flow.cut(), True, None
    return flow.fixed, flow
