"""The report's table laid out as in a paper, with a column for each value of some settings."""

from collections.abc import Sequence

import pandas as pd

from bnflow_cli.reports.groups import COMPARABLE, distinguishing, numbered
from bnflow_cli.reports.reading import COMPARED_HASHES, FIGURES, INVERSION, loss_name, setting_names
from bnflow_cli.reports.summary import ALWAYS_SHOWN, Summary, check_columns

# The settings that decide a run's training and test rows.
DATA_SETTINGS = ("graph", "task", "train_size", "split_seed")


def mean_text(mean: float, sd: float) -> str:
    """Write a mean with its spread, if it has one."""
    if pd.isna(sd):
        return f"{mean:.{0 if mean.is_integer() else 3}f}"
    digits = 0 if mean.is_integer() and sd == 0 else 3
    return f"{mean:.{digits}f} ± {sd:.{digits}f}"


def _cell(group: pd.Series, value: str | None, as_text: bool) -> dict[str, object]:
    """Return the parts of a group's cell, each under the suffix of its column."""
    loss = loss_name(group["task"])
    name = value or loss
    mean, sd, paper = group.reindex([name, f"{name}_sd", f"paper_{name}"])
    best = group["best"] and name in (loss, "nll_z", "excess", "gap")
    if not as_text:
        return {"": mean, "_sd": sd, "_seeds": group["seeds"], "_best": best, "_paper": paper}
    if pd.isna(mean):
        return {"": ""}
    text = mean_text(mean, sd)
    if best:
        text += " *"
    if pd.notna(paper):
        text += f" ({round(paper, 3):g})"
    return {"": text}


def _setting_text(value: object) -> str:
    return "default" if pd.isna(value) else str(value)


def _title(settings: dict[str, object], keys: Sequence[str], taken: Sequence[str]) -> str:
    """Name the column of a group with these settings."""
    pairs = zip(keys, map(settings.get, keys), strict=True)
    words = (str(value) if key in ALWAYS_SHOWN else f"{key}={_setting_text(value)}" for key, value in pairs)
    title = " ".join(words)
    return f"{title}_" if title in taken else title


def _joined(values: pd.Series) -> object:
    """Return the value that a setting has along a line, or a list of them as text."""
    texts = dict.fromkeys(map(_setting_text, values))
    return values.iloc[0] if len(texts) == 1 else " / ".join(texts)


def _line_settings(groups: pd.DataFrame, keys: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return the settings that pick a group's line, so that no two groups fall in one cell."""
    fixed = [name for name in ALWAYS_SHOWN if name in others and groups[name].nunique(dropna=False) > 1]
    # Along a line, the cells' test rows may differ only as the settings say.
    fixed += distinguishing(groups, [name for name in COMPARABLE if name not in keys], DATA_SETTINGS)
    return fixed + distinguishing(groups, others, [*keys, *fixed])


def pivoted(summary: Summary, keys: Sequence[str], value: str | None, as_text: bool) -> pd.DataFrame:
    """Give each value of the `keys` a cell that holds the figure `value`: one column of text, or five of numbers."""
    groups = summary.groups.rename_axis("_place")
    keys = check_columns("pivot", keys, setting_names(groups))
    if value:
        (value,) = check_columns("value", [value], (*FIGURES, *INVERSION, "gap"))
    others = [name for name in summary.settings if name not in keys]
    fixed = _line_settings(groups, keys, others)
    others = list(dict.fromkeys(others + fixed))
    groups["_line"] = numbered(groups.sort_values([*fixed, "_place"]), fixed)
    groups["_title"] = [_title(settings, keys, [*others, "failed"]) for settings in groups["_settings"]]

    lines = groups.groupby("_line")
    table = pd.DataFrame(index=range(lines.ngroups + len(summary.damaged)))
    for name in others:
        varies = name not in COMPARED_HASHES and lines[name].nunique(dropna=False).max() > 1
        if varies or name in (*fixed, "model"):
            table[name] = pd.Series([_joined(values) for _, values in lines[name]], dtype=object)

    cells = pd.DataFrame([_cell(group, value, as_text) for _, group in groups.iterrows()], dtype=object)
    cells = cells.join(groups[["_line", "_title"]]).drop_duplicates(["_line", "_title"], keep="last")
    wide = cells.pivot(index="_line", columns="_title")
    titles = groups.sort_values([*keys, "_place"])["_title"].unique()
    figures = wide.swaplevel(axis="columns")[titles].reindex(table.index)
    figures.columns = figures.columns.map("".join)
    figures["failed"] = lines["failed"].sum().reindex(table.index, fill_value=1)
    return table.join(figures.convert_dtypes())
