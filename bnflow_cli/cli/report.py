import typer

from bnflow_cli.cli.options import All, Format, Results, RunNames, chosen_runs
from bnflow_cli.cli.output import emit

NAME = "report"


def command(runs: RunNames = None, every: All = False, results: Results = None, style: Format = None) -> None:
    """Give the mean and sd over seeds, grouped by the settings that differ."""
    from bnflow_cli.api.reporting import report

    table = report(chosen_runs(runs, every, all_by_default=True), results=results)
    hidden = {"failed", "nll_z_sd", "params_sd", "seconds_sd", "iters_min_sd", "alpha_min_sd", "alpha_max_sd"}
    hidden |= {
        name
        for name, usual in (("status", "ok"), ("task", "density"), ("structure", "true"))
        if (table[name] == usual).all()
    }
    emit(table, style, [name for name in table.columns if name not in hidden])
    raise typer.Exit(int(table["failed"].any()))
