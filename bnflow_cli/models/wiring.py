"""A graph as a flow sees it: numbered nodes, then a numbered context that is given and not modelled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.graph.dag import Dag
from bnflow_cli.kernels.layout import Indices


@dataclass(frozen=True)
class Wiring:
    """`parents[i]` are node i's inputs. A number from `size` up is a column of the context.

    `levels`, if given, counts each categorical node's levels, with 0 for a continuous node.
    """

    parents: tuple[tuple[int, ...], ...]
    context: int = 0
    levels: tuple[int, ...] = ()
    names: tuple[str, ...] = field(default=(), repr=False)  # for messages

    @classmethod
    def of(cls, dag: Dag, nodes: Sequence[str], given: Sequence[str] = ()) -> "Wiring":
        index = {name: i for i, name in enumerate([*nodes, *given])}
        return cls(
            tuple(tuple(sorted(index[p] for p in dag.parents[node])) for node in nodes), len(given), names=tuple(nodes)
        )

    @property
    def size(self) -> int:
        return len(self.parents)

    @cached_property
    def generations(self) -> tuple[tuple[int, ...], ...]:
        """The nodes in groups, each of which has its parents in earlier groups."""
        sorter = TopologicalSorter({i: [p for p in own if p < self.size] for i, own in enumerate(self.parents)})
        sorter.prepare()
        generations = []
        while ready := sorter.get_ready():
            generations.append(tuple(sorted(ready)))
            sorter.done(*ready)
        return tuple(generations)

    @cached_property
    def order(self) -> Indices:
        return np.concatenate(self.generations).astype(np.uint32)

    def descendants(self, node: int) -> list[int]:
        reached = {node}
        for generation in self.generations:
            reached.update([i for i in generation if not reached.isdisjoint(self.parents[i])])
        return sorted(reached - {node})

    def adjacency(self) -> Tensor:
        """[size, size + context], true where the column is a parent of the row."""
        matrix = torch.zeros(self.size, self.size + self.context, dtype=torch.bool)
        for node, parents in enumerate(self.parents):
            matrix[node, list(parents)] = True
        return matrix

    def families(self) -> Tensor:
        """The adjacency, with each node among its own parents."""
        return self.adjacency() | torch.eye(self.size, self.size + self.context, dtype=torch.bool)
