"""Copying between a table, stored row by row, and a tile, which has a slot for each column."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from bnflow_cli.kernels.cpu.lanes import LANES, fill, helper

SIDE = 8
_ROW = ir.VectorType(ir.FloatType(), SIDE)
_HALF = SIDE // 2
# These shuffle masks interleave the first halves of two rows, and their second halves.
_INTERLEAVED = [
    ir.VectorType(ir.IntType(32), SIDE)([start + k // 2 + k % 2 * SIDE for k in range(SIDE)]) for start in (0, _HALF)
]


@intrinsic
def _transpose_square(typing: Any, source: Any, at: Any, stride: Any, target: Any, to: Any, step: Any) -> Any:
    """Transpose SIDE rows of SIDE numbers in registers, by three perfect shuffles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def addresses(first: int) -> list[Any]:
            array, start, distance = arguments[first : first + 3]
            data = context.make_array(signature.args[first])(context, builder, array).data
            offsets = (builder.add(start, builder.mul(distance, distance.type(k))) for k in range(SIDE))
            return [builder.bitcast(builder.gep(data, [offset]), _ROW.as_pointer()) for offset in offsets]

        rows = [builder.load(address, align=4) for address in addresses(0)]
        for _ in range(_HALF.bit_length()):
            pairs = zip(rows[:_HALF], rows[_HALF:], strict=True)
            rows = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in _INTERLEAVED]
        for row, address in zip(rows, addresses(3), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), generate


@helper
def _transpose(source: Any, at: int, stride: int, target: Any, to: int, step: int, rows: int, columns: int) -> None:
    """Copy a matrix that starts at `at`, with rows `stride` apart, to `to`, with its columns `step` apart."""
    if min(rows, columns) < SIDE:
        for row in range(rows):
            for column in range(columns):
                target.flat[np.uint64(to + column * step + row)] = source.flat[np.uint64(at + row * stride + column)]
        return
    for top in range(0, rows, SIDE):
        for left in range(0, columns, SIDE):
            row = min(top, rows - SIDE)  # the last squares overlap the others
            column = min(left, columns - SIDE)
            _transpose_square(source, at + row * stride + column, stride, target, to + column * step + row, step)


@helper
def load_rows(work: Any, slot: int, table: Any, first: int) -> None:
    """Put the tile that starts at row `first` into the slots from `slot`, padded with zeros."""
    rows = min(LANES, table.shape[0] - first)
    columns = table.shape[1]
    if rows < LANES:
        fill(work, slot, columns, 0.0)
    _transpose(table, first * columns, columns, work, slot * LANES, LANES, rows, columns)


@helper
def store_rows(work: Any, slot: int, table: Any, first: int) -> None:
    """Copy the slots from `slot` into the table's rows from `first`, without the padding."""
    rows = min(LANES, table.shape[0] - first)
    columns = table.shape[1]
    _transpose(work, slot * LANES, LANES, table, first * columns, columns, columns, rows)
