"""The figures of a section, each drawn from what the runs store. One that has nothing to show draws nothing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import safetensors.numpy
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from bnflow_cli.data.columns import Columns
from bnflow_cli.runs.report.groups import Group
from bnflow_cli.runs.report.ranking import kept_array
from bnflow_cli.runs.report.sections import Section
from bnflow_cli.runs.store import Run
from bnflow_cli.text import printable

Drawn = Iterator[tuple[str, str, Figure]]  # a name, a caption and the figure
MOST_PANELS, MOST_LINES, MOST_TICKS = 12, 20, 70
BLUE, GREY, RED = "#1f6fb2", "#8a8f98", "#c8452d"
AXES = {
    "excess": "excess over the true model, nats",
    "nll": "NLL, nats",
    "nll_z": "NLL of z-scored data, nats",
    "neg_elbo": "-ELBO, nats",
}


def _panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _style(number: int) -> dict[str, str]:
    return {"color": f"C{number % 10}", "linestyle": "--" if number >= 10 else "-"}


def _legend(figure: Figure, lines: Sequence[Any], labels: Sequence[str]) -> None:
    figure.legend(lines, labels, loc="outside right upper", frameon=False)


def _short(name: str) -> str:
    return printable(name if len(name) <= 24 else f"{name[:23]}…")


def _table(run: Run, name: str, *numbers: str) -> pd.DataFrame:
    with run.reading(name):
        table = pd.DataFrame(run.table(name))
        return table.assign(**{column: pd.to_numeric(table[column]) for column in numbers}) if len(table) else table


def _having(section: Section, name: str) -> list[tuple[Group, Run]]:
    """Each group's first run with that file."""
    runs = ((group, [m.run for m in group.done if (m.run.folder / name).exists()]) for group in section.done)
    return [(group, own[0]) for group, own in runs if own]


def losses(section: Section) -> Drawn:
    groups, name = section.done[: 2 * MOST_LINES], section.measure
    if len(groups) < 2:
        return
    figure, ((axes,),) = _panels(1, 1, 7, 0.9 + 0.27 * len(groups))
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
        (group, _table(run, "history.csv", "epoch", "val_loss")) for group, run in _having(section, "history.csv")
    ]
    if not (curves := [(group, curve) for group, curve in curves if len(curve)][:MOST_LINES]):
        return
    figure, ((axes,),) = _panels(1, 1, 7, max(3.2, 0.2 * len(curves) + 0.4))
    marker = "." * (max(len(curve) for _, curve in curves) < 10)
    lines = [
        axes.plot(own["epoch"], own["val_loss"], marker=marker, linewidth=1, **_style(k))[0]
        for k, (_, own) in enumerate(curves)
    ]
    # The first epochs are far higher than the rest, and would flatten them.
    low = min(own["val_loss"].min() for _, own in curves)
    high = max(np.nanquantile(own["val_loss"].where(np.isfinite(own["val_loss"])), 0.6) for _, own in curves)
    if high > low and not marker:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.4 * (high - low))
    axes.set(xlabel="epoch", ylabel="validation loss, nats")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, lines, [section.label[group] for group, _ in curves])
    yield "learning", "Learning curves, of each setting's first seed.", figure


def _decoded(run: Run) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The test rows and the samples."""
    if (samples := kept_array(run, "samples")) is None:
        return None
    with run.reading("test_rows.safetensors") as path, np.errstate(all="ignore"):
        columns, rows = Columns.from_dict(run.record), safetensors.numpy.load(path.read_bytes())["rows"]
        return columns.decode(rows), columns.decode(samples[np.isfinite(samples).all(1)])


def _on_axis(rows: pd.Series, values: pd.Series) -> Any:
    """Text by its level's number, and a skewed column by its log."""
    if rows.dtype.kind not in "iuf":
        return pd.Index(sorted(set(rows))).get_indexer(pd.Index(values)).astype(float)
    return np.log10(values.to_numpy(float).clip(min=1e-300)) if _skewed(rows) else values.to_numpy(float)


def _skewed(rows: pd.Series) -> bool:
    return bool(rows.dtype.kind in "iuf" and rows.min() > 0 and rows.max() > 30 * rows.median())


def samples(section: Section) -> Drawn:
    by_model: dict[str, tuple[Group, Run]] = {}
    for group, run in sorted(_having(section, "report.safetensors"), key=lambda pair: pair[0].get(pair[0].loss)):
        by_model.setdefault(run.record["settings"]["model"], (group, run))
    drawn = [(group, run, pair) for group, run in list(by_model.values())[:4] if (pair := _decoded(run))]
    if not drawn:
        return
    data, parents = drawn[0][2][0], drawn[0][1].record["structure"]
    edges = [(own[-1], child) for child, own in parents.items() if own and {own[-1], child} <= set(data)]
    edges = edges or list(zip(data.columns[:-1], data.columns[1:], strict=True)) or [(data.columns[0],) * 2]
    pairs = edges[:: math.ceil(len(edges) / 5)]
    figure, grid = _panels(len(drawn) + 1, len(pairs), 2.1, 1.9, sharex="col")
    for panels, names in zip(grid.T, pairs, strict=True):
        y, x = (_on_axis(data[name], data[name]) for name in names)
        limits = [
            np.add(ends, np.ptp(ends) * np.array([-0.15, 0.15]) + [-1e-9, 1e-9])
            for own in (x, y)
            for ends in [np.quantile(own, [0.002, 0.998])]
        ]
        titles = [("log10 " * _skewed(data[name])) + _short(name) for name in names]
        bins = np.linspace(limits[0][0], limits[0][1], 25)
        panels[0].hist(x, bins, weights=np.full(len(x), 1 / len(x)), color="#d5d8dc")
        for number, (panel, (group, _, (_, made))) in enumerate(zip(panels[1:], drawn, strict=True)):
            made_y, made_x = (_on_axis(data[name], made[name]) for name in names)
            panels[0].hist(
                made_x, bins, weights=np.full(len(made), 1 / max(1, len(made))), histtype="step", color=f"C{number}"
            )
            panel.plot(x[:1000], y[:1000], ".", color="#c4c8ce", markersize=3, rasterized=True)
            panel.plot(made_x, made_y, ".", color=f"C{number}", markersize=1.8, rasterized=True)
            panel.set(xlim=limits[0], ylim=limits[1], ylabel=titles[0])
            panel.set_title(section.label[group] * (names is pairs[0]), loc="left", color=f"C{number}")
        panels[0].set_yticks([])
        panels[-1].set_xlabel(titles[1])
    yield "samples", "Test rows (grey) against samples from the best setting of each leading model.", figure


def inversion(section: Section) -> Drawn:
    studies: dict[Group, dict[str, Run]] = defaultdict(dict)
    for method in ("newton", "banach"):
        for group, run in _having(section, f"inversion-{method}-curves.csv"):
            studies[group][method] = run
    if not (groups := sorted(list(studies)[:MOST_PANELS], key=section.label.__getitem__)):
        return
    columns = min(4, len(groups))
    figure, grid = _panels(math.ceil(len(groups) / columns), columns, max(2.6, 5 / columns), 2.8, sharey=True)
    colours = matplotlib.cm.ScalarMappable(matplotlib.colors.Normalize(0, 2), "turbo")
    for axes, group in zip(grid.flat, groups, strict=False):
        for method, run in studies[group].items():
            table = _table(run, f"inversion-{method}-curves.csv", "iters", "mean_error")
            for alpha, curve in table.groupby("alpha"):
                style = (
                    {"color": colours.cmap(float(str(alpha)) / 2)} if alpha else {"color": "black", "linestyle": "--"}
                )
                axes.plot(
                    curve["iters"], curve["mean_error"].clip(1e-9, 1e9), linewidth=2 if alpha == "1.0" else 0.9, **style
                )
        axes.axhline(1e-4, color=GREY, linestyle=":")
        axes.set(title=section.label[group], xlabel="iterations for each block", yscale="log", ylim=(1e-7, 1e3))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    grid[0, 0].set_ylabel("mean reconstruction error")
    figure.colorbar(colours, ax=grid.flat[: len(groups)], label="step size alpha", aspect=30)
    banach = " Banach's iteration is dashed." * any("banach" in own for own in studies.values())
    yield (
        "inversion",
        f"Newton's iteration by step size; a curve ends once every row is under 1e-4 (dotted).{banach}",
        figure,
    )


def _heat(axes: Any, table: pd.DataFrame, **options: Any) -> Any:
    image = axes.imshow(table.to_numpy(float), aspect="auto", interpolation="nearest", **options)
    for axis, names in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
        step = math.ceil(len(names) / MOST_TICKS)
        axis.set_ticks(
            range(0, len(names), step),
            [printable(name) if axis is axes.yaxis else _short(name) for name in names[::step]],
        )
        axis.set_tick_params(labelsize=6 if len(names) > 20 else 8, length=0)
    axes.tick_params("x", rotation=90)
    return image


def activity(section: Section) -> Drawn:
    means = {}
    for group, _ in _having(section, "latents.csv")[: 2 * MOST_LINES]:
        runs = (member.run for member in group.done if (member.run.folder / "latents.csv").exists())
        table = pd.concat(_table(run, "latents.csv", "activity") for run in runs)
        means[section.label[group]] = table.groupby("node", sort=False)["activity"].mean()
    if not means:
        return
    table = pd.DataFrame(means).T
    figure, ((axes,),) = _panels(1, 1, min(12, 4.5 + 0.14 * table.shape[1]), 1.2 + 0.3 * len(table))
    logs = table.clip(lower=1e-4).map(math.log10)
    figure.colorbar(_heat(axes, logs, cmap="RdBu", vmin=-4, vmax=0), label="log10 activity", aspect=12)
    yield "activity", "Each latent's activity, as a mean over seeds. Red is inactive: 0.01 or less.", figure


def information(section: Section) -> Drawn:
    for group, run in _having(section, "information.csv")[:MOST_PANELS]:
        table = _table(run, "information.csv", "mi")
        pairs = {
            str(pair): own.pivot(index="node", columns="other", values="mi")
            for pair, own in table.groupby("pair", sort=False)
        }
        widths = [max(6, own.shape[1]) for own in pairs.values()]
        figure, (panels,) = _panels(
            1,
            len(pairs),
            min(5.5, 2.4 + sum(widths) / 45),
            min(6, 2.4 + table["node"].nunique() / 14),
            width_ratios=widths,
        )
        for axes, (pair, own) in zip(panels, pairs.items(), strict=True):
            image = _heat(axes, own.rename(index=_short), cmap="Blues", vmin=0, vmax=max(0.01, table["mi"].max()))
            axes.set(ylabel=pair.partition(", ")[0], xlabel=pair.partition(", ")[2])
        figure.colorbar(image, ax=panels, label="nats")
        yield "information", f"Mutual information: {section.label[group]}.", figure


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
        figure, ((axes,),) = _panels(1, 1, 7, 3.2)
        lines, labels = [], list(series)[:MOST_LINES]
        for number, own in enumerate(map(series.__getitem__, labels)):
            places, means = [values.index(group.get(setting)) for group in own], [group.get(name) for group in own]
            spread = [group.get(f"{name}_sd") or 0 for group in own]
            lines.append(axes.errorbar(places, means, spread, marker="o", markersize=4, **_style(number)))
            for group, point in zip(own, zip(places, means, strict=True), strict=True) if setting != "blocks" else ():
                edges = np.mean([sum(map(len, member.run.record["structure"].values())) for member in group.done])
                axes.annotate(f"{edges:.0f}", point, (5, 5), textcoords="offset points")
        for group in [group for group in section.done if group not in swept and setting != "blocks"][:5]:
            lines.append(axes.axhline(group.get(name), color=f"C{len(lines) % 10}", linestyle="--"))
            labels.append(f"{group.get('model')} {group.get('structure')}")
        axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
        axes.set(xlabel=setting, ylabel=AXES[name])
        _legend(figure, lines, labels)
        yield (
            setting,
            f"Test loss by {setting}, with the sd over seeds."
            + " The numbers count the learned edges." * (setting != "blocks"),
            figure,
        )


PLOTS = (losses, learning_curves, samples, inversion, activity, information, trends)
