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

    `levels`, if given, counts each categorical node's levels, with 0 for a continuous node.
    """

    parents: tuple[tuple[int, ...], ...]
    context: int = 0
    levels: tuple[int, ...] = ()
    names: tuple[str, ...] = field(default=(), repr=False)  # for messages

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
