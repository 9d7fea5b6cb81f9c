"""The report's table: a row for each group, or the groups laid out by a setting."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.reports import papers
from bnflow_cli.reports.groups import COMPARABLE, INVERSION, Group, comparisons, grouped, telling
from bnflow_cli.reports.members import FIGURES, HASHES, read_members
from bnflow_cli.reports.ranking import mark_best
from bnflow_cli.store.conditions import Condition
from bnflow_cli.store.runs import Run

ALWAYS_SHOWN = ("graph", "model", "task", "structure")
MEASURES = (*(f"{name}{sd}" for name in (*FIGURES, *INVERSION) for sd in ("", "_sd")), "gap", "gap_se", *papers.COLUMNS)
OUTCOMES = (*MEASURES, "status", "seeds", "failed", "best", "method", "rows")
BESIDE = ("sd", "seeds", "best", "paper")  # each cell of a pivoted table has a column for each


def _known(option: str, names: Iterable[str], known: Iterable[str]) -> list[str]:
    known, names = set(known), [name.strip().replace("-", "_") for name in names]
    for name in names:
        if name not in known:
            raise InputError(f"{option} {name}: these runs have no such column.{did_you_mean(name, known)}")
    return names


def _rank(value: Any) -> tuple[Any, ...]:
    """Numbers, then text, then nothing."""
    return (2,) if value is None else (1, value) if isinstance(value, str) else (0, value)


def _sorted(groups: list[Group], keys: list[tuple[str, bool]]) -> list[Group]:
    """A figure orders rows only among those that compare."""
    first = next((k for k, (name, _) in enumerate(keys) if name in MEASURES), len(keys))
    keys = [*keys[:first], *((name, False) for name in ("graph", *COMPARABLE)), *keys[first:]]
    groups = sorted(groups, key=lambda group: _rank(group.get(group.loss)))
    for name, descending in reversed(keys):
        groups.sort(key=lambda group: _rank(group.get(name)), reverse=descending)
        groups.sort(key=lambda group: group.get(name) is None)
    return groups


def cell_text(mean: Any, sd: Any, best: Any = False, paper: Any = None) -> str:
    if pd.isna(mean):
        return ""
    digits = 0 if float(mean).is_integer() and not sd else 3
    spread, published = "" if pd.isna(sd) else f"{sd:.{digits}f}", "" if pd.isna(paper) else f"{round(paper, 3):g}"
    return (
        f"{mean:.{digits}f}"
        + f" ± {spread}" * bool(spread)
        + " *" * (best is True)
        + f" ({published})" * bool(published)
    )


def _cell_columns(title: str, as_text: bool) -> list[str]:
    return [title] if as_text else [title, *(f"{title}_{suffix}" for suffix in BESIDE)]


@dataclass
class Summary:
    groups: list[Group]
    damaged: list[str]
    within: Sequence[str] = ()

    @classmethod
    def of(
        cls, runs: Iterable[Run], by: Sequence[str], where: Sequence[str], sort: Sequence[str], within: Sequence[str]
    ) -> "Summary":
        conditions = list(map(Condition.parse, where))
        members, damaged = read_members(runs)
        if not members:
            return cls([], damaged)
        settings = {name for member in members for name in member.settings}
        _known("--where", (own.name for own in conditions), (*settings, *OUTCOMES, "seed"))
        names = _known("--sort", (key.removeprefix("-") for key in sort), (*settings, *OUTCOMES))
        by, within = _known("--by", by, (*settings, "seed")), _known("--within", within, settings)
        if "seed" in by:
            members = [member._replace(settings=member.settings | {"seed": member.seed}) for member in members]
        for own in (own for own in conditions if own.name not in OUTCOMES):
            values = [member.seed if own.name == "seed" else member.settings.get(own.name) for member in members]
            members = [member for member, value in zip(members, values, strict=True) if own.holds(value)]
            if members and (absent := own.unmatched(values)):
                logging.getLogger("bnflow").warning("--where: no run has %s=%s.", own.name, absent[0])
        groups = grouped(members, [*by, *within] if by else None)
        for rivals in comparisons(groups, within):
            mark_best(rivals)
        groups = [g for g in groups if all(own.holds(g.get(own.name)) for own in conditions if own.name in OUTCOMES)]
        if not groups:
            raise InputError(f"--where: no run has {' and '.join(where)}.")
        keys = [(name, key.startswith("-")) for name, key in zip(names, sort, strict=True)]
        return cls(_sorted(groups, keys), damaged, within)

    @cached_property
    def settings_shown(self) -> list[str]:
        """Those that differ among the runs that have them."""
        groups = [group.settings for group in self.groups]
        names = dict.fromkeys(name for settings in groups for name in settings if name not in HASHES)
        differing = (name for name in names if len({str(s[name]) for s in groups if name in s}) > 1)
        shown = list(dict.fromkeys([*ALWAYS_SHOWN, *differing]))

        def distinct(*names: str) -> int:
            return len({tuple(str(settings.get(name)) for name in names) for settings in groups})

        for name in HASHES:
            within = ["graph", "task"] if name in ("test_id", "code") else shown
            if distinct(*within, name) > distinct(*within):
                shown.append(name)
        return shown

    def table(self) -> pd.DataFrame:
        rows = [group.settings | group.row for group in self.groups]
        rows += [{"status": "damaged", "seeds": 0, "failed": 1, "best": False}] * len(self.damaged)
        inverted = any(row.get("method") for row in rows)
        figures = [column for name in (*FIGURES, *INVERSION * inverted) for column in (name, f"{name}_sd")]
        if inverted:
            figures[2 * len(FIGURES) : 2 * len(FIGURES)] = "method", "rows"
        figures += "gap", "gap_se", "best", *(name for name in papers.COLUMNS if any(name in row for row in rows))
        table = pd.DataFrame(rows, columns=[*self.settings_shown, "status", "seeds", "failed", *figures], dtype=object)
        kinds: dict[str, Any] = {name: float for name in figures if name != "method"}
        return table.astype(kinds | {"seeds": int, "failed": int, "best": bool})

    def pivoted(self, keys: Sequence[str], value: str | None, as_text: bool) -> pd.DataFrame:
        """A column for each value of `keys`. A setting that varies along a row lists its values."""
        groups = self.groups
        keys = _known("--pivot", keys, (name for group in groups for name in group.settings))
        value = value and _known("--value", [value], (*FIGURES, *INVERSION, "gap"))[0]
        others = [name for name in self.settings_shown if name not in keys]
        fixed = [name for name in ALWAYS_SHOWN if name in others and len({g.get(name) for g in groups}) > 1]
        # A row's cells may differ in their rows only as its settings say.
        said = ["graph", "task", "train_size", "split_seed"]
        fixed += telling(groups, [name for name in COMPARABLE if name not in (*said, *keys)], said)
        others = list(dict.fromkeys([*others, *fixed]))
        fixed += telling(groups, [name for name in others if name not in fixed], [*keys, *fixed])
        lines, titles = defaultdict(list), {}
        for group in groups:
            lines[tuple(map(group.get, fixed))].append(group)
            named = (
                str(own) if name in ALWAYS_SHOWN else f"{name}={'default' if own is None else own}"
                for name in keys
                for own in [group.get(name)]
            )
            titles[group] = (title := " ".join(named)) + "_" * (title in (*others, "failed"))
        varying = [
            n for n in others if n not in HASHES and any(len({g.get(n) for g in line}) > 1 for line in lines.values())
        ]
        settings = [name for name in others if name in (*fixed, *varying, "model")]
        rows = []
        for _, line in sorted(lines.items(), key=lambda item: list(map(_rank, item[0]))):
            row: dict[str, Any] = {}
            for name in settings:
                values = list(dict.fromkeys(group.get(name) for group in line))
                row[name] = (
                    values[0] if len(values) == 1 else " / ".join(str("default" if v is None else v) for v in values)
                )
            row |= {"failed": sum(group.row["failed"] for group in line)}
            for group in line:
                name = value or group.loss
                ranked = group.row["best"] and name in (group.loss, "nll_z", "excess", "gap")
                cell = group.get(name), group.get(f"{name}_sd"), group.row["seeds"], ranked, group.get(f"paper_{name}")
                columns = _cell_columns(titles[group], as_text)
                row |= zip(columns, [cell_text(*cell[:2], *cell[3:])] if as_text else cell, strict=True)
            rows.append(row)
        table = pd.DataFrame(rows + [{"failed": 1}] * len(self.damaged), dtype=object)
        ordered = (titles[group] for group in sorted(groups, key=lambda group: [_rank(group.get(key)) for key in keys]))
        cells = [name for title in dict.fromkeys(ordered) for name in _cell_columns(title, as_text)]
        return pd.concat([table[settings], table[[*cells, "failed"]].convert_dtypes()], axis="columns")
