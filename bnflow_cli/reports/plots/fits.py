"""Figures of the losses."""

from collections import defaultdict

import numpy as np
from matplotlib.ticker import MaxNLocator

from bnflow_cli.reports.plots.parts import (
    AXES,
    BLUE,
    GREY,
    MOST_LINES,
    RED,
    Drawn,
    add_legend,
    figure_of,
    first_runs,
    line_style,
    stored_table,
)
from bnflow_cli.reports.sections import Section


def losses(section: Section) -> Drawn:
    groups, name = section.done[: 2 * MOST_LINES], section.measure
    if len(groups) < 2:
        return
    figure, ((axes,),) = figure_of(1, 1, 7, 0.9 + 0.27 * len(groups))
    for place, group in enumerate(groups):
        values = [(member.figures or {})[name] for member in group.done]
        axes.plot(values, [place] * len(values), "|", color=GREY, markersize=7)
        axes.plot(group.get(name), place, "o", color=BLUE)
        axes.plot(group.row.get(f"paper_{name}", np.nan), place, "D", color=RED, fillstyle="none", markersize=5)
    axes.set_yticks(range(len(groups)), [section.label[group] for group in groups])
    axes.set(xlabel=AXES[name], ylim=(len(groups) - 0.5, -0.5))
    axes.grid(axis="y", color="#eee")
    if name == "excess":
        axes.axvline(0, color=GREY, linewidth=0.8)
    published = any(f"paper_{name}" in group.row for group in groups)
    yield (
        "losses",
        "Test loss: each seed (ticks) and the mean (dot)"
        + ", beside the paper's (diamond)." * published
        + "." * (not published),
        figure,
    )


def learning_curves(section: Section) -> Drawn:
    curves = [
        (group, stored_table(run, "history.csv", "epoch", "val_loss"))
        for group, run in first_runs(section, "history.csv")
    ]
    if not (curves := [(group, curve) for group, curve in curves if len(curve)][:MOST_LINES]):
        return
    figure, ((axes,),) = figure_of(1, 1, 7, max(3.2, 0.2 * len(curves) + 0.4))
    marker = "." * (max(len(curve) for _, curve in curves) < 10)
    lines = [
        axes.plot(own["epoch"], own["val_loss"], marker=marker, linewidth=1, **line_style(k))[0]
        for k, (_, own) in enumerate(curves)
    ]
    # The first epochs are far higher than the rest, and would flatten them.
    low = min(own["val_loss"].min() for _, own in curves)
    high = max(np.nanquantile(own["val_loss"].where(np.isfinite(own["val_loss"])), 0.6) for _, own in curves)
    if high > low and not marker:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.4 * (high - low))
    axes.set(xlabel="epoch", ylabel="validation loss, nats")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, lines, [section.label[group] for group, _ in curves])
    yield "learning", "Learning curves, of each setting's first seed.", figure


def trends(section: Section) -> Drawn:
    """The poster's l1 curve, and the paper's loss by depth."""
    name = section.measure
    for setting in ("l1", "min_gain", "blocks"):
        swept = sorted(
            (group for group in section.done if group.get(setting) is not None), key=lambda group: group.get(setting)
        )
        values, series = sorted({group.get(setting) for group in swept}), defaultdict(list)
        for group, label in section.labels(swept, without=[setting]).items():
            series[label].append(group)
        if not any(len(own) > 1 for own in series.values()):
            continue
        figure, ((axes,),) = figure_of(1, 1, 7, 3.2)
        lines, labels = [], list(series)[:MOST_LINES]
        for number, own in enumerate(map(series.__getitem__, labels)):
            places, means = [values.index(group.get(setting)) for group in own], [group.get(name) for group in own]
            spread = [group.get(f"{name}_sd") or 0 for group in own]
            lines.append(axes.errorbar(places, means, spread, marker="o", markersize=4, **line_style(number)))
            for group, point in zip(own, zip(places, means, strict=True), strict=True) if setting != "blocks" else ():
                edges = np.mean([sum(map(len, member.run.record["structure"].values())) for member in group.done])
                axes.annotate(f"{edges:.0f}", point, (5, 5), textcoords="offset points")
        for group in [group for group in section.done if group not in swept and setting != "blocks"][:5]:
            lines.append(axes.axhline(group.get(name), color=f"C{len(lines) % 10}", linestyle="--"))
            labels.append(f"{group.get('model')} {group.get('structure')}")
        axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
        axes.set(xlabel=setting, ylabel=AXES[name])
        add_legend(figure, lines, labels)
        yield (
            setting,
            f"Test loss by {setting}, with the sd over seeds."
            + " The numbers count the learned edges." * (setting != "blocks"),
            figure,
        )
