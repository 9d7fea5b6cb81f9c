"""Runs summarised over their seeds, in a table with a row for each group of runs.

Beside the settings and the figures, the table has these columns. Their underscore keeps them from an option's name.

- `_loss` and `_loss_sd`: the figure by which the group is ranked. It is NaN if the group failed or has no test rows.
- `_runs` and `_finished`: the group's runs by seed, and those of them that did not fail.
- `_settings`: a dict of the settings that those runs share.
"""

import logging
from collections.abc import Sequence

import pandas as pd

from bnflow_cli.reports.papers import PAPER_COLUMNS, paper_figures
from bnflow_cli.reports.reading import AVERAGED, INVERSION, setting_names

log = logging.getLogger("bnflow")

# Figures compare only among runs that agree in all of these.
COMPARABLE = ("task", "test_id", "code", "train_id")
# An excess this many standard errors below 0 beats the true model, which no density can.
SUSPECT_ERRORS = 4


def numbered(table: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """Number the rows so that those which agree in these settings share a number. The first to appear is 0."""
    numbers: dict[str, int] = {}
    keys = (str([settings.get(name) for name in names]) for settings in table["_settings"])
    return pd.Series([numbers.setdefault(key, len(numbers)) for key in keys], table.index)


def distinguishing(table: pd.DataFrame, names: Sequence[str], given: Sequence[str] = ()) -> list[str]:
    """Return as few of the `names` as tell the rows apart, beside those `given`. Earlier names are preferred."""
    kept = list(names)
    most = numbered(table, [*given, *names]).max()
    for name in reversed(names):
        fewer = [other for other in kept if other != name]
        if numbered(table, [*given, *fewer]).max() == most:
            kept = fewer
    return kept


def _clear_unlike_studies(runs: pd.DataFrame) -> None:
    """Clear the inversion figures of each run whose study is not the commonest in its group."""
    finished = runs[~runs["failed"]]
    mixed = finished.groupby("group")["study"].transform("nunique", dropna=False) > 1
    for _, pool in finished[mixed].groupby("group"):
        counts = pool["study"].value_counts()
        name = "{model} on {graph}".format_map(pool["_settings"].iloc[0])
        if len(counts) > 1:
            log.warning(
                "%s: the runs were inverted in different ways, and only %d alike are counted.", name, max(counts)
            )
        else:
            log.warning("%s: only %d of %d runs were inverted.", name, max(counts), len(pool))
        runs.loc[pool.index[pool["study"] != counts.idxmax()], [*INVERSION, "method", "rows"]] = None


def _shared(settings: Sequence[dict[str, object]]) -> dict[str, object]:
    return {name: value for name, value in settings[0].items() if all(other.get(name) == value for other in settings)}


def _published(groups: pd.DataFrame) -> pd.DataFrame:
    """Return the papers' figures for the groups to which they apply."""
    figures = []
    for row in groups.to_numpy(object, na_value=None):  # type: ignore[arg-type]
        group = dict(zip(groups.columns, row, strict=True))
        figures.append(paper_figures(group["_settings"], (group["n_train"], group["n_test"]), group))
    return pd.DataFrame(figures, groups.index, list(PAPER_COLUMNS), dtype=float)


def grouped(runs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Group runs by all their settings, or only `by` some; but never across graphs, or runs that do not compare."""
    runs = runs.sort_values("seed", kind="stable")
    runs["group"] = numbered(runs, ["graph", "graph_id", *COMPARABLE, *by] if by else setting_names(runs))
    for run in runs["run"][runs["failed"]]:
        log.error("%s: this run failed: %s", run.folder, run.record.get("error"))
    _clear_unlike_studies(runs)

    pools = runs.groupby("group")
    groups = pools[AVERAGED].mean().join(pools[AVERAGED].std().add_suffix("_sd"))
    groups = groups.join(pools[["method", "rows", "n_train", "n_test"]].first())
    groups["failed"] = pools["failed"].sum()
    groups["seeds"] = pools.size() - groups["failed"]
    groups["_runs"] = pools["run"].agg(list)
    groups["_finished"] = [[run for run in pool if run.metrics["status"] == "ok"] for pool in groups["_runs"]]
    each_run = pools["_settings"].agg(list)
    groups["_settings"] = each_run.map(_shared)
    differ_only_in_seed = groups["_settings"] == each_run.str[0]
    groups = groups.join(_published(groups[differ_only_in_seed]))
    settings = pd.DataFrame(list(groups["_settings"]), dtype=object)
    groups = groups.join(settings[settings.columns.difference(groups.columns)])  # a figure hides an option of its name

    groups["status"] = "ok"
    groups.loc[groups["excess"] < -SUSPECT_ERRORS * groups["excess_se"], "status"] = "suspect"
    groups.loc[groups["failed"] > 0, "status"] = "failed"
    for _, group in groups[groups["status"] == "suspect"].iterrows():
        log.warning(
            "%s on %s beats the true model beyond noise (excess %.3f): it has a fault, or the spec is not true.",
            group["_runs"][0].metrics["model"],
            group["graph"],
            group["excess"],
        )
    return groups
