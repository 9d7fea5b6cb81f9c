"""`bnflow learn`: learn a graph from a table."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Text, Texts, option

SHOWN = ("method", "min_gain", "l1", "edges", "val_nll", "nll", "nll_se", "seconds", "chosen")


def command(
    context: typer.Context,
    data: str = option(
        "Data", "--data FILE", "The table to learn from. Each column becomes a node.", default=shared.REQUIRED
    ),
    ignore: Texts = option("Data", "--ignore COLUMN", "Leave this column out of the graph."),
    valid: Text = shared.VALID,
    test: Text = shared.TEST,
    split_seed: int | None = shared.SPLIT_SEED,
    types: Texts = shared.TYPES,
    rename: Texts = shared.RENAME,
    na: Texts = shared.NA,
    columns: Text = shared.COLUMNS,
    require: Texts = option(
        "Graph", "--require PARENT,CHILD", "Always include this edge, or all the edges of a graph file."
    ),
    forbid: Texts = option("Graph", "--forbid PARENT,CHILD", "Never include this edge. '*' stands for any column."),
    start: Text = option("Graph", "--start GRAPH", "Refine this graph, which may cover only some of the columns."),
    drop_edges: Texts = shared.DROP_EDGES,
    adjacency: Text = shared.ADJACENCY,
    method: str = option(
        "Method",
        "--method NAME",
        "How to learn: by a search over orderings (search), or by Wehenkel & Louppe's penalty (poster).",
        default="search",
    ),
    min_gain: Text = option(
        "Method",
        "--min-gain VALUES",
        "How many nats a row an edge must gain, for search. Give A,B or FIRST:LAST:STEP to try several. Default: 0.01.",
    ),
    max_parents: int | None = option(
        "Method", "--max-parents N", "How many parents a node may have, for search. Default: 8."
    ),
    l1: Text = option(
        "Method",
        "--l1 VALUES",
        "The penalty on edges, for poster. Give A,B or FIRST:LAST:STEP to try several. "
        "Default: set by the table's size.",
    ),
    normalizer: Text = option(
        "Method",
        "--normalizer NAME",
        "How each node is transformed, for poster: monotonic, affine or spline. Default: monotonic.",
    ),
    seed: int = option("Method", "--seed N", "The seed for learning. Try a few, to see which edges stay.", default=0),
    out: str = option("Output", "--out FILE.yaml", "Write the learned graph to this file.", default=shared.REQUIRED),
    style: shared.Style = shared.FORMAT,
) -> None:
    """Learn a graph from a table.

    It writes a graph that 'bnflow train' can read. An edge says that the parent helps to predict the child,
    which does not prove it a cause.

    Examples:
        # Learn a graph over all the columns.
        bnflow learn --data my.csv --out my.yaml

        # Say that nothing causes age.
        bnflow learn --data my.csv --forbid '*,age' --out my.yaml
    """
    from bnflow_cli.api.learn import learn

    emit(learn(**keywords(context)), style, SHOWN)
