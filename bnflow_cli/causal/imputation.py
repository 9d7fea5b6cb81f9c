"""What the missing values of given rows might be."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.causal.conditioning import CELLS_AT_ONCE, LEAST_EFFECTIVE, draw_given
from bnflow_cli.causal.mechanisms import Mechanisms
from bnflow_cli.data.censoring import without_limits
from bnflow_cli.data.frames import beside
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.data.tables import place
from bnflow_cli.errors import RunFailed
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.progress import progress


class Completions(NamedTuple):
    """Draws for some of a table's incomplete rows."""

    rows: NDArray[np.int64]  # their positions in the table
    draws: pd.DataFrame  # all those of the first row, then those of the second, and so on
    effective: Floats


def _completions(model: Mechanisms, table: pd.DataFrame, count: int, seed: int) -> Iterator[Completions]:
    evidence = model.encode(table)
    values = evidence.values
    incomplete = values.isnan().any(1).nonzero()[:, 0]
    generator = new_generator(seed, model.device)
    adequate = max(count / 2, 2 * LEAST_EFFECTIVE)
    at_once = max(1, CELLS_AT_ONCE // (count * values.shape[1]))
    with progress("imputing", len(incomplete)) as advance:
        for first in range(0, len(incomplete), at_once):
            rows = incomplete[first : first + at_once]
            draws, effective = draw_given(model.drawable, evidence[rows], count, adequate, generator)
            if effective.min() < LEAST_EFFECTIVE:
                row = int(rows[effective.argmin()])
                node = model.columns.names[int(values[row].isnan().int().argmax())]
                raise RunFailed(
                    f"{place(table, row, node)}: the row is too unlikely under the model to fill in "
                    f"(effective sample size {effective.min():.0f}). Check it for wild values."
                )
            resampled_size = 1 / (1 / effective + 1 / count)
            yield Completions(rows.cpu().numpy(), model.decode(draws.flatten(0, 1)), resampled_size.cpu().numpy())
            advance(len(rows))


def impute(model: Mechanisms, table: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Give a missing value its mean, with NAME_sd, or its likeliest level, with NAME_probability."""
    filled = without_limits(table)
    columns = [column for column in model.columns.columns if filled[column.name].isna().any()]
    cells = {
        column.name: filled[column.name].to_numpy(object if column.text else float, copy=True) for column in columns
    }
    # A known level has probability 1, and a known number has an sd of 0.
    doubts = {column.name: np.full(len(table), 1.0 if column.levels else 0.0) for column in columns}
    sizes = np.full(len(table), np.nan)
    for rows, draws, effective in _completions(model, table, count, seed):
        sizes[rows] = effective
        for column in columns:
            missing = pd.isna(cells[column.name][rows])
            typical, doubt = column.typical(np.asarray(draws[column.name]).reshape(len(rows), count)[missing])
            cells[column.name][rows[missing]] = typical
            doubts[column.name][rows[missing]] = doubt
    added = {}
    for column in columns:
        filled[column.name] = cells[column.name]
        added[f"{column.name}_probability" if column.levels else f"{column.name}_sd"] = doubts[column.name]
    return beside(model.with_integers(filled), added | {"ess": sizes})


def imputed_copies(model: Mechanisms, table: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Return `count` completed copies of each row, for multiple imputation."""
    positions = np.arange(len(table)).repeat(count)
    copies = without_limits(table).iloc[positions].reset_index(drop=True)
    for rows, draws, _ in _completions(model, table, count, seed):
        draws = draws.astype(dict.fromkeys(model.columns.text, "str"))
        copies = copies.fillna(draws.set_axis((rows[:, None] * count + np.arange(count)).ravel()))
    numbers = {"row": positions + 1, "draw": np.tile(np.arange(count) + 1, len(table))}
    return beside(numbers, model.with_integers(copies)).set_axis(table.index[positions])
