"""A layout's sparse products, as the index tables that the Triton kernels read.

A product gives each item (a unit or a node) a sum of weight times source. Items come in chunks of equal
size, one to a thread, and a chunk's sums are padded to one length. A table starts with each chunk's
offset, and one more for the end. A chunk holds its items and then, for each term, the weights' places
and the sources. -1 is padding.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from bnflow_cli.kernels.layout import Layout

# Terms are read this many at a time, so that their loads overlap.
UNROLL = 2

Integers = NDArray[np.integer]


def _table(items: Integers, weights: Integers, item_of: Integers, source_of: Integers, chunk_size: int) -> Integers:
    """Pack a product into chunks of `items`. It has a term for each of the places in `weights`.

    `item_of` and `source_of` give the two ends of every weight in the row.
    """
    by_item = weights[np.argsort(item_of[weights], kind="stable")]
    starts = np.searchsorted(item_of[by_item], np.arange(len(items) + 1))
    chunks = []
    for first in range(0, len(items), chunk_size):
        members = items[first : first + chunk_size]
        longest = int(np.diff(starts)[members].max())
        padded = UNROLL * math.ceil(longest / UNROLL)
        chunk = np.full((1 + 2 * padded, chunk_size), -1)
        chunk[0, : len(members)] = members
        for lane, item in enumerate(members):
            terms = by_item[starts[item] : starts[item + 1]]
            chunk[1 : 1 + 2 * len(terms), lane] = np.stack([terms, source_of[terms]], axis=1).ravel()
        chunks.append(chunk.ravel())
    offsets = np.cumsum([len(chunks) + 1, *map(len, chunks)])
    return np.concatenate([offsets, *chunks])


def _by_length(item_of_term: Integers, count: int) -> Integers:
    """Order the items by their number of terms, so that like sums share a chunk and need little padding."""
    return np.argsort(np.bincount(item_of_term, minlength=count), kind="stable")


def device_tables(layout: Layout, chunk_size: int, device: torch.device) -> dict[str, object]:
    """Return every argument that a kernel may take from the layout, by name. They are built once for a device."""
    key = ("cuda", chunk_size, device)
    if key in layout.per_device:
        return layout.per_device[key]
    t = layout.tables
    unit = layout.unit_of_weight.astype(np.int64)
    node = t.node.astype(np.int64)
    into = np.arange(t.writes[0])
    out = np.arange(t.writes[0], t.writes[-1])
    to_owner = t.writes[:-1]
    units = _by_length(unit[into], t.hidden)
    nodes = _by_length(node[out], t.size)
    arrays = {
        # A product's name gives its items, then what each of them sums over.
        "unit_inputs": _table(units, into, unit, node, chunk_size),
        "unit_outputs": _table(units, out, unit, node, chunk_size),
        "output_units": _table(nodes, out, node, unit, chunk_size),
        "owner_units": _table(nodes, to_owner, node, unit, chunk_size),
        "input_units": _table(_by_length(node[into], t.inputs), into, node, unit, chunk_size),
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
