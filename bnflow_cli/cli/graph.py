from typing import Annotated, Any

import typer

from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Adjacency, DropEdges, Format, pairs
from bnflow_cli.errors import InputError

NAME = "graph"


def command(
    graph: Annotated[str, typer.Argument(metavar="GRAPH", help="A graph file, or the name of a built-in graph.")],
    structure: Annotated[
        str, typer.Option(metavar="NAME", help="Show a variant, as train's --structure makes it.")
    ] = "true",
    inverse: Annotated[bool, typer.Option("--inverse", help="Show the faithful inverse.")] = False,
    compare: Annotated[
        str | None, typer.Option(metavar="TRUTH", help="Count the edges that differ from this graph.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="For --compare: two names of one node. May be repeated.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the graph as .yaml, .dot or .csv, or draw it as .svg or .png."),
    ] = None,
    simulate: Annotated[
        int | None, typer.Option(metavar="N", help="Print N rows from the spec's distributions.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For --simulate and the random structures.")] = 0,
    adjacency: Adjacency = None,
    drop_edges: DropEdges = None,
    style: Format = None,
) -> None:
    """Check, show, convert, draw or compare a graph, or simulate rows from it."""
    from bnflow_cli.api import graph as graphs

    if rename and compare is None:
        raise InputError("--rename pairs up the nodes of two graphs, so it needs --compare.")
    if simulate is not None:
        if inverse or out or compare or drop_edges or structure != "true":
            raise InputError(
                "--simulate prints rows from the spec as it is: it goes with none of --inverse, --structure, "
                "--compare, --drop-edge and --out."
            )
        emit(graphs.simulate(graph, simulate, seed=seed), style)
        return
    options: dict[str, Any] = {"structure": structure, "inverse": inverse, "seed": seed, "out": out}
    options |= {"adjacency": adjacency, "drop_edges": drop_edges or ()}
    if compare is None:
        table = graphs.describe(graph, **options)
    else:
        table = graphs.compare(graph, compare, rename=pairs(rename, "--rename"), **options)
    emit(table, style, list(table.columns))
