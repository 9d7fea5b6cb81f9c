from typing import Annotated

import typer

from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import All, Backend, Device, Format, Plugins, Results, RunNames, chosen_runs

NAME = "sample"


def command(
    runs: RunNames = None,
    n: Annotated[int, typer.Option("--n", "-n", metavar="N", help="Rows from each run.")] = 1000,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same rows.")] = 0,
    every: All = False,
    device: Device = "cpu",
    backend: Backend = None,
    results: Results = None,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Draw new rows, under the nodes' names and in the data's units."""
    from bnflow_cli.api.sample import sample_chunks

    emit(sample_chunks(chosen_runs(runs, every), n, seed=seed, device=device, backend=backend, results=results), style)
