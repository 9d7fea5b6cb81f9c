"""`invert`: the accuracy and time of inversion."""

import logging

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_network, find_runs
from bnflow_cli.data.frames import typed_table
from bnflow_cli.errors import RunFailed
from bnflow_cli.files import PathLike
from bnflow_cli.options import Names
from bnflow_cli.ranges import Numbers
from bnflow_cli.store.runs import Run
from bnflow_cli.studies.inversion_options import INVERT, check_options


def invert(
    runs: Runs | None = "latest",
    *,
    method: Names | None = None,
    alpha: Numbers | None = None,
    rows: int = 100,
    device: str | None = None,
    backend: str | None = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Take each run's first test rows through its flow and back, and keep the study with the run.

    Args:
        runs: A `Network`, a run's folder or name, several of those, or a table of runs. None takes every stored run.
        method: One or more of "newton", "banach" and "exact". By default it is the first that the flow has.
        alpha: Newton's step sizes: a number, several, or a range such as "0.1:1.9". By default it is 1.
        rows: The number of rows to invert.
        device: As for `load`.
        backend: As for `load`.
        results: As for `load`.

    Returns:
        A row for each run, method and step size. A run that failed has a row with no figures.

    Example:
        >>> bn.invert(bn.train("tree", "gaussian"))[["method", "converged"]]
          method  converged
        0  exact        100
    """
    options = check_options(method, alpha, rows)
    chosen = find_runs(runs, results)

    from bnflow_cli.studies.invert import inversion_studies  # torch loads once the input is known to be sound

    found: list[dict[str, object]] = []
    for label, run in chosen.items():
        try:
            network = as_network(run, device, backend)
        except RunFailed as error:
            logging.getLogger("bnflow").error("%s", error)
            found.append({"run": label, "model": run.record["settings"]["model"] if isinstance(run, Run) else None})
            continue
        for study in inversion_studies(network.objective, network.settings.model, network.test_rows, options):
            run.attach(study.files())
            found += ({"run": label, **row} for row in study.summary.to_dict("records"))  # type: ignore[dict-item]
    return typed_table(found, INVERT)
