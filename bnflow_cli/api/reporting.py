import pandas as pd

from bnflow_cli.api.arguments import Runs, as_runs
from bnflow_cli.runs.report.summary import summarise
from bnflow_cli.runs.store import PathLike


def report(runs: Runs | None = None, *, results: PathLike | None = None) -> pd.DataFrame:
    """The mean and sd over seeds, a row for each group of runs with the same settings. By default, of all runs."""
    return summarise(as_runs(runs, results))
