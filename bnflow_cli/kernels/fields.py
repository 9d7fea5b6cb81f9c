"""SCCNF's vector field as tables, for the CPU's kernels. `models.sccnf` defines it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnflow_cli.kernels.layout import Indices


class Field(NamedTuple):
    """Units are numbered after the inputs, layer by layer, and the last `size` of them are the outputs."""

    links: Indices  # unit u has the links links[u]:links[u + 1]
    source: Indices  # each link's input or unit
    weight: Indices  # its place among the parameters
    own: Any  # whether its ends have one owner, and so carry the trace
    places: Indices  # for each unit: of its bias, and of the slopes in time of its gate and its bias
    edges: Indices  # output i's linear path has the edges edges[i]:edges[i + 1], from the inputs in `parent`
    parent: Indices
    size: int
    inputs: int
    units: int  # with the inputs
    linear: int  # where the linear path's parameters start
    terms: int
    gain: float


def make_field(masks: Sequence[Any], owners: Sequence[int], linear_mask: Any, terms: int, gain: float) -> Field:
    """A layer's parameters are its unmasked weights, its biases and its two slopes. `owners` are a hidden layer's."""
    size, inputs = linear_mask.shape
    owner = np.concatenate([np.arange(inputs), *[owners] * (len(masks) - 1), np.arange(size)])
    unit, source, weight, places = [], [], [], [np.zeros((inputs, 3))]
    earlier, later, start = 0, inputs, 0
    for mask in masks:
        rows, columns = np.nonzero(mask)
        unit.append(later + rows)
        source.append(earlier + columns)
        weight.append(start + np.arange(len(rows)))
        places.append(start + len(rows) + np.arange(3 * len(mask)).reshape(3, -1).T)
        earlier, later, start = later, later + len(mask), start + len(rows) + 3 * len(mask)
    targets, sources = np.concatenate(unit), np.concatenate(source)
    children, parents = np.nonzero(linear_mask)
    arrays = (
        np.searchsorted(targets, np.arange(later + 1)),
        sources,
        np.concatenate(weight),
        owner[targets] == owner[sources],
        np.concatenate(places),
        np.searchsorted(children, np.arange(size + 1)),
        parents,
    )
    fields: list[Any] = [np.ascontiguousarray(array, np.uint32) for array in arrays]
    fields += size, inputs, later, start, terms, float(gain)
    return Field(*fields)
