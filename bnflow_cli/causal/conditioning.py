"""Draws from a factorised flow given evidence, by importance sampling in the flow's noise."""

import math
from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from bnflow_cli.models.evidence import components, edge_ends
from bnflow_cli.models.flow import Factorised

CELLS_AT_ONCE = 4_000_000
MOST_DRAWS = 2_000_000
MOST_ADAPTATIONS = 25
# While at least this share of the draws counts, more draws are cheaper and safer than a new proposal.
WORKABLE_SHARE = 0.02
# An adapted proposal keeps this share of the model's own noise, so that no weight can grow without bound.
DEFENSIVE_SHARE = 0.1
PROPOSAL_SPREAD = 1.15


class Evidence(NamedTuple):
    values: Tensor  # [rows, nodes], NaN where unknown
    intervened: Tensor  # [nodes]: set from outside, and so saying nothing about their parents
    low: Tensor  # [nodes]: the interval in which an unknown node must lie
    high: Tensor

    @classmethod
    def observed(cls, values: Tensor) -> "Evidence":
        infinite = torch.full_like(values[0], torch.inf)
        return cls(values, torch.zeros_like(infinite, dtype=torch.bool), -infinite, infinite)


def effective_size(log_weights: Tensor) -> Tensor:
    return (2 * log_weights.logsumexp(-1) - (2 * log_weights).logsumexp(-1)).exp().nan_to_num(0.0)


class Component:
    """Some unknown nodes that depend on one another, in rows that all lack them."""

    def __init__(
        self, flow: Factorised, evidence: Evidence, rows: Tensor, members: list[int], witnesses: list[int]
    ) -> None:
        self.flow, self.members, self.witnesses = flow, members, witnesses
        self.low, self.high = evidence.low[members], evidence.high[members]
        self.values = evidence.values[rows].nan_to_num(0.0)
        self.values[:, members] = torch.nan
        self.mean: Tensor | None = None
        self.root = torch.empty(0)

    def _log_base(self, noise: Tensor) -> Tensor:
        return self.flow.base.log_prob(noise)[..., self.members].sum(-1).double()

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For [rows, count] draws: the members' noise and values, the log-weights, and how far out of bounds."""
        (rows, size), device = self.values.shape, self.values.device
        noise = self.flow.base.sample(rows * count, size, None, device).view(rows, count, size)
        log_weights = torch.zeros(rows, count, dtype=torch.float64, device=device)
        if self.mean is not None:
            own = self.mean + torch.randn(rows, count, len(self.members), device=device) @ self.root.mT
            defensive = torch.rand(rows, count, 1, device=device) < DEFENSIVE_SHARE
            noise[..., self.members] = torch.where(defensive, noise[..., self.members], own)
            white = torch.linalg.solve_triangular(self.root, (noise[..., self.members] - self.mean).mT, upper=False)
            log_volume = self.root.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True)
            log_own = -(white.square().sum(1) + len(self.members) * math.log(2 * math.pi)) / 2 - log_volume
            adapted = math.log1p(-DEFENSIVE_SHARE) + log_own - self._log_base(noise)
            log_weights = -torch.logaddexp(adapted, adapted.new_tensor(math.log(DEFENSIVE_SHARE)))
        x = self.flow.complete(self.values.repeat_interleave(count, 0), noise.view(-1, size))
        if self.witnesses:
            log_weights += self.flow.log_prob(x)[:, self.witnesses].sum(1).view(rows, count)
        values = x[:, self.members].view(rows, count, -1)
        outside = (values - values.clamp(self.low, self.high)).square().sum(-1).nan_to_num(1e30)
        return noise[..., self.members], values, log_weights.nan_to_num(-1e300), outside

    def adapt(self, noise: Tensor, log_weights: Tensor, outside: Tensor) -> None:
        """Move the proposal to the weighted draws, with the weights softened until enough draws share them."""
        enough = min(max(50, 10 * len(self.members)), noise.shape[1] / 4)
        softened = log_weights - 1e6 * outside
        for _ in range(200):
            if not (few := effective_size(softened) < enough).any():
                break
            softened = torch.where(few[:, None], softened * 0.7, softened)
        weights = softened.softmax(1)[..., None]
        mean = (weights * noise).sum(1, keepdim=True)
        covariance = (weights * (noise - mean)).mT @ (noise - mean)
        floor = torch.diag_embed(1e-6 * covariance.diagonal(dim1=1, dim2=2) + 1e-12)
        self.mean, self.root = mean.float(), PROPOSAL_SPREAD * torch.linalg.cholesky(covariance + floor).float()

    def sample(self, count: int, adequate: float, batch: int) -> tuple[Tensor, Tensor]:
        """`count` equally weighted draws for each row, and the effective size of the sample behind them."""
        for _ in range(MOST_ADAPTATIONS):
            noise, values, log_weights, outside = self.draw(batch)
            if effective_size(log_weights.masked_fill(outside > 0, -torch.inf)).min() >= WORKABLE_SHARE * batch:
                break
            self.adapt(noise, log_weights, outside)
        kept = [(values, log_weights.masked_fill(outside > 0, -torch.inf))]
        most = min(MOST_DRAWS, 500 * adequate, 20 * CELLS_AT_ONCE / values[:, 0].numel())
        while (size := effective_size(torch.cat([w for _, w in kept], 1))).min() < adequate and len(
            kept
        ) * batch < most:
            _, values, log_weights, outside = self.draw(batch)
            kept.append((values, log_weights.masked_fill(outside > 0, -torch.inf)))
        values, log_weights = (torch.cat(parts, 1) for parts in zip(*kept, strict=True))
        chosen = torch.multinomial(log_weights.softmax(1).nan_to_num(1.0), count, replacement=True)
        return values.gather(1, chosen[..., None].expand(-1, -1, len(self.members))), size


def _informed(flow: Factorised, unknown: Tensor, speaking: Tensor) -> Tensor:
    """The unknown nodes that evidence bears on: those with a path to it through unknown nodes."""
    parent, child = edge_ends(flow, unknown.device)
    informed = unknown & speaking
    for _ in flow.wiring.generations:
        reached = torch.zeros_like(unknown, dtype=torch.int).index_add(1, parent, (informed | speaking)[:, child].int())
        informed = informed | (unknown & (reached > 0))
    return informed


@torch.no_grad()
def draw_given(flow: Factorised, evidence: Evidence, count: int, adequate: float) -> tuple[Tensor, Tensor]:
    """Draws as [rows, count, nodes], and the smallest effective sample size of each row's components.

    That is infinite where no weighting was needed, and below `adequate` only where drawing more gave up.
    """
    unknown, (rows, size) = evidence.values.isnan(), evidence.values.shape
    noise = flow.base.sample(rows * count, size, None, unknown.device)  # first, so that one seed pairs two queries
    counted = ~unknown & ~evidence.intervened
    informed = _informed(flow, unknown, counted | evidence.low.isfinite() | evidence.high.isfinite())
    groups = defaultdict(list)
    labels = components(flow, informed, counted)
    for row, (own, free, known) in enumerate(zip(labels.tolist(), informed.tolist(), counted.tolist(), strict=True)):
        for label in sorted({own[i] for i in range(size) if free[i]}):
            groups[
                tuple(tuple(i for i in range(size) if own[i] == label and kind[i]) for kind in (free, known))
            ].append(row)
    draws = evidence.values[:, None].repeat(1, count, 1)
    effective = torch.full((rows,), torch.inf, dtype=torch.float64, device=unknown.device)
    batch = int(min(max(2 * adequate, 1_000), max(1_000, CELLS_AT_ONCE // size)))
    for (members, witnesses), sharing in groups.items():
        for some in torch.tensor(sharing, device=unknown.device).split(max(1, CELLS_AT_ONCE // (8 * batch * size))):
            found, sizes = Component(flow, evidence, some, list(members), list(witnesses)).sample(
                count, adequate, batch
            )
            filled = draws[some]
            filled[..., list(members)] = found
            draws[some], effective[some] = filled, torch.minimum(effective[some], sizes)
    pieces = (tensor.split(max(1, CELLS_AT_ONCE // size)) for tensor in (draws.view(-1, size), noise))
    return torch.cat([flow.complete(*piece) for piece in zip(*pieces, strict=True)]).view_as(draws), effective
