from typing import Annotated

import typer

from bnflow_cli.cli.output import emit, without_lone_run
from bnflow_cli.cli.shared import All, Backend, Device, Format, Plugins, Results, RunNames, chosen_runs

NAME = "invert"


def command(
    runs: RunNames = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="newton (default, where the flow has it), banach or exact.")
    ] = None,
    alpha: Annotated[
        str | None,
        typer.Option(metavar="VALUES", help="Newton's step sizes: 1 (default), 0.5,1 or 0.1:1.9 or A:B:STEP."),
    ] = None,
    rows: Annotated[int, typer.Option(metavar="N", help="Test rows to invert.")] = 100,
    every: All = False,
    device: Device = "cpu",
    backend: Backend = None,
    results: Results = None,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Measure the accuracy and time of inversion, a row per method and step size."""
    from bnflow_cli.api.invert import invert, parse_options

    parse_options(method, alpha)  # before waiting on a pipe
    table = invert(
        chosen_runs(runs, every), method=method, alpha=alpha, rows=rows, device=device, backend=backend, results=results
    )
    emit(table, style, without_lone_run(table))
    raise typer.Exit(int(table["method"].isna().any()))
