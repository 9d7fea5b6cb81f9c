"""`learn`: a graph from a table."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Abilities
from bnflow_cli.data.reading.sources import Source, Table
from bnflow_cli.data.splits import make_splits
from bnflow_cli.data.tables import is_text
from bnflow_cli.discovery.learn import learn_and_choose
from bnflow_cli.discovery.methods import learning_trials
from bnflow_cli.discovery.prior import prior_edges
from bnflow_cli.discovery.table import spec_of_columns, with_text_as_numbers
from bnflow_cli.errors import InputError, located
from bnflow_cli.files import PathLike
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.graph.edges import SIGNS, WILDCARD
from bnflow_cli.graph.inputs import Graph, as_spec, graph_files
from bnflow_cli.graph.spec import Spec
from bnflow_cli.graph.writing import DRAWINGS, check_out, write_graph
from bnflow_cli.options import Names, as_list, as_names, check_seed, spell
from bnflow_cli.ranges import Numbers
from bnflow_cli.text import NaCodes
from bnflow_cli.training.dataset import Dataset


def _is_edge(given: object) -> bool:
    if isinstance(given, str):
        return any(sign in given for sign in SIGNS) and not os.access(given, os.F_OK)
    return isinstance(given, tuple | list | np.ndarray)


def _required(require: Graph | Iterable[Graph | Edge], adjacency: str | None) -> tuple[list[str | Edge], list[Graph]]:
    """Return all the edges that `require` holds, and the graphs among its items."""
    is_one = isinstance(require, str | os.PathLike | Mapping | Spec) or hasattr(require, "is_directed")
    items: list = [require] if is_one else list(require)  # type: ignore[arg-type]
    edges = [item for item in items if _is_edge(item)]
    graphs = [item for item in items if not _is_edge(item)]
    with located(f"{spell('require')} (PARENT,CHILD or a graph)"):
        for graph in graphs:
            edges += as_spec(graph, adjacency).dag.edges
    return edges, graphs


def _check_out(out: PathLike, tables: Iterable[Source | None], graphs: Iterable[Graph | None]) -> None:
    paths = [Table.of(table).path for table in tables if table is not None]
    check_out(out, [*filter(None, paths), *graph_files(*graphs)])
    if Path(out).suffix.lower() in DRAWINGS:
        raise InputError(
            f"{spell('out', str(out))}: a drawing would not keep the graph. Write .yaml, and draw it with bnflow graph."
        )


def learn(
    data: Source,
    out: PathLike | None = None,
    *,
    method: str = "search",
    min_gain: Numbers | None = None,
    max_parents: int | None = None,
    l1: Numbers | None = None,
    normalizer: str | None = None,
    require: Graph | Iterable[Graph | Edge] = (),
    forbid: str | Iterable[str | Edge] = (),
    start: Graph | None = None,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str | Edge] = (),
    ignore: Names = (),
    types: Mapping[str, str] | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    rename: Mapping[str, str] | None = None,
    na: NaCodes | None = (),
    columns: Names | None = None,
    split_seed: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """Learn a graph from a table. An edge says that the parent helps to predict the child, not that it is a cause.

    Args:
        data: A DataFrame, an array, a file's path or a `Table`. Each usable column becomes a node.
        out: Write the chosen graph to this file, in the format of its suffix: .yaml, .dot or .csv.
        method: "search", over orderings of the nodes, or "poster", which is Wehenkel & Louppe's penalty.
        min_gain: How many nats a row an edge must gain, for "search". By default it is 0.01. Several values, or a
            range such as "0.01:0.05", give a graph each.
        max_parents: How many parents a node may have, for "search". By default it is 8.
        l1: The penalty on edges, or several, for "poster". By default the table's size sets it.
        normalizer: How "poster" transforms each node: "monotonic", which is the default, "affine" or "spline".
        require: Edges that the graph must have: a graph in any form that `describe` takes, a text such as
            "PARENT,CHILD", or a list of texts, pairs and graphs.
        forbid: Edges that it must not have: a text, or a list of texts and pairs. "*" stands for any column.
        start: A graph to refine, in any form that `describe` takes. It may cover only some of the columns.
        adjacency: The direction of an adjacency matrix, "row-to-column" or "column-to-row".
        drop_edges: Edges to leave out of `start`, each a pair or a text.
        ignore: Columns to leave out of the graph.
        types: The kind of some columns, as `{column: kind}`. The column "*" stands for all the others.
        valid: The validation rows, in place of a share of `data`.
        test: The test rows, in place of a share of `data`. They play no part in choosing the graph.
        rename: The node for each column that is to have another name, as `{column: node}`.
        na: More codes for a missing value.
        columns: The columns' names, for a table with no header.
        split_seed: The seed of the split.
        seed: The seed for learning. Try a few, to see which edges stay.

    Returns:
        A row for each value of the penalty, with the graph's `edge_list` and its held-out `nll`. The row that is
        `chosen` has the sparsest of the graphs that are best on the validation rows.

    Example:
        >>> dose, age, noise = np.random.default_rng(0).normal(size=(3, 200))
        >>> rows = pd.DataFrame({"dose": dose, "age": age, "pain": dose**2 + noise / 4})
        >>> bn.learn(rows, forbid="*,age").loc[0, "edge_list"]
        'dose -> pain'
    """
    if start is None and as_list(drop_edges):
        raise InputError(
            f"{spell('drop_edges')} applies to the graph of {spell('start')}. "
            f"To rule an edge out, use {spell('forbid')}."
        )
    trials = learning_trials(method, min_gain=min_gain, max_parents=max_parents, l1=l1, normalizer=normalizer)
    seed = check_seed(seed)
    split_seed = check_seed(split_seed, "split_seed")
    required, required_graphs = _required(require, adjacency)
    first = Spec("learned", None, Dag({})) if start is None else as_spec(start, adjacency, drop_edges)
    first = replace(first, name=Path(out).stem if out else "learned").with_overrides(na=na, columns=columns)
    if out is not None:
        _check_out(out, [data, valid, test], [start, *required_graphs])

    table = replace(Table.for_spec(data, first, rename), skip_empty=True)
    spec, ids = spec_of_columns(table, first, as_names(ignore), types or {})
    names = spec.dag.nodes
    forbidden: list[str | Edge] = as_list(forbid)
    for name in ids:
        forbidden += [(name, WILDCARD), (WILDCARD, name)]
    prior = prior_edges(names, required, forbidden, first.dag.edges)
    rename = {old: new for old, new in table.rename.items() if new in names}
    splits = make_splits(
        spec, names, data=data, valid=valid, test=test, rename=rename, split_seed=split_seed, text=True
    )
    words = [name for name in names if is_text(splits.train[name])]
    types = spec.types | dict.fromkeys(words, "categorical")
    splits = with_text_as_numbers(splits)
    dataset = Dataset(spec, splits, Columns.fit(splits, names, types, Abilities(bends=True)), split_seed)

    dag, rows = learn_and_choose(dataset, prior, trials, seed)
    if out is not None:
        # A spec cannot hold `rename`, so it names the table only if it can read it alone.
        source = table.path if table.path and table.path.is_file() and not table.rename else None
        write_graph(replace(spec, dag=dag, data=source), out)
        logging.getLogger("bnflow").info("Wrote %s: %d nodes, %d edges.", out, len(names), len(dag.edges))
    return rows
