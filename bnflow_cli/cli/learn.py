from typing import Annotated

from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Adjacency, DropEdges, Format, Header, Na, Rename, option, pairs

NAME = "learn"
SHOWN = ("method", "min_gain", "l1", "edges", "val_nll", "nll", "nll_se", "seconds", "chosen")


def command(
    data: Annotated[str, option("FILE", "A table, split as train splits it. Each column becomes a node.", "--data")],
    out: Annotated[str, option("FILE.yaml", "Where to write the graph.", "--out")],
    method: Annotated[str, option("search|poster", "Default: search. poster is Wehenkel & Louppe's.")] = "search",
    min_gain: Annotated[
        str | None, option("VALUES", "search: the nats a row that an edge must gain: 0.01 (default), A,B or A:B:STEP.")
    ] = None,
    max_parents: Annotated[int | None, option("N", "search: the most parents of a node. Default: 8.")] = None,
    l1: Annotated[
        str | None, option("VALUES", "poster: the penalty on edges, or a range. Default: by the table's size.", "--l1")
    ] = None,
    normalizer: Annotated[str | None, option("NAME", "poster: monotonic (default), affine or spline.")] = None,
    require: Annotated[
        list[str] | None, option("PARENT,CHILD", "An edge to keep, or a graph file of them. May be repeated.")
    ] = None,
    forbid: Annotated[
        list[str] | None, option("PARENT,CHILD", "An edge to rule out; '*' is any column. May be repeated.")
    ] = None,
    start: Annotated[str | None, option("GRAPH", "A graph to refine, over some or all of the columns.")] = None,
    adjacency: Adjacency = None,
    drop_edges: DropEdges = None,
    ignore: Annotated[list[str] | None, option("COLUMN", "Leave a column out. May be repeated.")] = None,
    types: Annotated[
        list[str] | None, option("NAME=KIND", "real, positive, integer, categorical or spiked.", "--type")
    ] = None,
    valid: Annotated[str | None, option("FILE", "The validation rows.")] = None,
    test: Annotated[str | None, option("FILE", "The test rows; --data is then split 90/10.")] = None,
    rename: Rename = None,
    na: Na = None,
    columns: Header = None,
    split_seed: Annotated[int, option("N", "Decides the split. Default: 0.")] = 0,
    seed: Annotated[int, option("N", "Default: 0.")] = 0,
    style: Format = None,
) -> None:
    """Learn a graph from a table, and write it as a spec."""
    arguments = {name: value for name, value in locals().items() if value is not None and name != "style"}
    from bnflow_cli.api.learn import learn

    arguments |= {"types": pairs(types, "--type"), "rename": pairs(rename, "--rename")}
    emit(learn(**arguments), style, SHOWN)
