from typing import Annotated

import typer

from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Format, Plugins, Results, option
from bnflow_cli.errors import InputError

NAME = "run"
FIGURES = ("seed", "status", "nll", "neg_elbo", "excess", "inactive", "error")


def _values(given: list[str] | None, flag: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for item in given or ():
        key, equals, value = item.partition("=")
        if not (key and equals and value):
            raise InputError(f"{flag} {item}: expected KEY=VALUE.")
        found.setdefault(key, []).append(value)
    return found


def command(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name from 'bnflow list'.")],
    changes: Annotated[
        list[str] | None,
        option("KEY=VALUE,...", "Override an option; PART.KEY for one part. May be repeated.", "--set"),
    ] = None,
    only: Annotated[
        list[str] | None, option("KEY=VALUE,...", "Keep the runs with these values, as in part=inference.")
    ] = None,
    jobs: Annotated[int, typer.Option(metavar="N", help="Runs at a time, each on one core.")] = 1,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on the workers of this dask scheduler.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Try the recipe out: one seed, few rows, two epochs.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs, and train none.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Train finished runs again.")] = False,
    results: Results = None,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Run a recipe's grid of runs. Those already stored are reused, so a sweep resumes."""
    arguments = {name: value for name, value in locals().items() if name not in ("changes", "only", "plugin", "style")}
    from bnflow_cli.api.run import run
    from bnflow_cli.store.tables import RUN

    table = run(**arguments, options=_values(changes, "--set"), only=_values(only, "--only"))
    varied = [
        name for name in ("task", "structure", *table.columns[len(RUN) :], "selected") if table[name].nunique(False) > 1
    ]
    emit(table, style, ["graph", "model", *varied, *FIGURES])
    raise typer.Exit(int(not dry_run and table["error"].notna().any()))
