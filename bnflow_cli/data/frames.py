"""Putting an answer's columns together."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bnflow_cli.errors import InputError


def beside(*parts: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Tables and further columns side by side. A node's name may not hide one of the answer's own columns."""
    index = next(part.index for part in parts if isinstance(part, pd.DataFrame))
    table = pd.concat([part if isinstance(part, pd.DataFrame) else pd.DataFrame(part, index) for part in parts], axis=1)
    if table.columns.has_duplicates:
        raise InputError(
            f"the column {table.columns[table.columns.duplicated()][0]!r} clashes with one of the answer's. Rename it."
        )
    return table
