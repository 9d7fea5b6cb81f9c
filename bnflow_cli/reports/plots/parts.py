"""What the figures share."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from bnflow_cli.store.runs import Run
from bnflow_cli.text import printable

Drawn = Iterator[tuple[str, str, Figure]]  # a name, a caption and the figure
MOST_PANELS = 12
MOST_LINES = 20
BLUE = "#1f6fb2"
GREY = "#8a8f98"
RED = "#c8452d"


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of that size in inches."""
    return Figure((width, height), layout="constrained")


def shortened(name: str) -> str:
    """Return a name that is short enough for an axis."""
    return printable(name if len(name) <= 24 else f"{name[:23]}…")


def stored_table(run: Run, name: str, *numbers: str) -> pd.DataFrame:
    """Read one of a run's CSV files. Columns are text, except those named in `numbers`."""
    with run.reading(name) as path:
        table = pd.read_csv(path, dtype=str, na_filter=False)
        return table.assign(**{column: pd.to_numeric(table[column]) for column in numbers})


def runs_with(groups: pd.DataFrame, name: str) -> list[tuple[str, list[Run]]]:
    """Return the label of each group in which some finished runs have that file, and those runs."""
    found = groups["_finished"].map(lambda runs: [run for run in runs if (run.folder / name).exists()])
    return [(label, runs) for label, runs in zip(groups["_label"], found, strict=True) if runs]
