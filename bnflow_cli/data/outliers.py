"""A single value far from all the others, which is more often a slip or a code for missing than a measurement."""

import logging

import numpy as np
from numpy.typing import NDArray

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.data.splits import Splits, column_sd
from bnflow_cli.data.tables import place
from bnflow_cli.options import spell

OUTLIER_SDS = 50
OUTLIER_LEAD = 4  # times as far out as the next value, so that the end of a heavy tail does not count
FEWEST_ROWS_TO_JUDGE = 20
MOST_WARNINGS = 3


def _outlier(values: Floats) -> tuple[int, float] | None:
    """Return the outlier's position and its distance from the other values in sds, if there is one."""
    extreme = int(np.nanargmax(np.abs(values - np.nanmean(values))))
    others = np.delete(values, extreme)
    others = others[~np.isnan(others)]
    sd = column_sd(others) if len(others) >= FEWEST_ROWS_TO_JUDGE else 0
    if not sd:
        return None
    distance = abs(values[extreme] - others.mean()) / sd
    next_furthest = np.abs(others - others.mean()).max() / sd
    return (extreme, distance) if distance > max(OUTLIER_SDS, OUTLIER_LEAD * next_furthest) else None


def check_outliers(splits: Splits, columns: Columns) -> NDArray[np.bool_]:
    """Warn of outliers, and return which validation rows have none. A row with one would outweigh all the rest."""
    parts = (splits.train, splits.valid, splits.test)
    starts = np.cumsum([0, *map(len, parts)])
    usual = np.ones(len(splits.valid), dtype=bool)
    found = []
    for column in columns.columns:
        if column.levels:
            continue
        values = np.concatenate([part[column.name].to_numpy() for part in parts])
        outlier = _outlier(column.warp(values))
        if outlier is None:
            continue
        position, distance = outlier
        part = int(np.searchsorted(starts, position, side="right")) - 1
        row = position - starts[part]
        found.append((distance, place(parts[part], row, column.name), values[position]))
        if parts[part] is splits.valid:
            usual[row] = False
    for distance, where, value in sorted(found, reverse=True)[:MOST_WARNINGS]:
        logging.getLogger("bnflow").warning(
            f"{where}: {value:.15g} lies {distance:.3g} sds from the column's other values, and may sway the figures. "
            f"If it means missing, declare it with {spell('na')}."
        )
    return usual if usual.any() else ~usual
