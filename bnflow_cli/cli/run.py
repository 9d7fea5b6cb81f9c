"""`bnflow run`: train a recipe's grid of runs."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Text, Texts, option
from bnflow_cli.options import parse_pair

SHOWN_FIGURES = ("seed", "status", "nll", "neg_elbo", "excess", "inactive", "error")


def _values_by_key(flag: str, pairs: Texts) -> dict[str, list[str]]:
    """Collect KEY=VALUE texts. A value may be a pair itself, as in `type=a=real`."""
    values: dict[str, list[str]] = {}
    for pair in pairs or ():
        key, value = parse_pair(flag, pair, at_first=True)
        values.setdefault(key, []).append(value)
    return values


def command(
    context: typer.Context,
    recipe: str = shared.argument(
        "Recipe", "RECIPE", "The recipe to run: a YAML file, or a name from 'bnflow list'.", default=shared.REQUIRED
    ),
    options: Texts = option(
        "Recipe", "--set KEY=VALUE,...", "Replace one of the recipe's options. PART.KEY does so in one part only."
    ),
    only: Texts = option("Recipe", "--only KEY=VALUE,...", "Keep only the runs with these values, as in model=grf."),
    quick: bool = option(
        "Recipe", "--quick", "Try the recipe out, with one seed, few rows and two epochs.", default=False
    ),
    dry_run: bool = option("Runs", "--dry-run", "List the runs, and train none of them.", default=False),
    force: bool = option("Runs", "--force", "Train the runs again even if they are stored.", default=False),
    results: Text = shared.RESULTS,
    jobs: int = option("Computing", "--jobs N", "How many runs to train at a time, each on one core.", default=1),
    scheduler: Text = option(
        "Computing", "--scheduler ADDRESS", "Train on the workers of this dask scheduler, not on this machine."
    ),
    plugin: Texts = shared.PLUGIN,
    style: shared.Style = shared.FORMAT,
) -> None:
    """Train a whole grid of runs, as a recipe describes it.

    Runs that are already stored are reused, so a sweep that was stopped goes on where it left off.

    Examples:
        # See what a built-in recipe would train.
        bnflow run figure3 --dry-run

        # Try a recipe out on two cores, and compare its runs.
        bnflow run table1 --quick --jobs 2 | bnflow report

        # Try every model that suits your own graph and table.
        bnflow run study --set graph=my.yaml --set data=my.csv
    """
    from bnflow_cli.api.run import run
    from bnflow_cli.store.metrics import RUN

    table = run(
        options=_values_by_key("--set", options),
        only=_values_by_key("--only", only),
        **keywords(context, "options", "only"),
    )
    settings = ("task", "structure", *table.columns[len(RUN) :], "selected")
    varied = [name for name in settings if table[name].nunique(dropna=False) > 1]
    emit(table, style, ["graph", "model", *varied, *SHOWN_FIGURES])
    if not dry_run and table["error"].notna().any():
        raise typer.Exit(1)
