"""Reading the record of a run that was stored in an earlier format."""

from dataclasses import replace
from typing import Any

import numpy as np

from bnflow_cli.data.bends import Bend
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Column
from bnflow_cli.data.kinds.format1 import NoisyInteger, NoisyLevels, NoisySpike
from bnflow_cli.data.kinds.positive import Positive
from bnflow_cli.data.kinds.real import Real
from bnflow_cli.store.runs import Run

NO_END = 1e300


def _column_from_format_1(entry: dict[str, Any]) -> Column:
    shared = {name: entry[name] for name in ("name", "stated", "shift", "scale", "low", "high")}
    shared["ends"] = (-NO_END, NO_END)
    if entry["kind"] == "categorical":
        return NoisyLevels(**shared, levels=tuple(entry["levels"]), exact=entry["exact"]).on_ranks()
    if entry["kind"] == "spiked":
        return NoisySpike(**shared, spike=entry["spike"], cell=entry["cell"])
    if entry["kind"] == "positive":
        return Positive(**shared, bend=Bend("log").straight_past(0, entry["knee"]))
    if entry["kind"] == "integer":
        floor = 0.0 if entry["never_negative"] else None
        shared["ends"] = (-NO_END if floor is None else -0.5, NO_END)
        return NoisyInteger(**shared, step=1.0, floor=floor, value_scale=entry["scale"])
    return Real(**shared)


def _with_ends_for_redraws(column: Column) -> Column:
    """Format 1's grf-plus drew a row again if it lay a range's width outside the range. Its tails now start there."""
    width = column.high - column.low
    if column.levels or not width:
        return column
    first, last = column.warp(np.array([column.low - width, column.high + width]))
    return replace(column, ends=(max(float(first), column.ends[0]), float(last)))


def stored_columns(run: Run) -> Columns:
    """Return a run's columns, in any format."""
    record = run.record
    if record["format"] > 1:
        return Columns.from_dict(record)
    columns = [_column_from_format_1(entry) for entry in record["columns"]]
    if record["settings"]["model"] == "grf-plus":
        columns = list(map(_with_ends_for_redraws, columns))
    return Columns(tuple(columns))


def lacks_weight(run: Run, name: str) -> bool:
    """Say whether a run's format is older than a tensor, whose first value then leaves the model as it was."""
    return run.record["format"] == 1 and run.record["settings"]["model"] == "grf-markov" and ".path." in name
