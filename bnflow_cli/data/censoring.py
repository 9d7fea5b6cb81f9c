"""Cells that give only a limit, such as `<0.5`. A table holds the limit, and the relation in a column beside it."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# A side's sign says where the value lies, and a size of 2 that it cannot be the limit itself.
SIDES = {"<": -2, "<=": -1, "\N{LESS-THAN OR EQUAL TO}": -1, ">=": 1, "\N{GREATER-THAN OR EQUAL TO}": 1, ">": 2}
CENSORED = re.compile(f"({'|'.join(sorted(SIDES, key=len, reverse=True))})(.+)")
_MARK = "\0side of "  # no table's own column has such a name

Sides = NDArray[np.float64]


def side_column(name: str) -> str:
    """Return the name of the column that holds a node's sides."""
    return _MARK + name


def sides_of(frame: pd.DataFrame, name: str) -> Sides:
    """Return each cell's side, which is 0 unless it is censored."""
    if side_column(name) not in frame:
        return np.zeros(len(frame))
    return frame[side_column(name)].to_numpy(dtype=float, na_value=0.0)


def censored_names(frame: pd.DataFrame) -> list[str]:
    """Return the nodes that have a column of sides."""
    return [name.removeprefix(_MARK) for name in frame.columns if name.startswith(_MARK)]


def without_limits(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its censored cells empty."""
    frame = frame.copy()
    for name in censored_names(frame):
        frame[name] = frame[name].mask(sides_of(frame, name) != 0)
        del frame[side_column(name)]
    return frame


def written(limit: float, side: float) -> str:
    """Return a censored cell as a table gives it."""
    relation = next(relation for relation, code in SIDES.items() if code == side)
    return f"{relation}{limit:.15g}"


def as_written(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its censored cells as text."""
    shown = without_limits(frame)
    for name in censored_names(frame):
        sides = sides_of(frame, name)
        shown[name] = [written(x, side) if side else x for x, side in zip(frame[name], sides, strict=True)]
    return shown
