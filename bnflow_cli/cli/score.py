"""`bnflow score`: give the log-density of a table's rows."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords_with_tables
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.pipes import chosen_runs
from bnflow_cli.cli.shared import Text, Texts, option


def command(
    context: typer.Context,
    runs: Texts = shared.RUNS,
    all_runs: bool = shared.ALL_RUNS,
    results: Text = shared.RESULTS,
    data: str = option(
        "Data", "--data FILE", "The table to score, or - to read it from stdin.", default=shared.REQUIRED
    ),
    keep: Texts = shared.KEEP,
    rename: Texts = shared.RENAME,
    na: Texts = shared.NA,
    columns: Text = shared.COLUMNS,
    device: str = shared.DEVICE,
    backend: Text = shared.BACKEND,
    plugin: Texts = shared.PLUGIN,
    by_node: bool = option(
        "Output", "--by-node", "Add each node's share of log_prob, as log_prob_NAME.", default=False
    ),
    summary: bool = option(
        "Output", "--summary", "Print a row for each node instead, on how well it is fitted.", default=False
    ),
    style: shared.Style = shared.FORMAT,
) -> None:
    """Give the log-density of each row of a table.

    The rows come out in the table's order. A low log_prob marks a row that the model finds unusual.

    Examples:
        # Score simulated rows under the newest run, which was fitted to tree.
        bnflow graph tree --simulate 100 | bnflow score latest --data -

        # Score your own rows, and keep their IDs.
        bnflow score latest --data my.csv --keep id

        # Look for nodes that fit badly, or that lack a parent.
        bnflow score latest --data my.csv --summary
    """
    from bnflow_cli.api.score import score_chunks

    chosen = chosen_runs(runs, all_runs, [data])
    chunks = score_chunks(chosen, **keywords_with_tables(context, "data"))
    lone_run = chosen and len(set(chosen)) == 1
    emit(chunks, style, hidden=["run"] if lone_run else [])
