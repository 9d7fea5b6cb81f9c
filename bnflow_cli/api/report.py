"""The function behind `bnflow report`."""

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_runs
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.files import PathLike
from bnflow_cli.options import Names, as_list, spell
from bnflow_cli.reports.output import check_outputs, write_outputs
from bnflow_cli.reports.pivot import pivoted
from bnflow_cli.reports.summary import summarise


def _names(given: Names) -> list[str]:
    return [name.strip() for text in as_list(given) for name in text.split(",")]


def report(
    runs: Runs | None = None,
    *,
    by: Names = (),
    where: Names = (),
    sort: Names = (),
    within: Names = (),
    pivot: Names = (),
    value: str | None = None,
    columns: Names = (),
    as_text: bool = False,
    html: PathLike | None = None,
    plots: PathLike | None = None,
    plot_format: str = "png",
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Summarise runs over their seeds, and mark the setting that is best beyond noise.

    Runs are pooled or ranked together only if they share their task, their rows and the version of the code.
    `by`, `sort`, `within`, `pivot` and `columns` each take a list of names, or one text with commas.

    Args:
        runs: A run's folder or name, several of those, or a table with a `run` column. By default, every stored run.
        by: Group by these settings alone, and pool the others. By default, a group's runs differ only in their seed.
        where: Keep what meets each condition, such as `"model=grf,rf"`, `"budget!=large"` or `"excess<0.1"`.
        sort: Order the rows by these columns. `"-nll"` puts the largest first.
        within: Rank separately for each value of these settings.
        pivot: Give each value of these settings its own columns.
        value: The figure that `pivot` lays out. By default it is `nll`, or `neg_elbo` for inference.
        columns: Return only these columns, and `failed`.
        as_text: Write each pivoted cell as one text, "mean ± sd", in place of five columns.
        html: Also write a page with the tables and figures to this file.
        plots: Also write the figures to this folder.
        plot_format: The format of the files in `plots`: png, svg or pdf.
        results: The folder that holds the runs. By default it is `$BNFLOW_RESULTS`, or else `results`.

    Returns:
        A row for each group of runs, with the settings that differ and the mean and sd of each figure.
        A run that has no test rows is listed with empty losses, and is not ranked.

    Example:
        >>> runs = bn.train("tree", "gaussian", seed="0:1", train_size=200)
        >>> bn.report(runs, columns="graph,model,seeds")
          graph     model  seeds  failed
        0  tree  gaussian      2       0
    """
    pivot = _names(pivot)
    columns = _names(columns)
    if value and not pivot:
        option = spell("pivot")
        raise InputError(f"{spell('value')} says which figure {option} lays out, and there is no {option}.")
    check_outputs(html, plots, plot_format)
    summary = summarise(as_runs(runs, results), _names(by), as_list(where), _names(sort), _names(within))
    table = pivoted(summary, pivot, value, as_text) if pivot and len(summary.groups) else summary.table()
    for name in columns:
        if name not in table:
            hint = did_you_mean(name, table.columns)
            raise InputError(f"{spell('columns', name)}: the report has no such column.{hint}")
    if html is not None or plots is not None:
        write_outputs(summary, html, plots, plot_format)
    return table.filter([*columns, "failed"]) if columns else table
