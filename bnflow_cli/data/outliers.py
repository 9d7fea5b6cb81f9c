"""A value far from all the others, which is more often a slip or a code for missing than a measurement."""

import logging
import re

import numpy as np
from numpy.typing import NDArray

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Column, Floats
from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.splits import Splits, column_sd
from bnflow_cli.data.tables import place
from bnflow_cli.data.traits import FEWEST_IN_A_HEAP, skewness
from bnflow_cli.options import spell

OUTLIER_SDS = 50
OUTLIER_LEAD = 4  # times as far out as the next value, so that the end of a heavy tail does not count
CODE_GAP = 0.75  # of the other values' range, for a value such as 99 or -999
FEWEST_ROWS_TO_JUDGE = 20
MOST_WARNINGS = 3


def _is_a_usual_code(value: float) -> bool:
    return re.fullmatch(r"-?9+[87]?(\.9+)?", f"{value:.15g}") is not None


def _distance(column: Column, values: Floats, extreme: float) -> float | None:
    """Return how many sds the greatest or least value lies from the others, if that makes it an outlier."""
    others = values[values != extreme]
    if len(others) < FEWEST_ROWS_TO_JUDGE or others.min() == others.max():
        return None
    gap = max(others.min() - extreme, extreme - others.max())
    if _is_a_usual_code(extreme) and gap >= CODE_GAP * (others.max() - others.min()):
        return abs(extreme - others.mean()) / float(column_sd(others))
    if column.levels or extreme == 0:
        return None
    # A long tail is judged by its log, but a bend that the value itself called for must not hide it.
    if isinstance(column, Number) and column.bend and column.bend.shape == "log" and skewness(others) > 1:
        extreme = float(np.log(extreme - column.bend.origin))
        others = np.log(others - column.bend.origin)
    sd = float(column_sd(others))
    distance = abs(extreme - others.mean()) / sd
    next_furthest = np.abs(others - others.mean()).max() / sd
    return distance if distance > max(OUTLIER_SDS, OUTLIER_LEAD * next_furthest) else None


def check_outliers(splits: Splits, columns: Columns) -> NDArray[np.bool_]:
    """Warn of outliers, and return which validation rows have none. A row with one would outweigh all the rest."""
    parts = (splits.train, splits.valid, splits.test)
    starts = np.cumsum([0, *map(len, parts)])
    usual = np.ones(len(splits.valid), dtype=bool)
    found = []
    for column in columns.columns:
        if column.text:
            continue
        cells = np.concatenate([part[column.name].to_numpy() for part in parts])
        values = cells[~np.isnan(cells)]
        for extreme in (values.min(), values.max()):
            distance = _distance(column, values, extreme)
            if distance is None:
                continue
            positions = np.flatnonzero(cells == extreme)
            part = int(np.searchsorted(starts, positions[0], side="right")) - 1
            where = place(parts[part], positions[0] - starts[part], column.name)
            others = f", which {len(positions):,} rows have," if len(positions) > 1 else ""
            found.append((distance, f"{where}: {extreme:.15g}{others}"))
            if len(positions) < FEWEST_IN_A_HEAP:
                usual &= splits.valid[column.name].to_numpy() != extreme
    for distance, what in sorted(found, reverse=True)[:MOST_WARNINGS]:
        logging.getLogger("bnflow").warning(
            f"{what} lies {distance:.3g} sds from the column's other values, and may sway the figures. "
            f"If it means missing, declare it with {spell('na')}."
        )
    return usual if usual.any() else ~usual
