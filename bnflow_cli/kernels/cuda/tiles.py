"""What the Triton kernels share.

A program takes a tile of ROWS rows. Its variables live in its own part of a scratch buffer, which stays
in the cache, in slots of ROWS numbers. It works on ITEMS units or nodes at once, as [ITEMS, ROWS] blocks,
and a barrier separates each pass that writes slots from the pass that reads them. An index of -1 is padding:
it loads 0 and stores nothing.
"""

from types import FunctionType
from typing import TypeAlias

import triton
import triton.language as tl

from bnflow_cli.kernels import activations
from bnflow_cli.kernels.cuda import tables
from bnflow_cli.kernels.layout import ACTIVATIONS

Value: TypeAlias = tl.tensor  # a block, a number or a pointer; Triton allows only its own names in annotations
UNROLL = tl.constexpr(tables.UNROLL)
EXP_RANGE = tl.constexpr(activations.EXP_RANGE)

# Triton wants to find `tl` among a function's globals, so the shared formulas borrow this module's.
_lipmish, _lipswish, _tanh, _elu, _relu = (
    triton.jit(FunctionType(getattr(activations, name).__code__, globals())) for name in ACTIVATIONS
)


@triton.jit
def activate(u: Value, ACTIVATION: tl.constexpr) -> Value:
    """Return the value, slope and curvature at `u` of the activation with this index in ACTIVATIONS."""
    e = tl.exp(tl.maximum(tl.minimum(u, EXP_RANGE), -EXP_RANGE))
    if ACTIVATION == 0:
        return _lipmish(u, e)
    elif ACTIVATION == 1:
        return _lipswish(u, e)
    elif ACTIVATION == 2:
        return _tanh(u, e)
    elif ACTIVATION == 3:
        return _elu(u, e)
    else:
        return _relu(u, e)


@triton.jit
def fetch(array: Value, index: Value, offset: Value = 0) -> Value:
    """Load array[offset + index], and 0 where the index is padding."""
    return tl.load(array + offset + index, mask=index >= 0, other=0)


@triton.jit
def get(slots: Value, slot: Value, ROWS: tl.constexpr) -> Value:
    """Load a column of slot numbers as an [ITEMS, ROWS] block."""
    return tl.load(slots + slot * ROWS + tl.arange(0, ROWS)[None, :], mask=slot >= 0, other=0.0)


@triton.jit
def put(slots: Value, slot: Value, value: Value, ROWS: tl.constexpr) -> None:
    """Store an [ITEMS, ROWS] block in a column of slots."""
    tl.store(slots + slot * ROWS + tl.arange(0, ROWS)[None, :], value, mask=slot >= 0)


@triton.jit
def span(first: Value, count: Value, ITEMS: tl.constexpr) -> Value:
    """Return a column of the ITEMS numbers from `first`, with padding from `count` on."""
    index = first + tl.arange(0, ITEMS)[:, None]
    return tl.where(index < count, index, -1)


@triton.jit
def product(table: Value, chunk: Value, w: Value, slots: Value, ITEMS: tl.constexpr, ROWS: tl.constexpr) -> Value:
    """Return one chunk's items, and each item's sum of weight times slot.

    `table` is laid out as `cuda.tables` describes. With `w` None, every weight is 1.
    """
    at = tl.load(table + chunk) + ITEMS
    end = tl.load(table + chunk + 1)
    column = table + tl.arange(0, ITEMS)[:, None]
    items = tl.load(column + at - ITEMS)
    sums = tl.zeros((ITEMS, ROWS), tl.float32)
    while at < end:
        for k in tl.static_range(UNROLL):
            term = get(slots, tl.load(column + at + (2 * k + 1) * ITEMS), ROWS)
            if w is not None:
                term *= fetch(w, tl.load(column + at + 2 * k * ITEMS))
            sums += term
        at += 2 * UNROLL * ITEMS
    return items, sums


@triton.jit
def owner_weights(unit: Value, reads: Value, writes: Value) -> Value:
    """Return the places of the weights from each unit's owner to the unit, and back."""
    into = tl.load(reads + unit, mask=unit >= 0, other=-1)
    out = tl.load(writes + unit, mask=unit >= 0, other=-1)
    return into, out


@triton.jit
def move_rows(
    slots: Value, table: Value, first: Value, rows: Value, columns: Value, IN: tl.constexpr, ITEMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Copy the tile from row `first` of a row-major table into slots, a column each; or, without IN, back out."""
    row = tl.arange(0, ROWS)[None, :]
    for start in range(0, columns, ITEMS):
        column = span(start, columns, ITEMS)
        cells = table + first * columns + row * columns + column
        inside = (column >= 0) & (first + row < rows)
        if IN:
            put(slots, column, tl.load(cells, mask=inside, other=0.0), ROWS)
        else:
            tl.store(cells, get(slots, column, ROWS), mask=inside)
