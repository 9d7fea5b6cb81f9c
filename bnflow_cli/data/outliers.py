"""A single value far from all the others: more often a slip or a code for missing than a measurement."""

import logging

import numpy as np

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.splits import Splits, column_sd
from bnflow_cli.data.tables import place

WILD_SDS = 50
WILD_GAP = 4  # times as far out as the next value, so that the end of a heavy tail does not count
FEWEST_ROWS = 20


def check_outliers(splits: Splits, columns: Columns) -> np.ndarray:
    """Warn of such values. Gives the validation rows that have none: one that has would outweigh all the rest."""
    parts, tame = (splits.train, splits.valid, splits.test), np.ones(len(splits.valid), dtype=bool)
    starts, found = np.cumsum([0, *map(len, parts)]), []
    for column in columns.columns:
        if column.kind == "categorical":
            continue
        values = np.concatenate([part[column.name].to_numpy() for part in parts])
        warped, known = column.warp(values), ~np.isnan(values)
        extreme = int(np.nanargmax(np.abs(warped - np.nanmean(warped))))
        known[extreme] = False
        if len(others := warped[known]) < FEWEST_ROWS or not (sd := column_sd(others)):
            continue
        distance, next_furthest = (np.abs(own - others.mean()).max() / sd for own in (warped[[extreme]], others))
        if distance > max(WILD_SDS, WILD_GAP * next_furthest):
            part = int(np.searchsorted(starts, extreme, side="right")) - 1
            row = extreme - starts[part]
            found.append((distance, place(parts[part], row, column.name), values[extreme]))
            if parts[part] is splits.valid:
                tame[row] = False
    for distance, where, value in sorted(found, reverse=True)[:3]:
        logging.getLogger("bnflow").warning(
            "%s: %.15g lies %.3g sds from the column's other values, and may sway the figures. "
            "If it means missing, declare it with --na.",
            *(where, value, distance),
        )
    return tame if tame.any() else ~tame
