from typing import Annotated

import typer

from bnflow_cli.cli.output import emit, without_lone_run
from bnflow_cli.cli.shared import (
    All,
    Device,
    Format,
    Header,
    Keep,
    Na,
    Plugins,
    Rename,
    Results,
    RunNames,
    chosen_runs,
    table_file,
)

NAME = "latents"


def command(
    runs: RunNames = None,
    data: Annotated[str | None, typer.Option(metavar="FILE", help="Give these rows' posterior means and sds.")] = None,
    mi: Annotated[bool, typer.Option("--mi", help="Give the mutual information with the true latents.")] = False,
    keep: Keep = None,
    rename: Rename = None,
    na: Na = None,
    columns: Header = None,
    every: All = False,
    device: Device = "cpu",
    plugin: Plugins = None,
    results: Results = None,
    style: Format = None,
) -> None:
    """Show how much each latent is used, or infer the latents of a file's rows."""
    from bnflow_cli.api.latents import latents

    table = latents(
        chosen_runs(runs, every, tables=[data]),
        data=table_file(data, rename, na, columns),
        mi=mi,
        keep=keep or (),
        device=device,
        results=results,
    )
    emit(table, style, without_lone_run(table))
