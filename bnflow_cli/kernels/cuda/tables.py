"""A layout's sparse products, as the index tables that the Triton kernels read.

A product gives each item (a unit or a node) a sum of weight times source. Items come in chunks of equal
size, one to a thread, and a chunk's sums are padded to one length. A table starts with each chunk's
offset, and one more for the end. A chunk holds its items and then, for each term, the weights' places
and the sources. -1 is padding.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bnflow_cli.kernels.layout import Layout

# Terms are read this many at a time, so that their loads overlap.
UNROLL = 2

Array = NDArray[Any]


def _table(items: Array, item_of_term: Array, weights: Array, sources: Array, chunk_size: int) -> Array:
    by_item = np.argsort(item_of_term, kind="stable")
    starts = np.searchsorted(item_of_term[by_item], np.arange(len(items) + 1))
    chunks = []
    for first in range(0, len(items), chunk_size):
        members = items[first : first + chunk_size]
        longest = int(np.diff(starts)[members].max())
        chunk = np.full((1 + 2 * UNROLL * -(-longest // UNROLL), chunk_size), -1)
        chunk[0, : len(members)] = members
        for lane, item in enumerate(members):
            terms = by_item[starts[item] : starts[item + 1]]
            chunk[1 : 1 + 2 * len(terms), lane] = np.stack([weights[terms], sources[terms]], axis=1).ravel()
        chunks.append(chunk.ravel())
    offsets = np.cumsum([len(chunks) + 1, *map(len, chunks)])
    return np.concatenate([offsets, *chunks])


def _by_load(item_of_term: Array, count: int) -> Array:
    """Items with sums of like length share a chunk, which keeps the padding small."""
    return np.argsort(np.bincount(item_of_term, minlength=count), kind="stable")


def device_tables(layout: Layout, chunk_size: int, device: torch.device) -> dict[str, Any]:
    """Every argument that a kernel may take from the layout, by name."""
    key = ("cuda", chunk_size, device)
    if key in layout.per_device:
        return layout.per_device[key]
    t = layout.tables
    unit, node = layout.unit_of_weight.astype(np.int64), t.node.astype(np.int64)
    into, out, own = np.arange(t.writes[0]), np.arange(t.writes[0], t.writes[-1]), t.writes[:-1]
    units, nodes = _by_load(unit[into], t.hidden), _by_load(node[out], t.size)
    arrays = {
        "unit_inputs": _table(units, unit[into], into, node[into], chunk_size),
        "unit_outputs": _table(units, unit[out], out, node[out], chunk_size),
        "output_units": _table(nodes, node[out], out, unit[out], chunk_size),
        "own_units": _table(nodes, node[own], own, unit[own], chunk_size),
        "input_units": _table(_by_load(node[into], t.inputs), node[into], into, unit[into], chunk_size),
        "unit_of": unit,
        "node_of": node,
        "reads": t.reads,
        "writes": t.writes,
        "order": t.order,
        "owned": t.owned,
        "groups": layout.groups,
    }
    layout.per_device[key] = {
        **{name: torch.from_numpy(array.astype(np.int32)).to(device) for name, array in arrays.items()},
        "size": t.size,
        "inputs": t.inputs,
        "hidden": t.hidden,
        "first_out": int(t.writes[0]),
        "edges": t.hidden_bias,
        "length": t.length,
        "group_count": layout.group_count,
        "limit": t.limit,
        "ACTIVATION": t.activation,
        "READS_NODES": t.reads_nodes,
        "SCALED": layout.scaled,
        "SHARPENED": bool(t.sharpness),
        "BOUND": layout.bound,
        "ITEMS": chunk_size,
    }
    return layout.per_device[key]
