"""Figures of the latents."""

import math
from typing import Any

import pandas as pd

from bnflow_cli.reports.plots.parts import (
    MOST_LINES,
    MOST_PANELS,
    MOST_TICKS,
    Drawn,
    figure_of,
    first_runs,
    shortened,
    stored_table,
)
from bnflow_cli.reports.sections import Section
from bnflow_cli.text import printable


def _heat(axes: Any, table: pd.DataFrame, **options: Any) -> Any:
    image = axes.imshow(table.to_numpy(float), aspect="auto", interpolation="nearest", **options)
    for axis, names in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
        step = math.ceil(len(names) / MOST_TICKS)
        axis.set_ticks(
            range(0, len(names), step),
            [printable(name) if axis is axes.yaxis else shortened(name) for name in names[::step]],
        )
        axis.set_tick_params(labelsize=6 if len(names) > 20 else 8, length=0)
    axes.tick_params("x", rotation=90)
    return image


def activity(section: Section) -> Drawn:
    means = {}
    for group, _ in first_runs(section, "latents.csv")[: 2 * MOST_LINES]:
        runs = (member.run for member in group.done if (member.run.folder / "latents.csv").exists())
        table = pd.concat(stored_table(run, "latents.csv", "activity") for run in runs)
        means[section.label[group]] = table.groupby("node", sort=False)["activity"].mean()
    if not means:
        return
    table = pd.DataFrame(means).T
    figure, ((axes,),) = figure_of(1, 1, min(12, 4.5 + 0.14 * table.shape[1]), 1.2 + 0.3 * len(table))
    logs = table.clip(lower=1e-4).map(math.log10)
    figure.colorbar(_heat(axes, logs, cmap="RdBu", vmin=-4, vmax=0), label="log10 activity", aspect=12)
    yield "activity", "Each latent's activity, as a mean over seeds. Red is inactive: 0.01 or less.", figure


def information(section: Section) -> Drawn:
    for group, run in first_runs(section, "information.csv")[:MOST_PANELS]:
        table = stored_table(run, "information.csv", "mi")
        pairs = {
            str(pair): own.pivot(index="node", columns="other", values="mi")
            for pair, own in table.groupby("pair", sort=False)
        }
        widths = [max(6, own.shape[1]) for own in pairs.values()]
        figure, (panels,) = figure_of(
            1,
            len(pairs),
            min(5.5, 2.4 + sum(widths) / 45),
            min(6, 2.4 + table["node"].nunique() / 14),
            width_ratios=widths,
        )
        for axes, (pair, own) in zip(panels, pairs.items(), strict=True):
            image = _heat(axes, own.rename(index=shortened), cmap="Blues", vmin=0, vmax=max(0.01, table["mi"].max()))
            axes.set(ylabel=pair.partition(", ")[0], xlabel=pair.partition(", ")[2])
        figure.colorbar(image, ax=panels, label="nats")
        yield "information", f"Mutual information: {section.label[group]}.", figure
