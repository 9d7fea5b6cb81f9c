"""Graphs and models, looked at without training anything."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bnflow_cli.api.arguments import Graph, as_spec
from bnflow_cli.data import simulate as simulation
from bnflow_cli.errors import InputError
from bnflow_cli.graph import compare as comparing
from bnflow_cli.graph.dag import Cycle
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.graph.spec import BUILTIN_FOLDER, Spec, builtin_names, find_graph, load_spec
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.graph.writing import write_graph
from bnflow_cli.models.registry import all_models
from bnflow_cli.ranges import parse_seeds
from bnflow_cli.store.runs import PathLike
from bnflow_cli.sweeps.recipe import RECIPE_FOLDER, Recipe, builtin_recipes

MOST_SIMULATED_CELLS = 500_000_000


def _size(spec: Spec) -> str:
    return f"{len(spec.dag.nodes)} nodes, {len(spec.dag.edges)} edges, {len(spec.dag.latent)} latent"


def _files(*graphs: Graph) -> list[Path]:
    return [find_graph(os.fspath(graph)) for graph in graphs if isinstance(graph, str | os.PathLike)]


def _variant(spec: Spec, structure: str, inverse: bool, seed: int) -> Spec:
    dag = with_structure(spec.dag, structure, seed)
    if inverse and not dag.latent:
        raise InputError(f"--inverse: the graph {spec.name!r} has no latent node to infer.")
    dag = faithful_inverse(dag) if inverse else dag
    return spec if dag == spec.dag else replace(spec, dag=dag, distributions={})


def compare(
    graph: Graph,
    truth: Graph,
    *,
    structure: str = "true",
    inverse: bool = False,
    seed: int = 0,
    rename: Mapping[str, str] | None = None,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str] = (),
    out: PathLike | None = None,
) -> pd.DataFrame:
    """One row: `shd`, the counts of wrong edges, the skeleton's `precision` and `recall`, and the wrong edges.

    `drop_edges` go from `truth` if it has a cycle, and otherwise from `graph`. `out` gets a drawing.
    """
    try:
        true = as_spec(truth, adjacency)
    except Cycle:
        true, drop_edges = as_spec(truth, adjacency, drop_edges), ()
    spec = _variant(as_spec(graph, adjacency, drop_edges), structure, inverse, seed)
    comparison = comparing.compare(spec.dag, true.dag, rename)
    if out is not None:
        write_graph(spec, out, _files(graph, truth), comparison)
    wrong = {
        f"{kind}_edges": "; ".join(map(" -> ".join, getattr(comparison, kind))) or None
        for kind in ("missing", "extra", "reversed")
    }
    return pd.DataFrame([comparison.figures() | wrong]).astype({"precision": float, "recall": float})


def describe(
    graph: Graph,
    *,
    structure: str = "true",
    inverse: bool = False,
    seed: int = 0,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str] = (),
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Check a graph, or a variant of it, and give a row for each node, parents first.

    `out` gets it in the format that its suffix names: .yaml, .dot, .csv, .svg or .png.
    """
    spec = _variant(as_spec(graph, adjacency, drop_edges), structure, inverse, seed)
    dag = spec.dag
    if out is not None:
        write_graph(spec, out, _files(graph))
    logging.getLogger("bnflow").info("%s: %s.", spec.name, _size(spec))
    return pd.DataFrame(
        {
            "node": node,
            "latent": node in dag.latent,
            "type": spec.types.get(node),
            "parents": ", ".join(dag.parents[node]),
        }
        for node in dag.order
    )


def simulate(graph: Graph, n: int, *, seed: int = 0) -> pd.DataFrame:
    """`n` rows from the spec's own distributions, latent nodes included."""
    spec = as_spec(graph)
    most = MOST_SIMULATED_CELLS // len(spec.dag.nodes)
    if not 1 <= n <= most:
        raise InputError(f"--simulate: expected 1 to {most:,} rows, not {n}.")
    return simulation.simulate(spec, n, parse_seeds(seed)[0])


def catalogue() -> pd.DataFrame:
    """The models, with their tasks and options, and the built-in graphs and recipes."""
    rows = [
        {
            "kind": "model",
            "name": name,
            "summary": model.summary,
            "tasks": " ".join(model.tasks),
            "options": " ".join(model.options),
        }
        for name, model in all_models().items()
    ]
    for name in builtin_names():
        spec = load_spec(BUILTIN_FOLDER / f"{name}.yaml")
        data = "simulates its data" if spec.complete else "with data" if spec.data else "needs --data"
        rows.append({"kind": "graph", "name": name, "summary": f"{_size(spec)}; {data}"})
    for name in builtin_recipes():
        rows.append({"kind": "recipe", "name": name, "summary": Recipe.load(RECIPE_FOLDER / f"{name}.yaml").about})
    return pd.DataFrame(rows)
