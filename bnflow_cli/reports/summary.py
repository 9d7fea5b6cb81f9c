"""The report's table: the groups of runs that the user chose, ranked and in order."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.options import spell
from bnflow_cli.reports import papers
from bnflow_cli.reports.groups import COMPARABLE, distinguishing, grouped
from bnflow_cli.reports.ranking import ranked
from bnflow_cli.reports.reading import COMPARED_HASHES, FIGURES, INVERSION, read_runs, setting_names
from bnflow_cli.store.conditions import Condition
from bnflow_cli.store.runs import Run


def _with_sd(names: Iterable[str]) -> list[str]:
    return [name + suffix for name in names for suffix in ("", "_sd")]


ALWAYS_SHOWN = ("graph", "model", "task", "structure")
MEASURES = (*_with_sd(FIGURES + INVERSION), "gap", "gap_se", *papers.PAPER_COLUMNS)
OUTCOMES = (*MEASURES, "status", "seeds", "failed", "best", "method", "rows")


@dataclass
class Summary:
    """What a report shows, as a table, a pivoted table or a page."""

    groups: pd.DataFrame  # groups.py gives its columns
    settings: list[str]  # those that are shown
    damaged: list[str]  # a message for each damaged run
    within: Sequence[str] = ()

    def table(self) -> pd.DataFrame:
        """Return a row for each group, then one for each damaged run."""
        figures = _with_sd(FIGURES)
        if self.groups["method"].notna().any():
            figures += ["method", "rows", *_with_sd(INVERSION)]
        figures += [
            "gap",
            "gap_se",
            "best",
            *self.groups.filter(papers.PAPER_COLUMNS).dropna(axis="columns", how="all"),
        ]
        table = self.groups.reindex(columns=[*self.settings, "status", "seeds", "failed", *figures])
        if self.damaged:
            damaged = pd.DataFrame({"status": "damaged", "seeds": 0, "failed": 1, "best": False}, self.damaged)
            table = pd.concat([table, damaged], ignore_index=True).astype(damaged.dtypes)
        return table.astype(dict.fromkeys([*self.settings, "status"], object))


def check_columns(option: str, names: Iterable[str], known: Collection[str]) -> list[str]:
    """Return the columns that an option names, with underscores for dashes, if all are `known`."""
    names = [name.strip().replace("-", "_") for name in names]
    for name in names:
        if name not in known:
            raise InputError(f"{spell(option, name)}: these runs have no such column.{did_you_mean(name, known)}")
    return names


def _select(table: pd.DataFrame, condition: Condition, where: Sequence[str]) -> pd.DataFrame:
    """Keep the runs or groups that meet a condition. `where` holds all the conditions, for the message."""
    name = condition.name
    values = list(table[name]) if name in (*OUTCOMES, "seed") else [row.get(name) for row in table["_settings"]]
    table = table.loc[list(map(condition.holds, values))]
    if table.empty:
        raise InputError(f"{spell('where')}: no run has {' and '.join(where)}.")
    unmatched = condition.unmatched(values)
    if unmatched and name not in OUTCOMES:
        logging.getLogger("bnflow").warning("%s: no run has %s=%s.", spell("where"), name, unmatched[0])
    return table


def _sorted(groups: pd.DataFrame, keys: Sequence[tuple[str, bool]]) -> pd.DataFrame:
    """Sort by pairs of a column and whether it ascends. A figure orders rows only among those that compare."""
    first = next((place for place, (name, _) in enumerate(keys) if name in MEASURES), len(keys))
    keys = [*keys[:first], *((name, True) for name in ("graph", *COMPARABLE)), *keys[first:], ("_loss", True)]
    names, ascending = zip(*keys, strict=True)
    return groups.sort_values(list(names), ascending=ascending, ignore_index=True)


def _settings_shown(groups: pd.DataFrame) -> list[str]:
    """Return the settings that differ among the groups that have them, and the hashes that part groups further."""
    shown = list(ALWAYS_SHOWN)
    for name in setting_names(groups):
        values = {str(settings[name]) for settings in groups["_settings"] if name in settings}
        if len(values) > 1 and name not in (*shown, *COMPARED_HASHES, *OUTCOMES):
            shown.append(name)
    for name in COMPARED_HASHES:
        beside = ["graph", "task"] if name in ("test_id", "code") else shown
        shown += distinguishing(groups, [name], beside)
    return shown


def summarise(
    runs: Iterable[Run], by: Sequence[str], where: Sequence[str], sort: Sequence[str], within: Sequence[str]
) -> Summary:
    """Read, select, group, rank and sort runs. The arguments are those of `report`."""
    conditions = list(map(Condition.parse, where))
    table, damaged = read_runs(runs)
    if table.empty:
        return Summary(table, list(ALWAYS_SHOWN), damaged)
    settings = setting_names(table)
    check_columns("where", (condition.name for condition in conditions), {*settings, *OUTCOMES, "seed"})
    sort_names = check_columns("sort", (key.removeprefix("-") for key in sort), {*settings, *OUTCOMES})
    by = check_columns("by", by, {*settings, "seed"})
    within = check_columns("within", within, settings)
    if "seed" in by:
        for shared, seed in zip(table["_settings"], table["seed"], strict=True):
            shared["seed"] = seed

    for condition in conditions:
        if condition.name not in OUTCOMES:
            table = _select(table, condition, where)
    groups = grouped(table, [*by, *within] if by else [])
    # A setting is empty where no group shares it, or where only runs that were left out have it.
    groups = ranked(groups.reindex(columns=groups.columns.union(settings)), within)
    for condition in conditions:
        if condition.name in OUTCOMES:
            groups = _select(groups, condition, where)
    groups = _sorted(groups, [(name, not key.startswith("-")) for name, key in zip(sort_names, sort, strict=True)])
    return Summary(groups, _settings_shown(groups), damaged, within)
