"""`bnflow invert`: measure how well a flow inverts."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit, without_lone_run
from bnflow_cli.cli.pipes import chosen_runs
from bnflow_cli.cli.shared import Text, Texts, option


def command(
    context: typer.Context,
    runs: Texts = shared.RUNS,
    all_runs: bool = shared.ALL_RUNS,
    results: Text = shared.RESULTS,
    method: Text = option(
        "Inversion",
        "--method NAME,...",
        "The methods to try, out of newton, banach and exact. Default: newton if the flow has it, otherwise exact.",
    ),
    alpha: Text = option(
        "Inversion",
        "--alpha VALUES",
        "The step sizes to try for newton, each between 0 and 2: a list such as 0.5,1, a range such as 0.1:1.9, "
        "or FIRST:LAST:STEP. Default: 1.",
    ),
    rows: int = option("Inversion", "--rows N", "How many of the test rows to invert.", default=100),
    device: str = shared.DEVICE,
    backend: Text = shared.BACKEND,
    plugin: Texts = shared.PLUGIN,
    style: shared.Style = shared.FORMAT,
) -> None:
    """Measure how accurately and how fast a flow inverts.

    It takes test rows through the flow and back, and prints a row for each method and step size.
    The result is also stored with the run, for 'bnflow report'.

    Examples:
        # Fit a flow, and try five step sizes.
        bnflow train --graph tree --model grf | bnflow invert --alpha 0.8:1.2

        # Compare the methods on the newest run.
        bnflow invert latest --method newton,banach,exact
    """
    from bnflow_cli.api.invert import invert
    from bnflow_cli.studies.inversion_options import check_options

    check_options(method, alpha)  # before waiting on a pipe
    table = invert(chosen_runs(runs, all_runs), **keywords(context))
    emit(table, style, without_lone_run(table))
    if table["method"].isna().any():  # the row of a failed run
        raise typer.Exit(1)
