"""The figure of an inversion study."""

import math
from collections import defaultdict

import matplotlib
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from bnflow_cli.reports.groups import Group
from bnflow_cli.reports.plots.parts import (
    GREY,
    MOST_PANELS,
    Drawn,
    figure_of,
    first_runs,
    stored_table,
)
from bnflow_cli.reports.sections import Section
from bnflow_cli.store.runs import Run


def inversion(section: Section) -> Drawn:
    studies: dict[Group, dict[str, Run]] = defaultdict(dict)
    for method in ("newton", "banach"):
        for group, run in first_runs(section, f"inversion-{method}-curves.csv"):
            studies[group][method] = run
    if not (groups := sorted(list(studies)[:MOST_PANELS], key=section.label.__getitem__)):
        return
    columns = min(4, len(groups))
    figure, grid = figure_of(math.ceil(len(groups) / columns), columns, max(2.6, 5 / columns), 2.8, sharey=True)
    colours = matplotlib.cm.ScalarMappable(matplotlib.colors.Normalize(0, 2), "turbo")
    for axes, group in zip(grid.flat, groups, strict=False):
        for method, run in studies[group].items():
            table = stored_table(run, f"inversion-{method}-curves.csv", "iters", "mean_error")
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
