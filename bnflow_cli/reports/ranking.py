"""Which group is best, beyond noise. docs/reports.md gives the test."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from safetensors import safe_open

from bnflow_cli.errors import InputError
from bnflow_cli.reports.groups import COMPARABLE, numbered
from bnflow_cli.store.runs import Run

CONFIDENCE = 0.95


def stored_array(run: Run, name: str) -> np.ndarray | None:
    """Return a run's `test_losses` or `samples`, or None if it stored none."""
    if not (run.folder / "report.safetensors").exists():
        return None
    with run.reading("report.safetensors") as path, safe_open(path, "numpy") as file:
        return file.get_tensor(name) if name in file.keys() else None  # noqa: SIM118


def _row_losses(runs: list[Run]) -> np.ndarray | None:
    """Return each test row's loss as a mean over the seeds, or None unless every run has them."""
    try:
        losses = [stored_array(run, "test_losses") for run in runs]
    except InputError as error:
        logging.getLogger("bnflow").warning("%s Its rows are not paired.", error)
        return None
    return None if any(array is None for array in losses) else np.array(losses).mean(0, dtype=float)


def _row_variances(rivals: pd.DataFrame) -> pd.Series:
    """Return the variance that the draw of the test rows gives to each group's difference from the first."""
    errors = rivals["excess_se"].replace(0, np.nan).fillna(rivals["nll_se"])
    variances = (errors + errors.iloc[0]) ** 2  # for groups whose rows cannot be paired
    losses = list(map(_row_losses, rivals["_finished"]))
    for place, rows in enumerate(losses):
        if losses[0] is not None and rows is not None and len(rows) > 1:
            variances.iloc[place] = (losses[0] - rows).var(ddof=1) / len(rows)
    return variances


def _rank(groups: pd.DataFrame, rivals: pd.DataFrame) -> None:
    """Test the first of the `rivals`, whose loss is lowest, against the others. Write the outcome into `groups`."""
    leader = rivals.iloc[0]
    gaps = rivals["_loss"] - leader["_loss"]
    groups.loc[rivals.index, "gap"] = gaps
    repeated = rivals["seeds"] > 1
    if not repeated.any():
        return
    # A group with one seed borrows the widest spread, and its degrees of freedom.
    noisiest = rivals.nlargest(1, "_loss_sd").iloc[0]
    seed_variances = rivals["_loss_sd"].fillna(noisiest["_loss_sd"]) ** 2 / rivals["seeds"]
    variances = (_row_variances(rivals) + seed_variances + seed_variances.iloc[0]).iloc[1:]
    groups.loc[variances.index, "gap_se"] = variances**0.5
    if leader["status"] == "ok" and leader["seeds"] > 1:
        from scipy.special import stdtrit

        terms = seed_variances**2 / (rivals["seeds"].where(repeated, noisiest["seeds"]) - 1)
        freedom = variances**2 / (terms.iloc[1:] + terms.iloc[0]).clip(lower=1e-300)  # Welch's
        critical = stdtrit(freedom.clip(upper=1e6), (1 + CONFIDENCE) / 2)
        groups.loc[rivals.index[0], "best"] = (gaps.iloc[1:] > critical * variances**0.5).all()


def ranked(groups: pd.DataFrame, within: Sequence[str]) -> pd.DataFrame:
    """Give each group its `gap` to the lowest loss that it compares with, `gap_se`, and `best`."""
    groups = groups.assign(gap=np.nan, gap_se=np.nan, best=False)
    eligible = groups[groups["_loss"].notna() & (groups["status"] != "suspect")]
    for _, rivals in eligible.sort_values("_loss", kind="stable").groupby(numbered(groups, [*COMPARABLE, *within])):
        if len(rivals) > 1:
            _rank(groups, rivals)
    return groups
