"""What the figures share."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bnflow_cli.reports.groups import Group
from bnflow_cli.reports.sections import Section
from bnflow_cli.store.runs import Run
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


def figure_of(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def line_style(number: int) -> dict[str, str]:
    return {"color": f"C{number % 10}", "linestyle": "--" if number >= 10 else "-"}


def add_legend(figure: Figure, lines: Sequence[Any], labels: Sequence[str]) -> None:
    figure.legend(lines, labels, loc="outside right upper", frameon=False)


def shortened(name: str) -> str:
    return printable(name if len(name) <= 24 else f"{name[:23]}…")


def stored_table(run: Run, name: str, *numbers: str) -> pd.DataFrame:
    with run.reading(name):
        table = pd.DataFrame(run.table(name))
        return table.assign(**{column: pd.to_numeric(table[column]) for column in numbers}) if len(table) else table


def first_runs(section: Section, name: str) -> list[tuple[Group, Run]]:
    """Each group's first run with that file."""
    runs = ((group, [m.run for m in group.done if (m.run.folder / name).exists()]) for group in section.done)
    return [(group, own[0]) for group, own in runs if own]
