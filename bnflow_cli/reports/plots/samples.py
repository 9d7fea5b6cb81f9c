"""Test rows against samples, along some of the graph's edges."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from bnflow_cli.data.columns import Column, Columns
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.reports.groups import Group
from bnflow_cli.reports.plots.parts import (
    RED,
    Drawn,
    figure_of,
    first_runs,
    shortened,
)
from bnflow_cli.reports.ranking import kept_array
from bnflow_cli.reports.sections import Section
from bnflow_cli.store.runs import Run

MOST_MODELS, MOST_EDGES, MOST_POINTS, MOST_NAMED_LEVELS = 4, 5, 1_000, 8


class Scale:
    """A column as places on an axis: a category by its level's number, a skewed column by its log."""

    def __init__(self, column: Column, rows: pd.Series) -> None:
        self.levels = column.levels
        self.logged = not self.levels and bool(rows.min() > 0 and rows.max() > 30 * rows.median())
        self.title = "log10 " * self.logged + shortened(column.name)
        low, high = (0, len(self.levels) - 1) if self.levels else np.quantile(self.places(rows), [0.002, 0.998])
        margin = 0.5 if self.levels else 0.15 * (high - low) or 1
        self.limits = low - margin, high + margin
        self.bins = np.linspace(*self.limits, len(self.levels) + 1 if self.levels else 25)

    def places(self, values: pd.Series, side: int = 0) -> Any:
        """A level's points are spread over one `side` of its place, so that two sets do not hide each other."""
        if self.levels:
            spread = side * np.random.default_rng(list(self.title.encode())).uniform(0.02, 0.35, len(values))
            return pd.Index(self.levels).get_indexer(pd.Index(values)) + spread
        return np.log10(values.to_numpy(float).clip(min=1e-300)) if self.logged else values.to_numpy(float)

    def shows(self, places: Any) -> Any:
        return (self.limits[0] <= places) & (places <= self.limits[1])

    def name_levels(self, axis: Any) -> None:
        if 0 < len(self.levels) <= MOST_NAMED_LEVELS:
            axis.set_ticks(range(len(self.levels)), [shortened(str(level)) for level in self.levels])


def _decoded(run: Run) -> tuple[Columns, pd.DataFrame, pd.DataFrame] | None:
    """The columns, the test rows and the samples."""
    if (samples := kept_array(run, "samples")) is None or not (finite := np.isfinite(samples).all(1)).any():
        return None
    with run.reading("test_rows.safetensors") as path, np.errstate(all="ignore"):
        columns, rows = Columns.from_dict(run.record), safetensors.numpy.load(path.read_bytes())["rows"]
        return columns, columns.decode(rows), columns.decode(samples[finite])


def _pairs(run: Run, names: Sequence[str]) -> list[tuple[str, str]]:
    """Edges of the stated graph or, if none joins two of the columns, neighbouring columns."""
    edges = [edge for edge in load_spec(run.folder / "graph.yaml").dag.edges if set(edge) <= set(names)]
    edges = edges or list(pairwise(names)) or [(names[0], names[0])]
    return edges[:: math.ceil(len(edges) / MOST_EDGES)]


def samples(section: Section) -> Drawn:
    by_model: dict[str, tuple[Group, Run]] = {}
    for group, run in sorted(first_runs(section, "report.safetensors"), key=lambda pair: pair[0].get(pair[0].loss)):
        by_model.setdefault(run.record["settings"]["model"], (group, run))
    drawn = [(group, run, own) for group, run in list(by_model.values())[:MOST_MODELS] if (own := _decoded(run))]
    if not drawn:
        return
    columns, data, _ = drawn[0][2]
    pairs, by_name = _pairs(drawn[0][1], columns.names), dict(zip(columns.names, columns.columns, strict=True))
    figure, grid = figure_of(len(drawn) + 1, len(pairs), 2.1, 1.9, sharex="col")
    for panels, (parent, child) in zip(grid.T, pairs, strict=True):
        x, y = (Scale(by_name[name], data[name]) for name in (child, parent))
        panels[0].hist(x.places(data[child]), x.bins, weights=np.full(len(data), 1 / len(data)), color="#d5d8dc")
        rows = x.places(data[child][:MOST_POINTS], -1), y.places(data[parent][:MOST_POINTS], -1)
        for number, (panel, (group, _, (_, _, made))) in enumerate(zip(panels[1:], drawn, strict=True)):
            points, colour = (x.places(made[child], 1), y.places(made[parent], 1)), f"C{number}"
            panels[0].hist(points[0], x.bins, weights=np.full(len(made), 1 / len(made)), histtype="step", color=colour)
            panel.plot(*rows, ".", color="#c4c8ce", markersize=3, rasterized=True)
            panel.plot(*points, ".", color=colour, markersize=1.8, rasterized=True)
            panel.set(xlim=x.limits, ylim=y.limits, ylabel=y.title)
            panel.set_title(section.label[group] if panel in grid[:, 0] else "", loc="left", color=colour)
            y.name_levels(panel.yaxis)
            if (hidden := 1 - np.mean(x.shows(points[0]) & y.shows(points[1]))) >= 0.01:
                panel.text(0.03, 0.92, f"{hidden:.0%} off the plot", color=RED, transform=panel.transAxes)
        panels[0].set_yticks([])
        panels[-1].set_xlabel(x.title)
        x.name_levels(panels[-1].xaxis)
    yield "samples", "Test rows (grey) against samples from the best setting of each leading model.", figure
