"""The figure of an inversion study."""

import math
from collections import defaultdict

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import FormatStrFormatter, MaxNLocator

from bnflow_cli.reports.plots.parts import GREY, MOST_PANELS, Drawn, new_figure, runs_with, stored_table
from bnflow_cli.reports.sections import Section


def _panel(axes: Axes, label: str, curves: pd.DataFrame, colours: ScalarMappable) -> None:
    """Draw a curve for each of Newton's step sizes, and one for Banach's iteration, which has none."""
    for _, curve in curves.groupby("alpha", dropna=False):
        alpha = curve["alpha"].iloc[0]
        (line,) = axes.plot(curve["iters"], curve["mean_error"].clip(1e-9, 1e9), linewidth=2 if alpha == 1 else 0.9)
        if pd.isna(alpha):
            line.set(color="black", linestyle="--")
        else:
            line.set(color=colours.to_rgba(alpha))
    axes.axhline(1e-4, color=GREY, linestyle=":")
    axes.set(title=label, xlabel="iterations for each block", yscale="log", ylim=(1e-7, 1e3))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.yaxis.set_minor_formatter("")


def plot_inversion(section: Section) -> Drawn:
    """Draw the reconstruction error by iteration and step size, in a panel for each group."""
    caption = "Newton's iteration by step size; a curve ends once every row is under 1e-4 (dotted)."
    studies = defaultdict(list)
    for method in ("newton", "banach"):
        name = f"inversion-{method}-curves.csv"
        found = runs_with(section.groups, name)
        for label, runs in found:
            studies[label].append(stored_table(runs[0], name, "alpha", "iters", "mean_error"))
        if found and method == "banach":
            caption += " Banach's iteration is dashed."
    labels = sorted(list(studies)[:MOST_PANELS])
    if not labels:
        return
    columns = min(4, len(labels))
    rows = math.ceil(len(labels) / columns)
    figure = new_figure(max(2.6 * columns, 5), 2.8 * rows)
    panels = figure.subplots(rows, columns, squeeze=False, sharey=True).flat
    colours = ScalarMappable(Normalize(0, 2), "turbo")
    for axes, label in zip(panels, labels, strict=False):
        _panel(axes, label, pd.concat(studies[label]), colours)
    for axes in panels[len(labels) :]:
        axes.remove()
    panels[0].set_ylabel("mean reconstruction error")
    figure.colorbar(colours, ax=panels[: len(labels)], label="step size alpha", aspect=30)
    yield "inversion", caption, figure
