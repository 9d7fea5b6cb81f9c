"""The best graph for given scores, by a search over orderings of the nodes.

An ordering gives each node its best parents among the nodes before it, so every graph tried is a DAG.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

Parents = frozenset[int]
Order = list[int]

TINY = 1e-9
KICKED = 5


@dataclass
class Orders:
    """`scores(node, sets)` is to be maximised. Every ordering has each node after its `required` parents."""

    scores: Callable[[int, Sequence[Parents]], list[float]]
    candidates: list[Parents]
    required: list[Parents]
    most_parents: int
    chosen: dict[tuple[int, Parents], tuple[float, Parents]] = field(default_factory=dict)

    def family(self, node: int, before: Sequence[int] | set[int]) -> tuple[float, Parents]:
        """The score and the parents: add the best while that pays, then drop likewise."""
        offered = self.candidates[node].intersection(before)
        if (node, offered) not in self.chosen:
            parents = self.required[node]
            score = self.scores(node, [parents])[0]
            for growing in (True, False):
                while not growing or len(parents) < self.most_parents:
                    changes = offered - parents if growing else parents - self.required[node]
                    sets = [parents ^ {other} for other in sorted(changes)]
                    values = self.scores(node, sets)
                    if not values or max(values) <= score:
                        break
                    score, parents = max(values), sets[values.index(max(values))]
            self.chosen[node, offered] = score, parents
        return self.chosen[node, offered]

    def graph(self, order: Order) -> list[Parents]:
        return [self.family(node, order[: order.index(node)])[1] for node in range(len(order))]

    def total(self, order: Order) -> float:
        return sum(self.family(node, order[:place])[0] for place, node in enumerate(order))

    def moves(self, order: Order, node: int) -> Iterator[tuple[float, int, list[tuple[int, Parents]]]]:
        """For each place that `node` can move to: the gain, the place, and the last two families to change."""
        start = order.index(node)
        staying = self.family(node, order[:start])[0]
        for places in (range(start - 1, -1, -1), range(start + 1, len(order))):
            before, passed = set(order[:start]), 0.0
            for place in places:
                other = order[place]
                if other in self.required[node] or node in self.required[other]:
                    break
                if other not in self.candidates[node] and node not in self.candidates[other]:
                    continue
                before ^= {other}
                old = set(order[:place])
                theirs = self.family(other, old ^ {node})
                passed += theirs[0] - self.family(other, old)[0]
                own = self.family(node, before)
                yield passed + own[0] - staying, place, [(node, own[1]), (other, theirs[1])]

    def climb(self, order: Order, nodes: Sequence[int]) -> Order:
        """Move one of `nodes` at a time to its best place, until none gains."""
        order, moved = list(order), True
        while moved:
            moved = False
            for node in nodes:
                gain, place, _ = max(self.moves(order, node), key=lambda move: move[0], default=(0, 0, []))
                if gain > TINY:
                    order.insert(place, order.pop(order.index(node)))
                    moved = True
        return order

    def best(self, order: Order, kicks: int, generator: random.Random) -> Order:
        """Climb. Then, to leave a local optimum, shuffle some related nodes and climb again, `kicks` times."""
        order = self.climb(order, order)
        for _ in range(kicks):
            centre = generator.choice(order)
            near = generator.sample(sorted(self.candidates[centre]), len(self.candidates[centre]))
            kicked = [centre, *near[:KICKED]]
            swaps = dict(zip(kicked, generator.sample(kicked, len(kicked)), strict=True))
            rival = topological(self.required, [swaps.get(node, node) for node in order])
            rival = self.climb(rival, [*near, centre])
            if self.total(rival) > self.total(order) - TINY:
                order = rival
        return self.climb(order, order)

    def rivals(self, order: Order) -> list[dict[Parents, float]]:
        """Each node's parents in the graphs one move away, with how much the best such graph loses."""
        losses = [{parents: 0.0} for parents in self.graph(order)]
        for moved in order:
            for gain, _, families in self.moves(order, moved):
                for node, parents in families:
                    losses[node][parents] = min(-gain, losses[node].get(parents, math.inf))
        return losses


def topological(parents: Sequence[Parents], preferred: Order) -> Order:
    """`preferred`, with each node's ancestors brought in front of it."""
    placed: dict[int, None] = {}

    def place(node: int) -> None:
        if node not in placed:
            for parent in sorted(parents[node], key=preferred.index):
                place(parent)
            placed[node] = None

    for node in preferred:
        place(node)
    return list(placed)
