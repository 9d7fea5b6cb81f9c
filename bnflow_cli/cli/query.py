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

NAME = "query"


def command(
    runs: RunNames = None,
    do: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUES", help="Intervene: a=1.5, a=1,2 or a=0:10:1.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="CONDITION", help="Condition, after --do: b=2 or 'b>2'.")
    ] = None,
    versus: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Give the effect of --do against this.")
    ] = None,
    counterfactual: Annotated[
        str | None, typer.Option(metavar="FILE", help="What these rows would have been under --do.")
    ] = None,
    impute: Annotated[str | None, typer.Option(metavar="FILE", help="Fill in these rows' empty cells.")] = None,
    keep: Keep = None,
    rename: Rename = None,
    na: Na = None,
    columns: Header = None,
    draws: Annotated[bool, typer.Option("--draws", help="Print the draws, not their summary.")] = False,
    n: Annotated[
        int | None,
        typer.Option(
            "--n", "-n", metavar="N", help="Draws. Default: 20,000; for --impute, 1,000 a row, or 20 with --draws."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same draws.")] = 0,
    every: All = False,
    device: Device = "cpu",
    plugin: Plugins = None,
    results: Results = None,
    style: Format = None,
) -> None:
    """Answer what-if questions: interventions, conditionals, counterfactuals and imputation."""
    from bnflow_cli.api.query import query

    rows = table_file(impute if counterfactual is None else counterfactual, rename, na, columns)
    table = query(
        chosen_runs(runs, every, tables=[counterfactual, impute]),
        do=do or (),
        given=given or (),
        versus=versus or (),
        counterfactual=None if counterfactual is None else rows,
        impute=None if impute is None else rows,
        keep=keep or (),
        draws=draws,
        n=n,
        seed=seed,
        device=device,
        results=results,
    )
    emit(table, style, without_lone_run(table))
