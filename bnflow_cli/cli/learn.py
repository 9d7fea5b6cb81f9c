from typing import Annotated, Any

import typer

from bnflow_cli.cli.options import Adjacency, DropEdges, Format, Header, Na, Rename, pairs
from bnflow_cli.cli.output import emit

NAME = "learn"
SHOWN = ("method", "min_gain", "l1", "edges", "val_nll", "nll", "nll_se", "seconds", "chosen")


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def command(
    data: Annotated[str, _option("FILE", "A table, split as train splits it. Each column becomes a node.", "--data")],
    out: Annotated[str, _option("FILE.yaml", "Where to write the graph.", "--out")],
    method: Annotated[str, _option("search|poster", "Default: search. poster is Wehenkel & Louppe's.")] = "search",
    min_gain: Annotated[
        str | None, _option("VALUES", "search: the nats a row that an edge must gain: 0.01 (default), A,B or A:B:STEP.")
    ] = None,
    max_parents: Annotated[int | None, _option("N", "search: the most parents of a node. Default: 8.")] = None,
    l1: Annotated[
        str | None, _option("VALUES", "poster: the penalty on edges, or a range. Default: by the table's size.", "--l1")
    ] = None,
    normalizer: Annotated[str | None, _option("NAME", "poster: monotonic (default), affine or spline.")] = None,
    require: Annotated[
        list[str] | None, _option("PARENT,CHILD", "An edge to keep, or a graph file of them. May be repeated.")
    ] = None,
    forbid: Annotated[
        list[str] | None, _option("PARENT,CHILD", "An edge to rule out; '*' is any column. May be repeated.")
    ] = None,
    start: Annotated[str | None, _option("GRAPH", "A graph to refine, over some or all of the columns.")] = None,
    adjacency: Adjacency = None,
    drop_edges: DropEdges = None,
    ignore: Annotated[list[str] | None, _option("COLUMN", "Leave a column out. May be repeated.")] = None,
    types: Annotated[
        list[str] | None, _option("NAME=KIND", "real, positive, integer, categorical or spiked.", "--type")
    ] = None,
    valid: Annotated[str | None, _option("FILE", "The validation rows.")] = None,
    test: Annotated[str | None, _option("FILE", "The test rows; --data is then split 90/10.")] = None,
    rename: Rename = None,
    na: Na = None,
    columns: Header = None,
    split_seed: Annotated[int, _option("N", "Decides the split. Default: 0.")] = 0,
    seed: Annotated[int, _option("N", "Default: 0.")] = 0,
    style: Format = None,
) -> None:
    """Learn a graph from a table, and write it as a spec."""
    arguments = {name: value for name, value in locals().items() if value is not None and name != "style"}
    from bnflow_cli.api.learning import learn

    arguments |= {"types": pairs(types, "--type"), "rename": pairs(rename, "--rename")}
    emit(learn(**arguments), style, SHOWN)
