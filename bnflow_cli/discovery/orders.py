"""The best graph for given scores, by a search over orderings of the nodes.

An ordering gives each node its best parents among the nodes before it, so every graph tried is a DAG.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

NodeSet = frozenset[int]
Order = list[int]

NEGLIGIBLE_GAIN = 1e-9
KICKED_NEIGHBOURS = 5


class ScoredSet(NamedTuple):
    """A set of parents for a node, with its score."""

    score: float
    parents: NodeSet


class Move(NamedTuple):
    """A node's move to another place. `new_parents` holds its own, and those of the last node that it passes."""

    gain: float
    place: int
    new_parents: dict[int, NodeSet]


@dataclass
class OrderSearch:
    """Maximises the sum of `scores(node, sets)`. Every ordering has each node after its `required` parents."""

    scores: Callable[[int, Sequence[NodeSet]], list[float]]
    candidates: list[NodeSet]
    required: list[NodeSet]
    most_parents: int
    cache: dict[tuple[int, NodeSet], ScoredSet] = field(default_factory=dict)

    def best_parents(self, node: int, before: Iterable[int]) -> ScoredSet:
        """Choose a node's parents among those `before` it."""
        offered = self.candidates[node].intersection(before)
        if (node, offered) not in self.cache:
            self.cache[node, offered] = self._greedy_parents(node, offered)
        return self.cache[node, offered]

    def _greedy_parents(self, node: int, offered: NodeSet) -> ScoredSet:
        """Add the best parent for as long as that gains, and then drop parents likewise."""
        required = self.required[node]
        parents = required
        score = self.scores(node, [parents])[0]
        for growing in (True, False):
            while not growing or len(parents) < self.most_parents:
                changes = offered - parents if growing else parents - required
                sets = [parents ^ {other} for other in sorted(changes)]
                scores = self.scores(node, sets)
                if not scores or max(scores) <= score:
                    break
                score = max(scores)
                parents = sets[scores.index(score)]
        return ScoredSet(score, parents)

    def graph(self, order: Order) -> list[NodeSet]:
        """Return each node's parents under an ordering."""
        return [self.best_parents(node, order[: order.index(node)]).parents for node in range(len(order))]

    def total(self, order: Order) -> float:
        """Return the score of an ordering."""
        return sum(self.best_parents(node, order[:place]).score for place, node in enumerate(order))

    def moves(self, order: Order, node: int) -> Iterator[Move]:
        """Yield each move of a node, backwards and then forwards, that takes it past a candidate neighbour."""
        start = order.index(node)
        staying = self.best_parents(node, order[:start])
        for places in (reversed(range(start)), range(start + 1, len(order))):
            before_node = set(order[:start])
            others_gain = 0.0
            for place in places:
                other = order[place]
                if other in self.required[node] or node in self.required[other]:
                    break
                if other not in self.candidates[node] and node not in self.candidates[other]:
                    continue
                before_node ^= {other}
                before_other = set(order[:place])
                passed = self.best_parents(other, before_other ^ {node})
                others_gain += passed.score - self.best_parents(other, before_other).score
                moved = self.best_parents(node, before_node)
                gain = others_gain + moved.score - staying.score
                yield Move(gain, place, {node: moved.parents, other: passed.parents})

    def climb(self, order: Order, nodes: Sequence[int]) -> Order:
        """Move one of `nodes` at a time to its best place, until none gains."""
        order = list(order)
        moved = True
        while moved:
            moved = False
            for node in nodes:
                best = max(self.moves(order, node), key=lambda move: move.gain, default=None)
                if best and best.gain > NEGLIGIBLE_GAIN:
                    order.remove(node)
                    order.insert(best.place, node)
                    moved = True
        return order

    def best(self, order: Order, kicks: int, generator: random.Random) -> Order:
        """Climb. Then, to leave a local optimum, shuffle some related nodes and climb again, `kicks` times."""
        order = self.climb(order, order)
        for _ in range(kicks):
            centre = generator.choice(order)
            neighbours = generator.sample(sorted(self.candidates[centre]), len(self.candidates[centre]))
            kicked = [centre, *neighbours[:KICKED_NEIGHBOURS]]
            swaps = dict(zip(kicked, generator.sample(kicked, len(kicked)), strict=True))
            rival = ancestors_first(self.required, [swaps.get(node, node) for node in order])
            rival = self.climb(rival, [*neighbours, centre])
            if self.total(rival) > self.total(order) - NEGLIGIBLE_GAIN:
                order = rival
        return self.climb(order, order)

    def rivals(self, order: Order) -> list[dict[NodeSet, float]]:
        """Return each node's parents in the graphs one move away, with how much the best such graph loses."""
        losses = [{parents: 0.0} for parents in self.graph(order)]
        for moved in order:
            for move in self.moves(order, moved):
                for node, parents in move.new_parents.items():
                    losses[node][parents] = min(-move.gain, losses[node].get(parents, math.inf))
        return losses


def ancestors_first(parents: Sequence[NodeSet], preferred: Order) -> Order:
    """Return `preferred`, with each node's ancestors brought in front of it."""
    placed: dict[int, None] = {}

    def place(node: int) -> None:
        if node not in placed:
            for parent in sorted(parents[node], key=preferred.index):
                place(parent)
            placed[node] = None

    for node in preferred:
        place(node)
    return list(placed)
