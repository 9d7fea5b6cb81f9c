"""Where each unmasked weight of a residual block lives in the block's row of parameters.

A row holds, in this order: the weights into the hidden units, unit by unit; the weights out of them,
unit by unit; the hidden biases; the output biases; each node's log-scale, if any; and the activation's
sharpness, if it has one. Inputs are numbered nodes first, then the context.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

ACTIVATIONS = ("lipmish", "lipswish", "tanh", "elu", "relu")
SHARPENED = ("lipmish", "lipswish")
BOUNDS = ("none", "spectral", "diagonal")
SPECTRAL, DIAGONAL = BOUNDS.index("spectral"), BOUNDS.index("diagonal")
# No activation's slope falls below minus this.
STEEPEST_DESCENT = 0.11

Indices = NDArray[np.uint32]


class Unit(NamedTuple):
    """A hidden unit. The first node that it writes is its owner; a unit that reads it reads it first."""

    reads: tuple[int, ...]
    writes: tuple[int, ...]


class Tables(NamedTuple):
    """A layout as plain numbers and arrays, for compiled code."""

    reads: Indices  # unit h's incoming weights are reads[h]:reads[h + 1]
    writes: Indices  # and its outgoing ones writes[h]:writes[h + 1]
    node: Indices  # the input or output at the other end of each weight
    order: Indices  # the nodes, parents first
    owned: Indices  # order[k] owns the units owned[k]:owned[k + 1]
    size: int
    inputs: int
    hidden: int
    hidden_bias: int  # where each part of the row starts; 0 for a part that is absent
    output_bias: int
    scale: int
    sharpness: int
    length: int
    activation: int
    reads_nodes: bool  # False for a plain network, whose units read only the context
    bound: int
    limit: float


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
    per_device: dict[Any, Any] = field(default_factory=dict, repr=False)  # back ends keep their tables here

    @cached_property
    def tables(self) -> Tables:
        order = [node for generation in self.generations for node in generation]
        rank = {node: k for k, node in enumerate(order)}
        units = sorted(self.units, key=lambda unit: rank[unit.writes[0]])
        starts = np.cumsum([0, *(len(unit.reads) for unit in units), *(len(unit.writes) for unit in units)])
        node = [i for unit in units for i in unit.reads] + [i for unit in units for i in unit.writes]
        owned = np.searchsorted([rank[unit.writes[0]] for unit in units], np.arange(len(order) + 1))
        size, hidden = len(order), len(units)
        scale = len(node) + hidden + size
        sharpness = scale + size * self.scaled
        has_sharpness = self.activation in SHARPENED
        return Tables(
            reads=starts[: hidden + 1].astype(np.uint32),
            writes=starts[hidden:].astype(np.uint32),
            node=np.array(node, np.uint32),
            order=np.array(order, np.uint32),
            owned=owned.astype(np.uint32),
            size=size,
            inputs=size + self.context,
            hidden=hidden,
            hidden_bias=len(node),
            output_bias=len(node) + hidden,
            scale=scale * self.scaled,
            sharpness=sharpness * has_sharpness,
            length=sharpness + has_sharpness,
            activation=ACTIVATIONS.index(self.activation),
            reads_nodes=any(i < size for unit in units for i in unit.reads),
            bound=BOUNDS.index(self.bound),
            limit=self.limit,
        )

    @cached_property
    def unit_of_weight(self) -> Indices:
        """The hidden unit that each incoming, then each outgoing weight belongs to."""
        t = self.tables
        counts = np.concatenate([np.diff(t.reads), np.diff(t.writes)])
        return np.repeat(np.tile(np.arange(t.hidden, dtype=np.uint32), 2), counts)

    @cached_property
    def groups(self) -> Indices:
        """For each weight, the group whose bound shrinks it (row 0) and whose measure it moves (row 1).

        The spectral bound's groups are the two matrices, the diagonal bound's are the nodes.
        The number `group_count` stands for no group.
        """
        t = self.tables
        groups = np.full((2, len(t.node)), self.group_count, np.uint32)
        if self.bound == "spectral":
            groups[:, t.writes[0] :] = 1
            groups[:, np.flatnonzero(t.node[: t.writes[0]] < t.size)] = 0
        elif self.bound == "diagonal":
            groups[:, t.writes[:-1]] = groups[1, t.reads[:-1]] = t.node[t.writes[:-1]]
        return groups

    @property
    def plain(self) -> bool:
        """Whether the parameters are the weights."""
        return self.bound == "none" and not self.scaled and self.activation not in SHARPENED

    @property
    def group_count(self) -> int:
        return {"none": 0, "spectral": 2, "diagonal": self.tables.size}[self.bound]

    def restricted(self, nodes: Sequence[int]) -> tuple["Layout", list[int], list[int]]:
        """For a layout whose units touch no node but their owner: the layout of these nodes alone, which
        must be in order; the places of its parameters in this layout's row; and the context that it reads."""
        t, new_node = self.tables, {node: k for k, node in enumerate(nodes)}
        kept = [h for h in range(t.hidden) if t.node[t.writes[h]] in new_node]
        reads = [range(t.reads[h], t.reads[h + 1]) for h in kept]
        context = sorted({int(t.node[j]) for weights in reads for j in weights[1:]})
        new_input = new_node | {old: len(nodes) + k for k, old in enumerate(context)}
        ends = (tuple(new_input[int(t.node[j])] for j in weights) for weights in reads)
        part = replace(
            self,
            generations=[range(len(nodes))],
            units=[Unit(own, own[:1]) for own in ends],
            context=len(context),
            per_device={},
        )
        places = [j for weights in reads for j in weights] + [int(t.writes[h]) for h in kept]
        places += [t.hidden_bias + h for h in kept] + [t.output_bias + i for i in nodes]
        places += [t.scale + i for i in nodes if t.scale] + [t.sharpness] * bool(t.sharpness)
        return part, places, [old - t.size for old in context]
