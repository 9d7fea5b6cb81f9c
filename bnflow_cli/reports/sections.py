"""A report's groups in sections whose figures compare, with short names."""

from collections.abc import Sequence

import pandas as pd

from bnflow_cli.reports.groups import COMPARABLE, distinguishing, numbered
from bnflow_cli.reports.papers import BUDGET_NAMES
from bnflow_cli.reports.reading import loss_name
from bnflow_cli.reports.summary import ALWAYS_SHOWN, Summary
from bnflow_cli.text import printable


def _words(group: pd.Series, names: Sequence[str]) -> str:
    """Describe a group by some of its settings."""
    words = []
    for name in names:
        value = group["_settings"].get(name)
        if value is None or (name, value) == ("structure", "true"):
            continue
        if name == "budget" and value in BUDGET_NAMES:
            words.append(BUDGET_NAMES[value])
        elif name in ALWAYS_SHOWN:
            words.append(value)
        else:
            words.append(f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}")
    return printable(" ".join(words))


def _title(groups: pd.DataFrame, within: Sequence[str]) -> str:
    first = groups.iloc[0]
    task = first["task"]
    if task == "density" and "warmup" in first["_runs"][0].record["settings"]["options"]:
        task = "VAEs"
    counts = groups["n_train"].agg(["min", "max"]).unique()  # grf-markov also trains on rows with missing values
    rows = " to ".join(f"{count:,}" for count in counts) + " training rows"
    if str(first["train_id"]).startswith("quick"):
        rows += ", a quick trial"
    if not first["n_test"]:
        rows += ", none held out"
    return printable(f"{', '.join(groups['graph'].unique())}: {task}, {rows} {_words(first, within)}".strip())


class Section:
    """Groups whose figures compare. Each gains a short name in the column `_label`."""

    def __init__(self, groups: pd.DataFrame, summary: Summary) -> None:
        self.title = _title(groups, summary.within)
        self.settings = summary.settings
        self.groups = groups
        groups["_label"] = self.labels()
        self.finished = groups[groups["seeds"] > 0]
        self.scored = groups[groups["_loss"].notna()]  # those that finished and have test rows
        self.loss = loss_name(groups["task"].iloc[0])
        # The measure is the figure that is easiest to read.
        self.measure = self.loss
        if len(self.scored) and self.scored["excess"].notna().all():
            self.measure = "excess"
        elif self.scored["paper_nll_z"].notna().any():
            self.measure = "nll_z"

    def labels(self, without: Sequence[str] = ()) -> pd.Series:
        """Name each group by as few settings as tell it from the others, leaving out those `without`."""
        names = ["model", "structure"]
        if self.groups["graph"].nunique() > 1:
            names.insert(0, "graph")
        names += distinguishing(self.groups, self.settings, [*names, *without])
        return self.groups.apply(lambda group: _words(group, names) or "all", axis="columns")


def sections(summary: Summary) -> list[Section]:
    """Cut a report into sections, each with a title that no other has."""
    if summary.groups.empty:
        return []
    comparisons = summary.groups.groupby(numbered(summary.groups, [*COMPARABLE, *summary.within]))
    found = [Section(groups, summary) for _, groups in comparisons]
    firsts = comparisons.head(1).reset_index()
    for _, twins in firsts.groupby(pd.Series([section.title for section in found])):
        if len(twins) > 1:
            names = distinguishing(twins, ["split_seed", "code", "test_id", "train_id"])
            for place in twins.index:
                found[place].title += f" ({_words(twins.loc[place], names)})"
    return found
