"""Rows that repeat an earlier one too exactly to be another case that happens to have the same values."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOST_CHANCE_MATCHES = 0.01
# Columns with fewer values often depend on one another so strongly that whole rows match by chance.
FEWEST_TELLING_VALUES = 11


def originals(table: pd.DataFrame) -> NDArray[np.int64]:
    """Return the position of the row of which each row is a copy. Most rows are their own."""
    positions = np.arange(len(table))
    matching = positions
    for name in table:
        matching = matching[table[name].iloc[matching].duplicated(keep=False).to_numpy()]
        if not len(matching):
            return positions
    groups = pd.util.hash_pandas_object(table.iloc[matching], index=False).to_numpy()
    first = positions.copy()
    first[matching] = pd.Series(matching).groupby(groups).transform("first")
    distinct = table[first == positions]
    matches = np.full(len(matching), float(len(distinct)))  # the number that independent columns would give
    for name in table:
        shares = distinct[name].value_counts(normalize=True)
        if len(shares) >= FEWEST_TELLING_VALUES:
            matches *= table[name].iloc[matching].map(shares).to_numpy(dtype=float, na_value=1.0)
    by_chance = matching[matches > MOST_CHANCE_MATCHES]
    first[by_chance] = by_chance
    return first
