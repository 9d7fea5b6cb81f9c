"""`bnflow sample`: draw new rows from a model."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.pipes import chosen_runs
from bnflow_cli.cli.shared import Text, Texts, option


def command(
    context: typer.Context,
    runs: Texts = shared.RUNS,
    all_runs: bool = shared.ALL_RUNS,
    results: Text = shared.RESULTS,
    n: int = option("Sampling", "--n,-n N", "How many rows to draw from each run.", default=1000),
    seed: int = shared.DRAW_SEED,
    device: str = shared.DEVICE,
    backend: Text = shared.BACKEND,
    plugin: Texts = shared.PLUGIN,
    style: shared.Style = shared.FORMAT,
) -> None:
    """Draw new rows, in the data's own units.

    Examples:
        # Fit a model, and draw ten rows from it.
        bnflow train --graph protein --model grf | bnflow sample --n 10

        # Save rows from the newest run.
        bnflow sample latest --n 5000 > samples.csv
    """
    from bnflow_cli.api.sample import sample_chunks

    emit(sample_chunks(chosen_runs(runs, all_runs), **keywords(context)), style)
