"""The forms in which the functions take graphs and runs."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bnflow_cli.data.reading.sources import Source, Table, column_names, na_codes
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import Spec, load_spec, spec_from_dict
from bnflow_cli.store.runs import PathLike, Run, all_runs, find_run

Graph = PathLike | Mapping[str, Any] | Spec
# A run's folder, its name in the store or "latest"; several of those; or a table with a `run` column.
Runs = PathLike | Iterable[PathLike] | pd.DataFrame


def as_spec(graph: Graph, adjacency: str | None = None, drop_edges: str | Iterable[str] = ()) -> Spec:
    drop_edges = as_list(drop_edges or ())
    if isinstance(graph, Spec):
        if drop_edges:
            raise InputError("drop_edges applies to a graph as it is read, not to a Spec.")
        return graph
    if isinstance(graph, Mapping):
        return spec_from_dict(graph, drop_edges=drop_edges)
    return load_spec(os.fspath(graph), adjacency, drop_edges)


def with_reading(spec: Spec, na: Any = (), columns: str | Sequence[str] | None = None) -> Spec:
    """`--na` and `--columns` join the spec, so that a run reads later tables as it read its own."""
    return replace(
        spec,
        na=tuple(dict.fromkeys([*spec.na, *na_codes(() if na is None else na)])),
        columns=column_names(columns or spec.columns),
    )


def as_table(data: Source, spec: Spec) -> Table:
    """With the codes for missing values, and the columns' names, that the spec gives."""
    return Table.of(data, na=spec.na, columns=spec.columns)


def as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def as_runs(runs: Runs | None, results: PathLike | None) -> list[Run]:
    """Each run once, in the order given. None stands for every run in the store."""
    if runs is None:
        return all_runs(results)
    if isinstance(runs, pd.DataFrame):
        if "run" not in runs:
            raise InputError("the table has no column 'run'.")
        runs = runs["run"][runs["selected"]] if runs.dtypes.get("selected") == "bool" else runs["run"]
    names = dict.fromkeys([runs] if isinstance(runs, str | os.PathLike) else runs)
    if not names:
        raise InputError("no run was given.")
    found = {name: find_run(name, results) for name in names}
    if "latest" in found:
        logging.getLogger("bnflow").info("Using the newest run, %s.", found["latest"].folder)
    return list({run.folder.resolve(): run for run in found.values()}.values())
