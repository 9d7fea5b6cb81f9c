from typing import Annotated

import typer

from bnflow_cli.cli.options import All, Backend, Device, Format, Plugins, Results, RunNames, chosen_runs
from bnflow_cli.cli.output import emit

NAME = "score"


def command(
    data: Annotated[str, typer.Option(metavar="FILE", help="The rows to score.")],
    runs: RunNames = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Carry a column through. May be repeated.")
    ] = None,
    every: All = False,
    device: Device = "cpu",
    backend: Backend = None,
    results: Results = None,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Give each row's log-density, in the file's order."""
    from bnflow_cli.api.rows import score

    table = score(chosen_runs(runs, every), data, keep=keep or (), device=device, backend=backend, results=results)
    emit(table, style, [name for name in table.columns if name != "run" or table["run"].nunique() > 1])
