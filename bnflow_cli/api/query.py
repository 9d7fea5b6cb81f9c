"""`query`: what-if questions."""

from typing import Any

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_network, find_runs
from bnflow_cli.causal.query import Question, answer
from bnflow_cli.data.frames import beside, on_callers_index
from bnflow_cli.files import PathLike


def query(
    runs: Runs | None = "latest", *, device: str | None = None, results: PathLike | None = None, **question: Any
) -> pd.DataFrame:
    """Ask each run what would happen.

    Args:
        runs: A `Network`, a run's folder or name, several of those, or a table of runs. None takes every stored run.
        device: As for `load`.
        results: As for `load`.
        **question: The arguments of `Network.query`: `do`, `given`, `versus`, `counterfactual`, `impute`, `keep`,
            `draws`, `n` and `seed`.

    Returns:
        The answers of `Network.query`, after a column `run`.

    Example:
        >>> answer = bn.query(bn.train("tree", "gaussian"), do="z0=1")
        >>> answer.set_index("node").loc["z0", "mean"].item()
        1.0
    """
    asked = Question(**question)
    answers = []
    for label, run in find_runs(runs, results).items():
        network = as_network(run, device)
        answers.append(beside({"run": label}, answer(network.mechanisms(), network.spec, asked)))
    return on_callers_index(answers, asked.rows)
