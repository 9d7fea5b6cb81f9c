"""A report's groups in sections whose figures compare, with short names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bnflow_cli.models.entry import BUDGETS
from bnflow_cli.reports.groups import Group, comparisons, telling
from bnflow_cli.reports.summary import Summary
from bnflow_cli.text import printable

_BUDGET_NAMES = {size: name for name, size in BUDGETS.items()}


def _words(group: Group, names: Sequence[str]) -> str:
    words = []
    for name, value in ((name, group.get(name)) for name in names):
        if name == "budget" and value in _BUDGET_NAMES:
            words.append(_BUDGET_NAMES[value])
        elif value is not None and (name, value) != ("structure", "true"):
            shown = f"{value:g}" if isinstance(value, float) else value
            words.append(str(value) if name in ("graph", "model", "task", "structure") else f"{name}={shown}")
    return printable(" ".join(words))


@dataclass
class Section:
    title: str
    groups: list[Group]
    settings: list[str]  # those that differ in the report

    def labels(self, groups: Sequence[Group], without: Sequence[str] = ()) -> dict[Group, str]:
        graphs = ["graph"] * (len({group.get("graph") for group in self.groups}) > 1)
        given = [*graphs, "model", "structure"]
        more = telling(
            self.groups, [name for name in self.settings if name not in (*given, *without)], [*given, *without]
        )
        return {group: _words(group, [*given, *more]) or "all" for group in groups}

    @cached_property
    def label(self) -> dict[Group, str]:
        return self.labels(self.groups)

    @property
    def done(self) -> list[Group]:
        return [group for group in self.groups if group.done]

    @property
    def measure(self) -> str:
        """The figure that is easiest to read."""
        if self.done and all(group.get("excess") is not None for group in self.done):
            return "excess"
        return "nll_z" if any("paper_nll_z" in group.row for group in self.done) else self.groups[0].loss


def sections(summary: Summary) -> list[Section]:
    found = comparisons(summary.groups, summary.within)
    firsts = [groups[0] for groups in found]
    titles = []
    for groups in found:
        first = groups[0]
        graphs = ", ".join(dict.fromkeys(str(group.get("graph")) for group in groups))
        task = (
            "inference"
            if first.get("task") == "inference"
            else "VAEs"
            if "warmup" in first.members[0].settings
            else "density"
        )
        counts = sorted({group.members[0].rows[0] for group in groups})  # grf-markov also trains on rows with gaps
        rows = " to ".join(f"{count:,}" for count in dict.fromkeys([counts[0], counts[-1]])) + " training rows"
        rows += ", a quick trial" * str(first.get("train_id")).startswith("quick")
        titles.append(printable(f"{graphs}: {task}, {rows} {_words(first, summary.within)}".strip()))
    for number, (title, first) in enumerate(zip(list(titles), firsts, strict=True)):
        twins = [
            other for other, own in zip(firsts, [t.partition(" (")[0] for t in titles], strict=True) if own == title
        ]
        if len(twins) > 1:
            titles[number] = f"{title} ({_words(first, telling(twins, ['split_seed', 'code', 'test_id', 'train_id']))})"
    return [Section(title, groups, summary.settings_shown) for title, groups in zip(titles, found, strict=True)]
