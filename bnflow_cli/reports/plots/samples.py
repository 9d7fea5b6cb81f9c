"""Test rows against samples, along some of the graph's edges."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
import safetensors.numpy
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from bnflow_cli.data.columns import Columns
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.reports.plots.parts import RED, Drawn, new_figure, runs_with, shortened
from bnflow_cli.reports.ranking import stored_array
from bnflow_cli.reports.sections import Section
from bnflow_cli.store.migrations import stored_columns
from bnflow_cli.store.runs import Run

MOST_MODELS = 4
MOST_EDGES = 5
MOST_POINTS = 1_000
MOST_NAMED_LEVELS = 8


class Scale:
    """A column as places on an axis: a category goes by its level's number, and a skewed column by its log."""

    def __init__(self, name: str, columns: Columns, rows: pd.DataFrame) -> None:
        self.name = name
        self.levels = columns.by_name[name].levels
        self.logged = not self.levels and rows[name].min() > 0 and rows[name].max() > 30 * rows[name].median()
        self.title = f"log10 {shortened(name)}" if self.logged else shortened(name)
        if self.levels:
            self.limits = -0.5, len(self.levels) - 0.5
        else:
            low, high = np.quantile(self.places(rows), [0.002, 0.998])
            margin = 0.15 * (high - low) or 1
            self.limits = low - margin, high + margin

    def places(self, rows: pd.DataFrame, side: int = 0) -> np.ndarray:
        """Return each row's place. A level's points spread over one `side`, so that two sets do not hide each other."""
        if self.levels:
            spread = side * np.random.default_rng(list(self.title.encode())).uniform(0.02, 0.35, len(rows))
            return pd.Index(list(self.levels)).get_indexer(pd.Index(rows[self.name])) + spread
        values = rows[self.name].to_numpy(float)
        return np.log10(values.clip(min=1e-300)) if self.logged else values

    def shows(self, places: np.ndarray) -> np.ndarray:
        """Return which of the places lie within the axis."""
        return places == places.clip(*self.limits)

    def histogram(self, axes: Axes, places: np.ndarray, colour: str, kind: Literal["bar", "step"]) -> None:
        """Draw the share of the places that falls in each bin."""
        weights = np.full(len(places), 1 / len(places))
        axes.hist(places, len(self.levels) or 24, range=self.limits, weights=weights, histtype=kind, color=colour)

    def name_levels(self, axis: Axis) -> None:
        """Write the levels' names along an axis, if they are few."""
        if 0 < len(self.levels) <= MOST_NAMED_LEVELS:
            axis.set_ticks(range(len(self.levels)), [shortened(str(level)) for level in self.levels])


def _pairs(run: Run, names: Sequence[str]) -> list[tuple[str, str]]:
    """Return some edges of the stated graph or, if none joins two of the columns, some neighbouring columns."""
    edges = [edge for edge in load_spec(run.folder / "graph.yaml").dag.edges if set(edge) <= set(names)]
    edges = edges or list(pairwise(names)) or [(names[0], names[0])]
    return edges[:: math.ceil(len(edges) / MOST_EDGES)]


def _leading_samples(section: Section) -> list[tuple[str, Run, pd.DataFrame]]:
    """Return the label, a run and its finite samples for the best group of each of the best models."""
    leaders: dict[str, tuple[str, Run]] = {}
    for label, (run, *_) in runs_with(section.scored.sort_values("_loss", kind="stable"), "report.safetensors"):
        leaders.setdefault(run.record["settings"]["model"], (label, run))
    found = []
    for label, run in list(leaders.values())[:MOST_MODELS]:
        array = stored_array(run, "samples")
        if array is not None and np.isfinite(array).all(1).any():
            with run.reading("run.json"), np.errstate(all="ignore"):
                found.append((label, run, stored_columns(run).decode(array[np.isfinite(array).all(1)])))
    return found


def _draw_edge(panels: np.ndarray, x: Scale, y: Scale, rows: pd.DataFrame, sampled: Sequence[pd.DataFrame]) -> None:
    """Fill a column of panels: the child's histograms, then its scatter against the parent for each model."""
    top, *scatters = panels
    x.histogram(top, x.places(rows), "#d5d8dc", "bar")
    top.set_yticks([])
    rows = rows[:MOST_POINTS]
    for number, (axes, table) in enumerate(zip(scatters, sampled, strict=True)):
        across = x.places(table, 1)
        up = y.places(table, 1)
        x.histogram(top, across, f"C{number}", "step")
        axes.plot(x.places(rows, -1), y.places(rows, -1), ".", color="#c4c8ce", markersize=3, rasterized=True)
        axes.plot(across, up, ".", color=f"C{number}", markersize=1.8, rasterized=True)
        axes.set(xlim=x.limits, ylim=y.limits, ylabel=y.title)
        y.name_levels(axes.yaxis)
        hidden = 1 - np.mean(x.shows(across) & y.shows(up))
        if hidden >= 0.01:
            axes.text(0.03, 0.92, f"{hidden:.0%} off the plot", color=RED, transform=axes.transAxes)
    panels[-1].set_xlabel(x.title)
    x.name_levels(panels[-1].xaxis)


def plot_samples(section: Section) -> Drawn:
    """Draw the test rows against each leading model's samples, with a column of panels for each edge."""
    leaders = _leading_samples(section)
    if not leaders:
        return
    labels, (run, *_), sampled = zip(*leaders, strict=True)
    with run.reading("test_rows.safetensors") as path, np.errstate(all="ignore"):
        columns = stored_columns(run)
        rows = columns.decode(safetensors.numpy.load_file(path)["rows"])
    pairs = _pairs(run, columns.names)
    figure = new_figure(2.1 * len(pairs), 1.9 * (len(labels) + 1))
    grid = figure.subplots(len(labels) + 1, len(pairs), squeeze=False, sharex="col")
    for panels, (parent, child) in zip(grid.T, pairs, strict=True):
        _draw_edge(panels, Scale(child, columns, rows), Scale(parent, columns, rows), rows, sampled)
    for number, label in enumerate(labels):
        grid[number + 1, 0].set_title(label, loc="left", color=f"C{number}")
    yield "samples", "Test rows (grey) against samples from the best setting of each leading model.", figure
