"""The default method: train networks that score any parent set, search over orderings, and repeat near the result."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bnflow_cli.discovery.orders import Orders, Parents, topological
from bnflow_cli.discovery.problem import Knowledge
from bnflow_cli.discovery.scores import BATCH, POOL, Scores, as_masks
from bnflow_cli.progress import progress

# For each round: the most updates, and the learning rate.
ROUNDS = ((1_200, 0.025), (700, 0.02), (700, 0.02), (900, 0.015))
EPOCHS, FEWEST_UPDATES = 120, 100  # in the first round
KICKS = 60
SHORTLIST = 6
MOST_BINNED = 20_000
RIVAL_LOSS = 0.15  # a graph that is this many nats a row worse is trained on 1/e as often


def _sets(graph: Tensor) -> list[Parents]:
    return [frozenset(row.nonzero()[:, 0].tolist()) for row in graph]


def _dependence(columns: Tensor) -> Tensor:
    """The mutual information of each pair, from a table of their quantiles. It needs no training to see a pattern."""
    count, size = columns.shape
    bins = min(8, max(2, round((count / 20) ** 0.5)))
    cells = one_hot(columns.argsort(0).argsort(0) * bins // count).flatten(1).float()
    joint = (cells.T @ cells / count).view(size, bins, size, bins)
    by_chance = (bins - 1) ** 2 / (2 * count)
    return (torch.xlogy(joint, joint * bins**2).sum((1, 3)) - by_chance).clamp(min=0)


def _any_sets(odds: Tensor) -> Tensor:
    """Random parent sets, mostly small."""
    size = len(odds)
    chances = odds / odds.sum(1, keepdim=True).clamp(min=1e-9)
    return torch.rand(size, POOL, size) < (5 * torch.rand(size, POOL, 1) * chances[:, None]).clamp(max=0.7)


def _sets_near(orders: Orders, order: list[int], odds: Tensor) -> Tensor:
    """The parent sets of the graph and of its close rivals, half of them with a parent more or less."""
    size, pools = len(order), []
    candidates = as_masks(orders.candidates, size)
    for node, losses in enumerate(orders.rivals(order)):
        weights = torch.tensor(list(losses.values())).div(-RIVAL_LOSS).exp() + 0.03
        masks = as_masks(list(losses), size)[torch.multinomial(weights, POOL, replacement=True)]
        flipped = torch.multinomial(0.5 * masks + candidates[node] + odds[node] + 1e-9, 1)
        flips = torch.zeros_like(masks).scatter(1, flipped, torch.rand(POOL, 1) < 0.5)
        pools.append((masks ^ flips) & (odds[node] > 0))
    return torch.stack(pools)


def _candidates(scores: Scores, graph: list[Parents], allowed: Tensor, least_gain: float) -> list[Parents]:
    """The search tries only a node's Markov blanket, and the few that add most alone or beside its parents."""
    size = len(graph)
    edges = as_masks(graph, size)
    near = edges | (edges.T.float() @ edges.float() > 0)
    for node, others in enumerate(_sets(allowed)):
        for base in {frozenset(), graph[node]}:
            new = sorted(others - base)
            values = torch.tensor(scores.of(node, [base, *(base | {other} for other in new)]))
            gains, places = (values[1:] - values[0]).topk(min(SHORTLIST, len(new)))
            near[node, [new[place] for place in places[gains > least_gain]]] = True
    return _sets((near | near.T) & allowed)


def search(rows: Tensor, knowledge: Knowledge, min_gain: float, most_parents: int) -> Tensor:
    count, size = rows.shape
    scores, generator = Scores(rows), random.Random(torch.initial_seed())
    # The slopes are fitted to every row, so a small table must pay more for an edge.
    charge = min_gain + math.log(count) / count
    charges = (charge * knowledge.shares).tolist()

    def charged(node: int, sets: Sequence[Parents]) -> list[float]:
        values = zip(scores.of(node, sets), sets, strict=True)
        return [value - sum(charges[node][parent] for parent in parents) for value, parents in values]

    share = min(1.0, max(FEWEST_UPDATES, EPOCHS * count / BATCH) / ROUNDS[0][0])
    rounds = [(round(updates * share), rate) for updates, rate in ROUNDS]
    required, graph = _sets(knowledge.required), _sets(knowledge.start | knowledge.required)
    order = topological(required, topological(_sets(knowledge.start), generator.sample(range(size), size)))
    # How often to try an edge. Dependent pairs get more of the training, which matters most in a wide table.
    odds = (_dependence(scores.rows[:MOST_BINNED, 1]).sqrt().clamp(max=0.5) + 0.5 / size) * knowledge.allowed
    pool = _any_sets(odds) | knowledge.required[:, None]
    with progress(f"search, min-gain {min_gain:g}", sum(updates for updates, _ in rounds)) as advance:
        for updates, rate in rounds:
            scores.learn(pool, updates, rate, advance)
            advance(0, "searching")
            orders = Orders(charged, _candidates(scores, graph, knowledge.allowed, charge / 4), required, most_parents)
            order = orders.best(order, KICKS, generator)
            graph = orders.graph(order)
            pool = _sets_near(orders, order, odds) | knowledge.required[:, None]
    return as_masks(graph, size)
