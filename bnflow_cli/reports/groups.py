"""Runs summarised over their seeds."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bnflow_cli.reports.members import FIGURES, Member
from bnflow_cli.reports.papers import paper_figures

log = logging.getLogger("bnflow")

# Figures compare only among runs that agree in all of these.
COMPARABLE = ("task", "test_id", "code", "train_id")
INVERSION = ("converged", "iters_min", "iters_max", "alpha_min", "alpha_max", "invert_ms")
# An excess this many standard errors below 0 beats the true model, which no density can.
SUSPECT_ERRORS = 4


@dataclass(eq=False)
class Group:
    """A row of the report."""

    members: list[Member]  # by seed
    settings: dict[str, Any]  # those that all members share
    row: dict[str, Any]

    @property
    def done(self) -> list[Member]:
        return [member for member in self.members if member.figures is not None]

    @property
    def loss(self) -> str:
        """The figure by which it is ranked."""
        return "neg_elbo" if self.settings["task"] == "inference" else "nll"

    def get(self, name: str) -> Any:
        return self.row.get(name, self.settings.get(name))


def _summary(members: list[Member]) -> dict[str, Any]:
    named = members[0].settings["model"], members[0].settings["graph"]
    done = [member for member in members if member.figures is not None]
    for member in members:
        if member.figures is None:
            log.error("%s: this run failed: %s", member.run.folder, member.run.record.get("error"))
    row: dict[str, Any] = {"status": "ok", "seeds": len(done), "failed": len(members) - len(done)}
    # Unlike studies are not pooled: the commonest stands for the group.
    studies = Counter(member.study for member in done if member.study)
    study = max(studies, key=studies.__getitem__, default=(None, None))
    row["method"], row["rows"] = study[:2]
    if len(studies) > 1:
        log.warning(
            "%s on %s: the runs were inverted in different ways, and only %d alike are counted.", *named, studies[study]
        )
    elif 0 < studies[study] < len(done):
        log.warning("%s on %s: only %d of %d runs were inverted.", *named, studies[study], len(done))
    for name in (*FIGURES, *INVERSION, "nll_se", "excess_se"):
        counted = (member.figures or {} for member in done if name not in INVERSION or member.study == study)
        values = [figures[name] for figures in counted if name in figures]
        row[name] = statistics.fmean(values) if values else None
        row[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
    if row["failed"]:
        row["status"] = "failed"
    elif row["excess_se"] is not None and row["excess"] < -SUSPECT_ERRORS * row["excess_se"]:
        row["status"] = "suspect"
        log.warning(
            "%s on %s beats the true model beyond noise (excess %.3f): it has a fault, or the spec is not true.",
            *named,
            row["excess"],
        )
    return row


def grouped(members: Sequence[Member], by: Sequence[str] | None) -> list[Group]:
    """By all the settings, or only by these; but never across graphs, or across what does not compare."""
    pools: dict[str, list[Member]] = defaultdict(list)
    for member in sorted(members, key=lambda member: member.seed):
        names = sorted(member.settings) if by is None else ("graph", "graph_id", *COMPARABLE, *by)
        pools[str([(name, member.settings.get(name)) for name in names])].append(member)
    groups = []
    for pool in pools.values():
        first = pool[0].settings
        shared = {name: value for name, value in first.items() if all(own.settings.get(name) == value for own in pool)}
        row = _summary(pool)
        alike = len({member.seed for member in pool}) == len(pool) and shared.keys() == first.keys()
        groups.append(Group(pool, shared, row | (paper_figures(shared, pool[0].rows, row) if alike else {})))
    return groups


def comparisons(groups: Sequence[Group], within: Sequence[str] = ()) -> list[list[Group]]:
    """The groups whose figures compare, in the order given."""
    found = defaultdict(list)
    for group in groups:
        found[str([group.settings.get(name) for name in (*COMPARABLE, *within)])].append(group)
    return list(found.values())


def telling(groups: Sequence[Group], names: Sequence[str], given: Sequence[str] = ()) -> list[str]:
    """As few of the settings `names` as tell the groups apart, beside those `given`. The earlier are preferred."""

    def distinct(chosen: Sequence[str]) -> int:
        return len({str([group.settings.get(name) for name in (*given, *chosen)]) for group in groups})

    kept, most = list(names), distinct(names)
    for name in reversed(names):
        if distinct(fewer := [other for other in kept if other != name]) == most:
            kept = fewer
    return kept
