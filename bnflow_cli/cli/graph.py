from typing import Annotated

import typer

from bnflow_cli.cli.options import Format
from bnflow_cli.cli.output import emit
from bnflow_cli.errors import InputError

NAME = "graph"


def command(
    graph: Annotated[str, typer.Argument(metavar="GRAPH", help="A graph spec, or the name of a built-in one.")],
    structure: Annotated[
        str, typer.Option(metavar="NAME", help="Show a variant, as train's --structure makes it.")
    ] = "true",
    inverse: Annotated[bool, typer.Option("--inverse", help="Show the faithful inverse.")] = False,
    out: Annotated[str | None, typer.Option(metavar="FILE.yaml", help="Write what is shown as a new spec.")] = None,
    simulate: Annotated[
        int | None, typer.Option(metavar="N", help="Print N rows from the spec's distributions.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For --simulate and the random structures.")] = 0,
    style: Format = None,
) -> None:
    """Check a graph and show its nodes, or simulate rows from it."""
    from bnflow_cli.api import graphs

    if simulate is None:
        table = graphs.describe(graph, structure=structure, inverse=inverse, seed=seed, out=out)
        emit(table, style, list(table.columns))
    elif inverse or out or structure != "true":
        raise InputError(
            "--simulate prints rows from the spec as it is: it goes with none of --inverse, --structure and --out."
        )
    else:
        emit(graphs.simulate(graph, simulate, seed=seed), style)
