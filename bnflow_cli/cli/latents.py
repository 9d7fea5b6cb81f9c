"""`bnflow latents`: inspect a model's latent nodes."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords_with_tables
from bnflow_cli.cli.output import emit, without_lone_run
from bnflow_cli.cli.pipes import chosen_runs
from bnflow_cli.cli.shared import Text, Texts, option


def command(
    context: typer.Context,
    runs: Texts = shared.RUNS,
    all_runs: bool = shared.ALL_RUNS,
    results: Text = shared.RESULTS,
    data: Text = option(
        "Data", "--data FILE", "Infer the latents of this table's rows, and print each one's mean and sd."
    ),
    keep: Texts = shared.KEEP,
    rename: Texts = shared.RENAME,
    na: Texts = shared.NA,
    columns: Text = shared.COLUMNS,
    device: str = shared.DEVICE,
    plugin: Texts = shared.PLUGIN,
    mi: bool = option(
        "Output",
        "--mi",
        "Print the mutual information with the true latents, which are simulated or read from --data.",
        default=False,
    ),
    style: shared.Style = shared.FORMAT,
) -> None:
    """Show how much each latent is used, or infer a table's latents.

    The run must be a VAE, or a flow that was trained with --task inference.

    Examples:
        # Fit a VAE, and see whether any of its latents collapsed.
        bnflow train --graph tree --model siren-vae | bnflow latents

        # Infer the latents of your own rows.
        bnflow latents latest --data my.csv --keep id
    """
    from bnflow_cli.api.latents import latents

    table = latents(chosen_runs(runs, all_runs, [data]), **keywords_with_tables(context, "data"))
    emit(table, style, without_lone_run(table))
