"""`bnflow report`: summarise and compare runs."""

from typing import TYPE_CHECKING

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import chosen_style, emit
from bnflow_cli.cli.pipes import chosen_runs
from bnflow_cli.cli.shared import Formats, Text, Texts, option

if TYPE_CHECKING:
    from pandas import DataFrame

LEADING = ("graph", "model", "task", "structure")  # the other settings come between these and `status`
MINOR = (
    "failed",
    "nll_z_sd",
    "params_sd",
    "seconds_sd",
    "iters_min_sd",
    "alpha_min_sd",
    "alpha_max_sd",
    "paper_sd",
    "gap",
    "gap_se",
)
USUAL = {"status": "ok", "task": "density", "structure": "true", "best": False}


def _terminal_columns(table: "DataFrame") -> list[str]:
    """Leave out minor figures, settings that only follow from the model, and columns that are all as usual."""
    names = list(table.columns)
    hidden = list(MINOR)
    for setting in names[len(LEADING) : names.index("status")]:
        values_per_model = table.groupby("model", dropna=False)[setting].nunique(dropna=False)
        if values_per_model.max() == 1 and not setting.endswith(("_id", "code")):
            hidden.append(setting)
    hidden += [name for name, value in USUAL.items() if (table[name] == value).all()]
    return [name for name in names if name not in hidden]


def command(
    context: typer.Context,
    runs: Texts = shared.argument(
        "Runs",
        "RUN",
        "The runs to report on: each a folder, its name in the store, or 'latest'. "
        "Default: the runs that are piped in, or else all that are stored.",
    ),
    all_runs: bool = shared.ALL_RUNS,
    results: Text = shared.RESULTS,
    where: Texts = option(
        "Table", "--where CONDITION", "Keep only what meets a condition, such as model=grf,rf or 'excess<0.1'."
    ),
    by: Texts = option("Table", "--by SETTING,...", "Group the runs by these settings alone, and pool the others."),
    within: Texts = option("Table", "--within SETTING,...", "Mark a best row for each value of these settings."),
    sort: Texts = option(
        "Table", "--sort COLUMN,...", "Order the rows by these columns; -COLUMN puts the largest first."
    ),
    pivot: Texts = option("Table", "--pivot SETTING,...", "Give each value of these settings a column of its own."),
    value: Text = option(
        "Table", "--value FIGURE", "The figure to put in the cells of --pivot. Default: nll, or neg_elbo for inference."
    ),
    columns: Texts = option("Table", "--columns COLUMN,...", "Print only these columns."),
    html: Text = option("Output", "--html FILE.html", "Also write a web page, with tables and plots."),
    plots: Text = option("Output", "--plots DIR", "Also write the plots as files in this folder."),
    plot_format: str = option(
        "Output", "--plot-format NAME", "Write the files of --plots as png, svg or pdf.", default="png"
    ),
    style: shared.Style = shared.FORMAT,
) -> None:
    """Compare runs, by the mean and sd of their figures over seeds.

    Runs that differ only in their seed share a row. The best row is marked, if it is clearly better than the others.

    Examples:
        # Rank every stored run by its test loss.
        bnflow report --all --sort nll

        # Print a table for a paper, with a column for each graph.
        bnflow report --all --pivot graph --format latex

        # Write a page with plots.
        bnflow report --all --html report.html
    """
    from bnflow_cli.api.report import report

    as_text = chosen_style(style) not in (Formats.csv, Formats.jsonl)
    table = report(chosen_runs(runs, all_runs, all_by_default=True), as_text=as_text, **keywords(context))
    failed = table["failed"].any()
    if pivot or columns:
        emit(table.drop(columns="failed") if as_text and not failed else table, style)
    else:
        emit(table, style, _terminal_columns(table))
    if failed:
        raise typer.Exit(1)
