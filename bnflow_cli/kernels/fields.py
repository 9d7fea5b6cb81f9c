"""SCCNF's vector field as tables, for the CPU's kernels. `models.families.sccnf` defines it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnflow_cli.kernels.layout import Indices, as_indices


class FieldTables(NamedTuple):
    """A masked network whose gates and biases change with time, and a linear path beside it.

    Units are numbered after the inputs, layer by layer, and the last `size` of them are the outputs.
    """

    links: Indices  # unit u has the links links[u]:links[u + 1]
    source: Indices  # each link's input or unit
    weight: Indices  # its place among the parameters
    same_owner: Indices  # whether its ends have one owner, and so carry the trace
    places: Indices  # for each unit: of its bias, and of the slopes in time of its gate and its bias
    edges: Indices  # output i's linear path has the edges edges[i]:edges[i + 1], from the inputs in `parent`
    parent: Indices
    size: int  # the number of nodes
    inputs: int  # of nodes and context values
    units: int  # of inputs, hidden units and outputs
    linear: int  # where the linear path's parameters start
    terms: int  # each weight and bias of that path is a cosine series in time, with this many terms
    gain: float  # a factor on its weights


def make_field(
    masks: Sequence[NDArray[np.bool_]], owners: Sequence[int], linear_mask: NDArray[np.bool_], terms: int, gain: float
) -> FieldTables:
    """Build the tables from each layer's [outputs, inputs] mask and the node that owns each unit of a hidden layer.

    A layer's parameters are its unmasked weights, its biases and its two slopes. The linear path's come last.
    """
    size, inputs = linear_mask.shape
    owner = np.concatenate([np.arange(inputs), np.tile(owners, len(masks) - 1), np.arange(size)])
    links = []
    places = [np.zeros((inputs, 3), int)]
    first_source = 0
    first_unit = inputs
    start = 0  # of the parameters that are not yet placed
    for mask in masks:
        rows, columns = np.nonzero(mask)
        links.append([first_unit + rows, first_source + columns, start + np.arange(len(rows))])
        start += len(rows)
        places.append(start + np.arange(3 * len(mask)).reshape(3, -1).T)
        start += 3 * len(mask)
        first_source = first_unit
        first_unit += len(mask)
    target, source, weight = np.hstack(links)
    children, parents = np.nonzero(linear_mask)
    return FieldTables(
        links=as_indices(np.searchsorted(target, np.arange(first_unit + 1))),
        source=as_indices(source),
        weight=as_indices(weight),
        same_owner=as_indices(owner[target] == owner[source]),
        places=as_indices(np.concatenate(places)),
        edges=as_indices(np.searchsorted(children, np.arange(size + 1))),
        parent=as_indices(parents),
        size=size,
        inputs=inputs,
        units=first_unit,
        linear=start,
        terms=terms,
        gain=float(gain),
    )
