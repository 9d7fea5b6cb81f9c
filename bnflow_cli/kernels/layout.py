"""Where each unmasked weight of a residual block lives in the block's row of parameters.

A row holds, in this order: the weights into the hidden units, unit by unit; the weights out of them,
unit by unit; the hidden biases; the output biases; each node's log-scale, if any; and the activation's
sharpness, if it has one. Inputs are numbered nodes first, then the context.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

ACTIVATIONS = ("lipmish", "lipswish", "tanh", "elu", "relu")
SHARPENED = ("lipmish", "lipswish")
BOUNDS = ("none", "spectral", "diagonal")
SPECTRAL = BOUNDS.index("spectral")
DIAGONAL = BOUNDS.index("diagonal")
# No activation's slope falls below minus this.
STEEPEST_DESCENT = 0.11

Indices = NDArray[np.uint32]


def as_indices(values: ArrayLike) -> Indices:
    """Copy the values into the one type of index array that the CPU's kernels are compiled for."""
    return np.array(values, np.uint32, order="C")


class Unit(NamedTuple):
    """A hidden unit, given by the inputs that it reads and the nodes that it writes.

    The first node that it writes is its owner. If the unit reads its owner, that comes first too.
    """

    reads: tuple[int, ...]
    writes: tuple[int, ...]


class BlockTables(NamedTuple):
    """A layout as plain numbers and arrays, for compiled code."""

    reads: Indices  # unit h's incoming weights are reads[h]:reads[h + 1]
    writes: Indices  # and its outgoing ones writes[h]:writes[h + 1]
    node: Indices  # the input or output at the other end of each weight
    order: Indices  # the nodes, parents first
    owned: Indices  # order[k] owns the units owned[k]:owned[k + 1]
    size: int  # the number of nodes
    inputs: int  # of nodes and context values
    hidden: int  # of hidden units
    hidden_bias: int  # where each part of the row starts; 0 for a part that is absent
    output_bias: int
    scale: int
    sharpness: int
    length: int  # of the whole row
    activation: int  # an index into ACTIVATIONS
    reads_nodes: bool  # False for a plain network, whose units read only the context
    bound: int  # an index into BOUNDS
    limit: float


class PathTables(NamedTuple):
    """The map x gain - offset - W inputs, for a sparse W."""

    starts: Indices  # output i has the weights starts[i]:starts[i + 1]
    source: Indices  # the input of each weight
    weights: NDArray[np.float32]
    gain: NDArray[np.float32]
    offset: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Layout:
    """The shape that all blocks of one stack share.

    `bound` keeps a block invertible. "spectral" holds each matrix's norm over the nodes to `limit`;
    "diagonal" holds to `limit` the most that a node's own units can subtract from its diagonal.
    """

    generations: Sequence[Sequence[int]]  # the nodes in groups, each after those that it reads
    units: Sequence[Unit]
    context: int = 0
    activation: str = "lipmish"
    bound: Literal["none", "spectral", "diagonal"] = "spectral"
    limit: float = 0.99
    scaled: bool = False
    per_device: dict[Hashable, Any] = field(default_factory=dict, repr=False)  # back ends keep their tables here

    @cached_property
    def tables(self) -> BlockTables:
        """Number the weights, with the units sorted by their owners, parents first."""
        order = [node for generation in self.generations for node in generation]
        rank = {node: k for k, node in enumerate(order)}
        units = sorted(self.units, key=lambda unit: rank[unit.writes[0]])
        owner_ranks = [rank[unit.writes[0]] for unit in units]
        runs = [unit.reads for unit in units] + [unit.writes for unit in units]
        starts = np.cumsum([0, *map(len, runs)])
        node = [i for run in runs for i in run]
        size = len(order)
        hidden = len(units)
        scale = len(node) + hidden + size
        sharpness = scale + size if self.scaled else scale
        sharpened = self.activation in SHARPENED
        return BlockTables(
            reads=as_indices(starts[: hidden + 1]),
            writes=as_indices(starts[hidden:]),
            node=as_indices(node),
            order=as_indices(order),
            owned=as_indices(np.searchsorted(owner_ranks, np.arange(size + 1))),
            size=size,
            inputs=size + self.context,
            hidden=hidden,
            hidden_bias=len(node),
            output_bias=len(node) + hidden,
            scale=scale if self.scaled else 0,
            sharpness=sharpness if sharpened else 0,
            length=sharpness + 1 if sharpened else sharpness,
            activation=ACTIVATIONS.index(self.activation),
            reads_nodes=any(i < size for unit in units for i in unit.reads),
            bound=BOUNDS.index(self.bound),
            limit=self.limit,
        )

    @cached_property
    def unit_of_weight(self) -> Indices:
        """Give the hidden unit that each incoming, then each outgoing weight belongs to."""
        t = self.tables
        counts = np.concatenate([np.diff(t.reads), np.diff(t.writes)])
        return np.repeat(np.tile(np.arange(t.hidden, dtype=np.uint32), 2), counts)

    @cached_property
    def groups(self) -> Indices:
        """Give for each weight the group whose bound shrinks it (row 0) and whose measure it moves (row 1).

        The spectral bound's groups are the two matrices, the diagonal bound's are the nodes. The number
        `group_count` stands for no group.
        """
        t = self.tables
        groups = np.full((2, len(t.node)), self.group_count, np.uint32)
        if self.bound == "spectral":
            groups[:, t.writes[0] :] = 1
            groups[:, np.flatnonzero(t.node[: t.writes[0]] < t.size)] = 0
        elif self.bound == "diagonal":
            owners = t.node[t.writes[:-1]]
            groups[:, t.writes[:-1]] = owners
            groups[1, t.reads[:-1]] = owners
        return groups

    @cached_property
    def plain(self) -> bool:
        """Say whether the parameters are the weights, with no bound, scale or sharpness to apply."""
        return self.bound == "none" and not self.scaled and self.activation not in SHARPENED

    @cached_property
    def group_count(self) -> int:
        """Count the groups of weights that the bound measures."""
        return {"none": 0, "spectral": 2, "diagonal": self.tables.size}[self.bound]

    def restricted(self, nodes: Sequence[int]) -> tuple["Layout", list[int], list[int]]:
        """Cut out the given nodes, which must be in order, from a layout whose units touch only their owners.

        Return the layout of these nodes alone, the places of its parameters in this layout's row, and the context
        columns that it reads.
        """
        t = self.tables
        new_index = {node: k for k, node in enumerate(nodes)}
        units = [unit for unit in range(t.hidden) if t.node[t.writes[unit]] in new_index]
        incoming = [range(t.reads[unit], t.reads[unit + 1]) for unit in units]
        sources = [t.node[weights].tolist() for weights in incoming]
        context = sorted({i for reads in sources for i in reads[1:]})
        new_index |= {i: len(nodes) + k for k, i in enumerate(context)}
        renumbered = [tuple(new_index[i] for i in reads) for reads in sources]
        part = replace(
            self,
            generations=[range(len(nodes))],
            units=[Unit(reads, writes=reads[:1]) for reads in renumbered],
            context=len(context),
            per_device={},
        )
        places = [weight for weights in incoming for weight in weights]
        places += t.writes[units].tolist()
        places += [t.hidden_bias + unit for unit in units]
        places += [t.output_bias + i for i in nodes]
        if t.scale:
            places += [t.scale + i for i in nodes]
        if t.sharpness:
            places.append(t.sharpness)
        return part, places, [i - t.size for i in context]
