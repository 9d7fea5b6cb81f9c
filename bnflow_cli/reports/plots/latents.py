"""Figures of the latents."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from bnflow_cli.reports.plots.parts import (
    MOST_LINES,
    MOST_PANELS,
    Drawn,
    new_figure,
    runs_with,
    shortened,
    stored_table,
)
from bnflow_cli.reports.sections import Section

MOST_TICKS = 70


def _heat_map(axes: Axes, table: pd.DataFrame, colours: str, low: float, high: float) -> AxesImage:
    image = axes.imshow(table, colours, aspect="auto", interpolation="nearest", vmin=low, vmax=high)
    for axis, names in ((axes.xaxis, table.columns.map(shortened)), (axes.yaxis, table.index)):
        step = math.ceil(len(names) / MOST_TICKS)
        axis.set_ticks(range(0, len(names), step), names[::step])
        axis.set_tick_params(labelsize=6 if len(names) > 20 else 8, length=0)
    axes.tick_params("x", rotation=90)
    return image


def plot_activity(section: Section) -> Drawn:
    """Draw each latent's activity in each group."""
    means = {}
    for label, runs in runs_with(section.groups, "latents.csv")[: 2 * MOST_LINES]:
        table = pd.concat(stored_table(run, "latents.csv", "activity") for run in runs)
        means[label] = table.groupby("node", sort=False)["activity"].mean()
    if not means:
        return
    table = pd.DataFrame(means).T
    figure = new_figure(min(12, 4.5 + 0.14 * table.shape[1]), 1.2 + 0.3 * len(table))
    image = _heat_map(figure.subplots(), table.clip(lower=1e-4).map(np.log10), "RdBu", -4, 0)
    figure.colorbar(image, label="log10 activity", aspect=12)
    yield "activity", "Each latent's activity, as a mean over seeds. Red is inactive: 0.01 or less.", figure


def plot_information(section: Section) -> Drawn:
    """Draw the mutual information between sets of nodes, in a figure for each group."""
    for label, runs in runs_with(section.groups, "information.csv")[:MOST_PANELS]:
        table = stored_table(runs[0], "information.csv", "mi")
        pairs = table.groupby("pair", sort=False)
        widths = pairs["other"].nunique().clip(lower=6)
        width = len(widths) * min(5.5, 2.4 + widths.sum() / 45)
        figure = new_figure(width, min(6, 2.4 + table["node"].nunique() / 14))
        (panels,) = figure.subplots(1, len(widths), squeeze=False, width_ratios=list(widths))
        for axes, (pair, rows) in zip(panels, pairs, strict=True):
            matrix = rows.pivot(index="node", columns="other", values="mi").rename(index=shortened)
            image = _heat_map(axes, matrix, "Blues", 0, max(0.01, table["mi"].max()))
            ylabel, _, xlabel = str(pair).partition(", ")
            axes.set(ylabel=ylabel, xlabel=xlabel)
        figure.colorbar(image, ax=panels, label="nats")
        yield "information", f"Mutual information: {label}.", figure
