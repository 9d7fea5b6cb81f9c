"""Figures of the losses."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bnflow_cli.reports.plots.parts import BLUE, GREY, MOST_LINES, RED, Drawn, new_figure, runs_with, stored_table
from bnflow_cli.reports.sections import Section

AXIS_LABELS = {
    "excess": "excess over the true model, nats",
    "nll": "NLL, nats",
    "nll_z": "NLL of z-scored data, nats",
    "neg_elbo": "-ELBO, nats",
}


def _line_chart(height: float) -> tuple[Figure, Axes]:
    """Return a figure whose first ten lines are solid, and whose next ten are dashed."""
    figure = new_figure(7, height)
    axes = figure.subplots()
    axes.set_prop_cycle(color=[*TABLEAU_COLORS] * 2, linestyle=["-"] * 10 + ["--"] * 10)
    return figure, axes


def plot_losses(section: Section) -> Drawn:
    """Draw each group's test loss by seed, beside the paper's."""
    groups = section.scored[: 2 * MOST_LINES]
    if len(groups) < 2:
        return
    name = section.measure
    figure = new_figure(7, 0.9 + 0.27 * len(groups))
    axes = figure.subplots()
    places = range(len(groups))
    for place, runs in enumerate(groups["_finished"]):
        values = [float(run.metrics[name]) for run in runs]
        axes.plot(values, [place] * len(values), "|", color=GREY, markersize=7)
    published = groups[f"paper_{name}"]
    axes.plot(groups[name], places, "o", color=BLUE)
    axes.plot(published, places, "D", color=RED, fillstyle="none", markersize=5)
    axes.set_yticks(places, groups["_label"])
    axes.set(xlabel=AXIS_LABELS[name], ylim=(len(groups) - 0.5, -0.5))
    axes.grid(axis="y", color="#eee")
    if name == "excess":
        axes.axvline(0, color=GREY, linewidth=0.8)
    beside = ", beside the paper's (diamond)" if published.notna().any() else ""
    yield "losses", f"Test loss: each seed (ticks) and the mean (dot){beside}.", figure


def plot_learning_curves(section: Section) -> Drawn:
    """Draw the validation loss by epoch, for each group's first seed."""
    curves: dict[str, pd.Series] = {}
    for label, runs in runs_with(section.groups, "history.csv"):
        curve = stored_table(runs[0], "history.csv", "epoch", "val_loss").set_index("epoch")["val_loss"]
        if curve.notna().any() and len(curves) < MOST_LINES:
            curves[label] = curve
    if not curves:
        return
    figure, axes = _line_chart(max(3.2, 0.2 * len(curves) + 0.4))
    is_short = max(map(len, curves.values())) < 10
    for curve in curves.values():
        axes.plot(curve, marker="." if is_short else "", linewidth=1)
    # The first epochs are far higher than the rest, and would flatten them.
    low = min(curve.min() for curve in curves.values())
    high = max(curve[np.isfinite(curve)].quantile(0.6) for curve in curves.values())
    if high > low and not is_short:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.4 * (high - low))
    axes.set(xlabel="epoch", ylabel="validation loss, nats")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(axes.lines, curves, loc="outside right upper")
    yield "learning", "Learning curves, of each setting's first seed.", figure


def _trend(section: Section, setting: str) -> Drawn:
    """Draw the loss by one setting, with a line for each combination of the others."""
    name = section.measure
    swept = section.scored.dropna(subset=setting).sort_values(setting, kind="stable")
    swept["_x"], values = pd.factorize(swept[setting])
    series = swept.groupby(section.labels(without=[setting]), sort=False)
    if series.ngroups == len(swept):
        return
    figure, axes = _line_chart(3.2)
    labels = []
    for label, groups in list(series)[:MOST_LINES]:
        axes.errorbar(groups["_x"], groups[name], groups[f"{name}_sd"].fillna(0), marker="o", markersize=4)
        labels.append(str(label))
        if setting != "blocks":
            for _, group in groups.iterrows():
                edges = np.mean([sum(map(len, run.record["structure"].values())) for run in group["_finished"]])
                axes.annotate(f"{edges:.0f}", (group["_x"], group[name]), (5, 5), textcoords="offset points")
    caption = f"Test loss by {setting}, with the sd over seeds."
    handles: list = list(axes.containers)
    if setting != "blocks":
        caption += " The numbers count the learned edges."
        for _, group in section.scored.drop(swept.index)[:5].iterrows():
            handles.append(axes.axhline(group[name], color=f"C{len(labels) % 10}", linestyle="--"))
            labels.append(f"{group['model']} {group['structure']}")
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    axes.set(xlabel=setting, ylabel=AXIS_LABELS[name])
    figure.legend(handles, labels, loc="outside right upper")
    yield setting, caption, figure


def plot_trends(section: Section) -> Drawn:
    """Draw the poster's loss by penalty, and the paper's loss by depth."""
    for setting in ("l1", "min_gain", "blocks"):
        if setting in section.groups:
            yield from _trend(section, setting)
