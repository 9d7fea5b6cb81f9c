"""The default method: train networks that score any parent set, search over orderings, and repeat near the result."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bnflow_cli.discovery.orders import NodeSet, Order, OrderSearch, ancestors_first
from bnflow_cli.discovery.problem import EdgeMasks
from bnflow_cli.discovery.scores import POOL_SIZE, SCORING_BATCH, ParentScorer, as_masks
from bnflow_cli.progress import progress

# For each round: the most updates, and the learning rate.
SEARCH_ROUNDS = ((1_200, 0.025), (700, 0.02), (700, 0.02), (900, 0.015))
# A small table gets shorter rounds. The first lasts so many epochs, but no fewer updates than this.
FIRST_ROUND_EPOCHS = 120
FEWEST_UPDATES = 100
KICKS = 60
SHORTLIST = 6
MOST_BINNED_ROWS = 20_000
RIVAL_LOSS = 0.15  # a graph that is this many nats a row worse is trained on 1/e as often


def search(rows: Tensor, masks: EdgeMasks, min_gain: float, most_parents: int) -> Tensor:
    """Return the best graph that the search finds, where an edge must gain `min_gain` nats a row."""
    count, size = rows.shape
    scorer = ParentScorer(rows)
    generator = random.Random(torch.initial_seed())
    # The slopes are fitted to every row, so a small table must pay more for an edge.
    penalty = min_gain + math.log(count) / count
    edge_penalties = (penalty * masks.penalty_shares).tolist()

    def penalised(node: int, sets: Sequence[NodeSet]) -> list[float]:
        scored = zip(scorer.scores(node, sets), sets, strict=True)
        return [score - sum(edge_penalties[node][parent] for parent in parents) for score, parents in scored]

    required = _as_sets(masks.required)
    graph = _as_sets(masks.start | masks.required)
    order = ancestors_first(_as_sets(masks.start), generator.sample(range(size), size))
    order = ancestors_first(required, order)
    # Dependent pairs get more of the training, which matters most in a wide table.
    information = _pairwise_information(scorer.rows[:MOST_BINNED_ROWS, 1])
    edge_odds = (information.sqrt().clamp(max=0.5) + 0.5 / size) * masks.allowed
    pool = _random_pool(edge_odds)
    rounds = _rounds(count)
    with progress(f"search, min-gain {min_gain:g}", sum(updates for updates, _ in rounds)) as advance:
        for updates, rate in rounds:
            scorer.learn(pool | masks.required[:, None], updates, rate, advance)
            advance(0, "searching")
            candidates = _candidates(scorer, graph, masks.allowed, penalty / 4)
            orders = OrderSearch(penalised, candidates, required, most_parents)
            order = orders.best(order, KICKS, generator)
            graph = orders.graph(order)
            pool = _pool_near(orders, order, edge_odds)
    return as_masks(graph, size)


def _rounds(rows: int) -> list[tuple[int, float]]:
    first_updates = max(FEWEST_UPDATES, FIRST_ROUND_EPOCHS * rows / SCORING_BATCH)
    share = min(1.0, first_updates / SEARCH_ROUNDS[0][0])
    return [(round(updates * share), rate) for updates, rate in SEARCH_ROUNDS]


def _as_sets(graph: Tensor) -> list[NodeSet]:
    return [frozenset(row.nonzero()[:, 0].tolist()) for row in graph]


def _pairwise_information(rows: Tensor) -> Tensor:
    """Return each pair's mutual information, from a table of its quantiles, which needs no training."""
    count, size = rows.shape
    bins = min(8, max(2, round((count / 20) ** 0.5)))
    ranks = rows.argsort(0).argsort(0)
    in_bin = one_hot(ranks * bins // count).flatten(1).float()
    joint = (in_bin.T @ in_bin / count).view(size, bins, size, bins)
    information = torch.xlogy(joint, joint * bins**2).sum((1, 3))
    by_chance = (bins - 1) ** 2 / (2 * count)
    return (information - by_chance).clamp(min=0)


def _random_pool(edge_odds: Tensor) -> Tensor:
    """Draw parent sets for each node, mostly small ones."""
    size = len(edge_odds)
    shares = edge_odds / edge_odds.sum(1, keepdim=True).clamp(min=1e-9)
    draws = torch.rand(size, POOL_SIZE, size)
    mean_sizes = 5 * torch.rand(size, POOL_SIZE, 1)
    return draws < (mean_sizes * shares[:, None]).clamp(max=0.7)


def _pool_near(orders: OrderSearch, order: Order, edge_odds: Tensor) -> Tensor:
    """Draw the parent sets of the graph and of its close rivals, half of them with a parent more or less."""
    size = len(order)
    candidates = as_masks(orders.candidates, size)
    pools = []
    for node, losses in enumerate(orders.rivals(order)):
        weights = torch.tensor(list(losses.values())).div(-RIVAL_LOSS).exp() + 0.03
        drawn = torch.multinomial(weights, POOL_SIZE, replacement=True)
        sets = as_masks(list(losses), size)[drawn]
        flipped = torch.multinomial(0.5 * sets + candidates[node] + edge_odds[node] + 1e-9, 1)
        flips = torch.zeros_like(sets).scatter(1, flipped, torch.rand(POOL_SIZE, 1) < 0.5)
        pools.append((sets ^ flips) & (edge_odds[node] > 0))
    return torch.stack(pools)


def _candidates(scorer: ParentScorer, graph: list[NodeSet], allowed: Tensor, least_gain: float) -> list[NodeSet]:
    """Return each node's Markov blanket, and the few others that add most, alone or beside its parents."""
    edges = as_masks(graph, len(graph))
    share_a_child = edges.T.float() @ edges.float() > 0
    near = edges | share_a_child
    for node, others in enumerate(_as_sets(allowed)):
        for base in {frozenset(), graph[node]}:
            new = sorted(others - base)
            sets = [base] + [base | {other} for other in new]
            scores = torch.tensor(scorer.scores(node, sets))
            gains, places = (scores[1:] - scores[0]).topk(min(SHORTLIST, len(new)))
            near[node, [new[place] for place in places[gains > least_gain]]] = True
    return _as_sets((near | near.T) & allowed)
