"""`bnflow graph`: work with a graph, without fitting anything."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Text, Texts, option
from bnflow_cli.errors import InputError


def command(
    context: typer.Context,
    graph: str = shared.argument(
        "Graph", "GRAPH", "The graph to read: a file, or a name from 'bnflow list'.", default=shared.REQUIRED
    ),
    structure: str = option(
        "Graph",
        "--structure NAME",
        "Show the graph as given (true), or with other edges: full, empty, random, rewired, reduced or coupling.",
        default="true",
    ),
    inverse: bool = option(
        "Graph", "--inverse", "Show the faithful inverse, which is the graph that inference follows.", default=False
    ),
    drop_edges: Texts = shared.DROP_EDGES,
    adjacency: Text = shared.ADJACENCY,
    compare: Text = option("Comparing", "--compare TRUTH", "Count the edges that differ from those of this graph."),
    rename: Texts = option("Comparing", "--rename OLD=NEW", "Pair up a node that the two graphs name differently."),
    simulate: int | None = option(
        "Simulating", "--simulate N", "Print N rows drawn from the distributions that the graph gives."
    ),
    seed: int = option("Simulating", "--seed N", "The seed that draws the rows, or a random structure.", default=0),
    out: Text = option("Output", "--out FILE", "Write the graph as .yaml, .dot or .csv, or draw it as .svg or .png."),
    style: shared.Style = shared.FORMAT,
) -> None:
    """Check, convert, draw or compare a graph, or simulate rows from it.

    With no options, it checks the graph and prints a row for each node, parents first.

    Examples:
        # Draw a built-in graph.
        bnflow graph protein --out protein.svg

        # Simulate a table.
        bnflow graph tree --simulate 1000 > tree.csv

        # Count the edges that your graph gets wrong.
        bnflow graph my.yaml --compare protein
    """
    from bnflow_cli.api import graph as api

    if rename and compare is None:
        raise InputError("--rename pairs up the nodes of two graphs, so it needs --compare.")
    if simulate is not None:
        if inverse or out or compare or drop_edges or structure != "true":
            raise InputError(
                "--simulate prints rows from the spec as it is: it goes with none of --inverse, --structure, "
                "--compare, --drop-edge and --out."
            )
        emit(api.simulate(graph, simulate, seed=seed), style)
        return
    arguments = keywords(context, "compare")
    table = api.describe(**arguments) if compare is None else api.compare(truth=compare, **arguments)
    emit(table, style, list(table.columns))
