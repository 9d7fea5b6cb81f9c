"""A graph as a flow sees it: numbered nodes, then a numbered context that is given and not modelled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.graph.dag import Dag, generations
from bnflow_cli.kernels.layout import Indices


@dataclass(frozen=True)
class Wiring:
    """`parents[i]` are node i's inputs. A number from `size` up is a column of the context.

    `levels`, if given, counts the levels of each node that has a softmax, with 0 for the others. `grades` has what
    children read at each level of some other nodes, and `codes` those of them whose levels have no order.
    """

    parents: tuple[tuple[int, ...], ...]
    context: int = 0
    levels: tuple[int, ...] = ()
    names: tuple[str, ...] = field(default=(), repr=False)  # for messages
    grades: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    codes: frozenset[int] = field(default=frozenset(), repr=False)

    @classmethod
    def of(cls, dag: Dag, nodes: Sequence[str], given: Sequence[str] = ()) -> "Wiring":
        """Number these nodes of a graph, and then the `given` ones as the context."""
        index = {name: i for i, name in enumerate([*nodes, *given])}
        parents = tuple(tuple(sorted(index[parent] for parent in dag.parents[node])) for node in nodes)
        return cls(parents, len(given), names=tuple(nodes))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.parents)

    @cached_property
    def readings(self) -> dict[int, tuple[float, ...]]:
        """What children read at each level, for every node whose levels they should tell apart."""
        ranks = {node: tuple(map(float, range(count))) for node, count in enumerate(self.levels) if count}
        return ranks | {node: readings for node, readings in enumerate(self.grades) if readings}

    @cached_property
    def unordered(self) -> frozenset[int]:
        """The nodes whose levels have no order."""
        return self.codes.union(node for node, count in enumerate(self.levels) if count)

    @cached_property
    def generations(self) -> tuple[tuple[int, ...], ...]:
        """The nodes in groups, each of which has its parents in earlier groups."""
        return generations({node: [i for i in parents if i < self.size] for node, parents in enumerate(self.parents)})

    @cached_property
    def order(self) -> Indices:
        """The nodes, with parents first."""
        return np.concatenate(self.generations).astype(np.uint32)

    def adjacency(self) -> Tensor:
        """Return a [size, size + context] matrix that is true where the column is a parent of the row."""
        matrix = torch.zeros(self.size, self.size + self.context, dtype=torch.bool)
        for node, parents in enumerate(self.parents):
            matrix[node, list(parents)] = True
        return matrix

    def families(self) -> Tensor:
        """Return the adjacency, with each node among its own parents."""
        return self.adjacency() | torch.eye(self.size, self.size + self.context, dtype=torch.bool)
