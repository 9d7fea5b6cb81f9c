from typing import Annotated

import typer

from bnflow_cli.cli.options import All, Backend, Device, Format, Keep, Plugins, Results, RunNames, chosen_runs
from bnflow_cli.cli.output import emit

NAME = "score"


def command(
    data: Annotated[str, typer.Option(metavar="FILE", help="The rows to score.")],
    runs: RunNames = None,
    keep: Keep = None,
    by_node: Annotated[bool, typer.Option("--by-node", help="Add each node's term, as log_prob_NAME.")] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Give a row for each node: how well it is fitted.")
    ] = False,
    every: All = False,
    device: Device = "cpu",
    backend: Backend = None,
    results: Results = None,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Give each row's log-density, in the file's order."""
    from bnflow_cli.api.scoring import score

    table = score(
        chosen_runs(runs, every),
        data,
        keep=keep or (),
        by_node=by_node,
        summary=summary,
        device=device,
        backend=backend,
        results=results,
    )
    emit(table, style, [name for name in table.columns if name != "run" or table["run"].nunique() > 1])
