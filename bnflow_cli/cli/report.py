from typing import TYPE_CHECKING, Annotated

import typer

from bnflow_cli.cli.output import chosen_style, emit
from bnflow_cli.cli.shared import All, Format, Formats, Results, RunNames, chosen_runs, option

if TYPE_CHECKING:
    from pandas import DataFrame

NAME = "report"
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


def _shown(table: "DataFrame") -> list[str]:
    """Without the settings that only follow from the model."""
    own = table.columns[len(("graph", "model", "task", "structure")) : list(table.columns).index("status")]
    implied = [
        name
        for name in own
        if table.groupby("model", dropna=False)[name].nunique(False).max() == 1 and not name.endswith(("_id", "code"))
    ]
    usual = [name for name, value in USUAL.items() if (table[name] == value).all()]
    return [name for name in table.columns if name not in (*MINOR, *implied, *usual)]


def command(
    runs: RunNames = None,
    every: All = False,
    by: Annotated[
        list[str] | None, option("SETTING,...", "Group by these settings alone, and pool the others.")
    ] = None,
    where: Annotated[
        list[str] | None, option("CONDITION", "Such as model=grf,rf or budget!=large or 'excess<0.1'. May be repeated.")
    ] = None,
    sort: Annotated[list[str] | None, option("COLUMN,...", "Order the rows; -COLUMN for the largest first.")] = None,
    within: Annotated[list[str] | None, option("SETTING,...", "Mark a best row for each value of these.")] = None,
    pivot: Annotated[list[str] | None, option("SETTING,...", "A column for each value, as in --pivot graph.")] = None,
    value: Annotated[
        str | None, option("FIGURE", "What --pivot shows. Default: nll, or for inference neg_elbo.")
    ] = None,
    columns: Annotated[list[str] | None, option("COLUMN,...", "Print only these, as for a paper.")] = None,
    html: Annotated[str | None, option("FILE.html", "Also write one page, with tables and figures.")] = None,
    plots: Annotated[str | None, option("DIR", "Also write the figures as files.")] = None,
    plot_format: Annotated[str, option("png|svg|pdf", "Of --plots. Default: png.")] = "png",
    results: Results = None,
    style: Format = None,
) -> None:
    """Give the mean and sd over seeds, grouped by the settings that differ."""
    arguments = {
        name: own for name, own in locals().items() if own is not None and name not in ("runs", "every", "style")
    }
    from bnflow_cli.api.report import report

    as_text = chosen_style(style) not in (Formats.csv, Formats.jsonl)
    table = report(chosen_runs(runs, every, all_by_default=True), as_text=as_text, **arguments)
    failed = bool(table["failed"].any())
    if pivot or columns:
        emit(table.drop(columns="failed") if as_text and not failed else table, style)
    else:
        emit(table, style, _shown(table))
    raise typer.Exit(int(failed))
