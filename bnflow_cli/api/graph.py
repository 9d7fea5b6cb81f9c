"""`describe`, `compare` and `simulate`, which look at a graph without training anything."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from bnflow_cli.data import simulate as simulation
from bnflow_cli.data.kinds import check_types
from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.graph import compare as comparing
from bnflow_cli.graph.dag import Cycle, Edge
from bnflow_cli.graph.inputs import Graph, as_spec, graph_files
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.graph.spec import Spec
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.graph.writing import write_graph
from bnflow_cli.options import check_number, check_seed, spell

MOST_SIMULATED_CELLS = 500_000_000


def _variant(spec: Spec, structure: str, inverse: bool, seed: int) -> Spec:
    check_types(spec)
    dag = with_structure(spec.dag, structure, seed)
    if inverse and not dag.latent:
        raise InputError(f"{spell('inverse')}: the graph {spec.name!r} has no latent node to infer.")
    if inverse:
        dag = faithful_inverse(dag)
    return spec if dag == spec.dag else replace(spec, dag=dag, distributions={})


def describe(
    graph: Graph,
    *,
    structure: str = "true",
    inverse: bool = False,
    seed: int = 0,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str | Edge] = (),
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Check a graph, or a variant of it, and list its nodes.

    Args:
        graph: A file, a built-in name, a spec as a dict, a networkx `DiGraph`, or a list of (parent, child) pairs.
        structure: A variant to show: "full", "empty", "random", "rewired", "reduced" or "coupling".
        inverse: Show the faithful inverse, along which the latents are inferred.
        seed: The seed of a random variant.
        adjacency: The direction of an adjacency matrix, "row-to-column" or "column-to-row".
        drop_edges: Edges to leave out, each a pair or a text such as "PARENT,CHILD".
        out: Also write the graph to this file, in the format of its suffix: .yaml, .dot, .csv, .svg or .png.

    Returns:
        A row for each node, with parents first.

    Example:
        >>> bn.describe([("rain", "crop"), ("soil", "crop")])["parents"].tolist()
        ['', '', 'rain, soil']
    """
    spec = _variant(as_spec(graph, adjacency, drop_edges), structure, inverse, seed)
    dag = spec.dag
    if out is not None:
        write_graph(spec, out, graph_files(graph))
    logging.getLogger("bnflow").info("%s: %s.", spec.name, dag.size_text())
    return pd.DataFrame(
        [(node, node in dag.latent, spec.types.get(node), ", ".join(dag.parents[node])) for node in dag.order],
        columns=["node", "latent", "type", "parents"],
    )


def compare(
    graph: Graph,
    truth: Graph,
    *,
    structure: str = "true",
    inverse: bool = False,
    seed: int = 0,
    rename: Mapping[str, str] | None = None,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str | Edge] = (),
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Count the edges in which a graph differs from the true one.

    Args:
        graph: The graph to judge, in any form that `describe` takes.
        truth: The true graph.
        structure: Judge this variant of `graph`, as for `describe`.
        inverse: Judge its faithful inverse.
        seed: The seed of a random variant.
        rename: Pairs of names that stand for one node, as `{name: other name}`.
        adjacency: The direction of an adjacency matrix, "row-to-column" or "column-to-row".
        drop_edges: Edges to leave out of `truth` if that has a cycle, and otherwise out of `graph`.
        out: Also draw the differences in this file, which ends in .svg, .png or .dot.

    Returns:
        One row, with `shd`, the counts of wrong edges, the skeleton's `precision` and `recall`, and the wrong edges.

    Example:
        >>> bn.compare([("a", "b"), ("c", "b")], [("a", "b"), ("b", "c")]).loc[0, "reversed_edges"]
        'c -> b'
    """
    try:
        true = as_spec(truth, adjacency)
    except Cycle:
        true = as_spec(truth, adjacency, drop_edges)
        drop_edges = ()
    spec = _variant(as_spec(graph, adjacency, drop_edges), structure, inverse, seed)
    comparison = comparing.compare(spec.dag, true.dag, rename)
    if out is not None:
        write_graph(spec, out, graph_files(graph, truth), comparison)
    wrong = {
        f"{kind}_edges": "; ".join(map(" -> ".join, getattr(comparison, kind))) or None
        for kind in ("missing", "extra", "reversed")
    }
    return pd.DataFrame([{**comparison.figures(), **wrong}]).astype({"precision": float, "recall": float})


def simulate(graph: Graph, n: int, *, seed: int = 0) -> pd.DataFrame:
    """Draw rows from a spec's own distributions.

    Args:
        graph: A spec that gives every node a distribution: a file, a built-in name or a dict.
        n: The number of rows.
        seed: The same seed gives the same rows.

    Returns:
        A column for each node, latent ones too.

    Example:
        >>> bn.simulate("tree", 5).shape
        (5, 7)
    """
    spec = as_spec(graph)
    rows = check_number("the number of rows to simulate", n, high=MOST_SIMULATED_CELLS // len(spec.dag.nodes))
    return simulation.simulate(spec, rows, check_seed(seed))
