"""Draws from a factorised flow given evidence, by importance sampling in the flow's noise.

The evidence is a `Batch`. A cell with a value is observed or, if its weight is 0, set from outside. A cell that
is NaN is unknown. It is drawn between its `low` and `high`, and weighs the draw by the probability of that.
"""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.evidence import components, edge_ends, effective_size
from bnflow_cli.models.joint_roots import Drawable

CELLS_AT_ONCE = 4_000_000
MOST_DRAWS = 2_000_000
MOST_ADAPTATIONS = 25
# An effective sample size below this is no answer: the mean would be off by a tenth of the sd.
LEAST_EFFECTIVE = 100
# While at least this share of the draws counts, more draws are cheaper and safer than a new proposal.
WORKABLE_SHARE = 0.02
# An adapted proposal keeps this share of the model's own noise, so that no weight can grow without bound.
DEFENSIVE_SHARE = 0.1
PROPOSAL_SPREAD = 1.15
LEAST_LOG_WEIGHT = -1e5  # below it, float32 cannot tell the weights apart

# Some unknown nodes that depend on one another, and their observed children.
NodeGroup = tuple[tuple[int, ...], tuple[int, ...]]


class Proposals(NamedTuple):
    """Some draws for each row. Every field starts with the axes [rows, draws]."""

    noise: Tensor
    values: Tensor
    log_weights: Tensor


class ImportanceSampler:
    """Draws some unknown nodes that depend on one another, in rows that all lack them."""

    def __init__(
        self, model: Drawable, evidence: Batch, members: list[int], children: list[int], generator: Generator | None
    ) -> None:
        self.model = model
        self.members = members
        self.observed_children = children
        self.generator = generator
        self.values = evidence.values.nan_to_num(0.0)  # the other unknown nodes have no bearing, and are not drawn
        self.values[:, members] = torch.nan
        self.evidence = replace(evidence, values=self.values)
        self.proposal: tuple[Tensor, Tensor] | None = None  # a normal's mean, and the root of its covariance

    def _propose_noise(self, count: int) -> tuple[Tensor, Tensor]:
        """Return noise for every node, and the log of its density under the model over that under the proposal."""
        rows, size = self.values.shape
        device = self.values.device
        noise = self.model.base.sample(rows * count, size, self.generator, device).view(rows, count, size)
        if self.proposal is None:
            return noise, torch.zeros(rows, count, dtype=torch.float64, device=device)
        mean, root = self.proposal
        adapted = mean + torch.randn(rows, count, len(self.members), generator=self.generator, device=device) @ root.mT
        defensive = torch.rand(rows, count, 1, generator=self.generator, device=device) < DEFENSIVE_SHARE
        noise[..., self.members] = torch.where(defensive, noise[..., self.members], adapted)
        white = torch.linalg.solve_triangular(root, (noise[..., self.members] - mean).mT, upper=False)
        log_volume = root.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True)
        log_adapted = -(white.square().sum(1) + len(self.members) * math.log(2 * math.pi)) / 2 - log_volume
        log_base = self.model.base.log_prob(noise)[..., self.members].sum(-1).double()
        log_ratio = math.log1p(-DEFENSIVE_SHARE) + log_adapted - log_base
        return noise, -torch.logaddexp(log_ratio, log_ratio.new_tensor(math.log(DEFENSIVE_SHARE)))

    def _propose(self, count: int) -> Proposals:
        noise, log_weights = self._propose_noise(count)
        copies = self.evidence.map(lambda field: field.repeat_interleave(count, 0))
        x, terms = self.model.weighted_draw(copies, noise.flatten(0, 1))
        log_weights += terms[:, self.observed_children].double().sum(1).view(-1, count)
        values = x[:, self.members].view(len(noise), count, -1)
        return Proposals(noise[..., self.members], values, log_weights.nan_to_num(-1e300))

    def _adapt(self, drawn: Proposals) -> None:
        """Move the proposal to the weighted draws, with the weights softened until enough draws share them."""
        enough = min(max(50, 10 * len(self.members)), drawn.noise.shape[1] / 4)
        softened = drawn.log_weights
        for _ in range(200):
            too_few = effective_size(softened) < enough
            if not too_few.any():
                break
            softened = torch.where(too_few[:, None], softened * 0.7, softened)
        weights = softened.softmax(1)[..., None]
        mean = (weights * drawn.noise).sum(1, keepdim=True)
        covariance = (weights * (drawn.noise - mean)).mT @ (drawn.noise - mean)
        floor = torch.diag_embed(1e-6 * covariance.diagonal(dim1=1, dim2=2) + 1e-12)
        self.proposal = (mean.float(), PROPOSAL_SPREAD * torch.linalg.cholesky(covariance + floor).float())

    def sample(self, count: int, adequate: float, at_once: int) -> tuple[Tensor, Tensor]:
        """Return `count` equally weighted draws for each row, and the effective size of the sample behind them."""
        for _ in range(MOST_ADAPTATIONS):
            drawn = self._propose(at_once)
            if effective_size(drawn.log_weights).min() >= WORKABLE_SHARE * at_once:
                break
            self._adapt(drawn)
        values = [drawn.values]
        log_weights = drawn.log_weights
        most = min(MOST_DRAWS, 500 * adequate, 20 * CELLS_AT_ONCE / drawn.values[:, 0].numel())
        while effective_size(log_weights).min() < adequate and log_weights.shape[1] < most:
            drawn = self._propose(at_once)
            values.append(drawn.values)
            log_weights = torch.cat([log_weights, drawn.log_weights], 1)
        chances = log_weights.softmax(1).nan_to_num(1.0)
        chosen = torch.multinomial(chances, count, replacement=True, generator=self.generator)
        sizes = effective_size(log_weights) * (log_weights.amax(1) > LEAST_LOG_WEIGHT)
        return torch.cat(values, 1).take_along_dim(chosen[..., None], 1), sizes


def _informed(model: Drawable, unknown: Tensor, has_evidence: Tensor) -> Tensor:
    """Mark the unknown nodes that evidence bears on, which have a path to it through unknown nodes."""
    parent, child = edge_ends(model.edges, unknown.device)
    informed = unknown & has_evidence
    while True:
        from_children = (informed | has_evidence)[:, child].int()
        reached = unknown & (torch.zeros_like(unknown, dtype=torch.int).index_add(1, parent, from_children) > 0)
        if not (reached & ~informed).any():
            return informed
        informed |= reached


def _components(model: Drawable, evidence: Batch) -> dict[NodeGroup, list[int]]:
    """Return the rows that have each component."""
    observed = evidence.evidence_weights() > 0
    rows: dict[NodeGroup, list[int]] = defaultdict(list)
    if not observed.any():
        return rows
    informed = _informed(model, evidence.values.isnan(), observed)
    cells = zip(components(model.edges, informed, observed).tolist(), informed.tolist(), observed.tolist(), strict=True)
    for row, (labels, is_informed, is_observed) in enumerate(cells):
        for label in sorted({labels[node] for node in range(len(labels)) if is_informed[node]}):
            nodes = [node for node in range(len(labels)) if labels[node] == label]
            members = tuple(node for node in nodes if is_informed[node])
            rows[members, tuple(node for node in nodes if is_observed[node])].append(row)
    return rows


@torch.no_grad()
def draw_given(
    model: Drawable, evidence: Batch, count: int, adequate: float, generator: Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Return [rows, count, nodes] draws, and the smallest effective sample size of each row's components.

    That size is infinite where no weighting was needed, and below `adequate` only where drawing more gave up.
    """
    rows, size = evidence.values.shape
    device = evidence.values.device
    noise = model.base.sample(rows * count, size, generator, device)  # first, so that one seed pairs two queries
    draws = evidence.values[:, None].repeat(1, count, 1)
    effective = torch.full((rows,), torch.inf, dtype=torch.float64, device=device)
    at_once = int(max(1_000, min(2 * adequate, CELLS_AT_ONCE // size)))
    for (members, children), sharing in _components(model, evidence).items():
        for some in torch.tensor(sharing, device=device).split(max(1, CELLS_AT_ONCE // (8 * at_once * size))):
            sampler = ImportanceSampler(model, evidence[some], list(members), list(children), generator)
            filled = draws[some]
            filled[..., list(members)], sizes = sampler.sample(count, adequate, at_once)
            draws[some] = filled
            effective[some] = torch.minimum(effective[some], sizes)
    piece = max(1, CELLS_AT_ONCE // size)
    weights = None if evidence.weights is None else evidence.weights.repeat_interleave(count, 0)
    completed = map(model.draw, Batch(draws.view(-1, size), weights).split(piece), noise.split(piece))
    return torch.cat(list(completed)).view_as(draws), effective
