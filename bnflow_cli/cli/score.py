from typing import Annotated

import typer

from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import (
    All,
    Backend,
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

NAME = "score"


def command(
    data: Annotated[str, typer.Option(metavar="FILE", help="The rows to score, or - for stdin.")],
    runs: RunNames = None,
    keep: Keep = None,
    rename: Rename = None,
    na: Na = None,
    columns: Header = None,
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
    from bnflow_cli.api.score import score_chunks

    chosen = chosen_runs(runs, every, tables=[data])
    chunks = score_chunks(
        chosen,
        table_file(data, rename, na, columns),
        keep=keep or (),
        by_node=by_node,
        summary=summary,
        device=device,
        backend=backend,
        results=results,
    )
    emit(chunks, style, hidden=["run"] if chosen and len(set(chosen)) == 1 else [])
