"""`bnflow query`: ask a model what-if questions."""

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
    do: Texts = option(
        "Question",
        "--do NAME=VALUES",
        "Set a node by intervention, as in a=1.5. With a=1,2 or a=0:10:1, each value gets an answer.",
    ),
    given: Texts = option(
        "Question", "--given CONDITION", "Condition on an observation such as b=2 or 'b>2', after any --do."
    ),
    versus: Texts = option(
        "Question", "--versus NAME=VALUE", "Print the effect of --do, measured against this baseline."
    ),
    counterfactual: Text = option(
        "Question", "--counterfactual FILE", "Print what this table's rows would have been under --do."
    ),
    impute: Text = option("Question", "--impute FILE", "Fill in this table's empty cells."),
    keep: Texts = shared.KEEP,
    rename: Texts = shared.RENAME,
    na: Texts = shared.NA,
    columns: Text = shared.COLUMNS,
    n: int | None = option(
        "Sampling",
        "--n,-n N",
        "How many draws to make. Default: 20,000; for --impute, 1,000 a row, or 20 with --draws; "
        "for --counterfactual, 200 a row.",
    ),
    seed: int = shared.DRAW_SEED,
    device: str = shared.DEVICE,
    plugin: Texts = shared.PLUGIN,
    draws: bool = option("Output", "--draws", "Print the draws themselves, not their summary.", default=False),
    style: shared.Style = shared.FORMAT,
) -> None:
    """Answer what-if questions, or fill in missing values.

    The model must follow the graph exactly: grf-markov, gaussian, or a GNF with one block.
    An intervention is causal only if the graph is.

    Examples:
        # Fit a model, and ask what setting a node does to the others.
        bnflow train --graph tree --model gaussian | bnflow query --do z0=1

        # Measure that against another value, on the newest run.
        bnflow query latest --do z0=1 --versus z0=0

        # Describe the rows in which a node is positive.
        bnflow query latest --given 'x0>0'

        # Fill in the empty cells of your own table.
        bnflow query latest --impute my.csv --keep id
    """
    from bnflow_cli.api.query import query

    arguments = keywords_with_tables(context, "counterfactual", "impute")
    table = query(chosen_runs(runs, all_runs, [counterfactual, impute]), **arguments)
    emit(table, style, without_lone_run(table))
