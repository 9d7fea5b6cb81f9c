"""`sample`: new rows."""

from collections.abc import Iterator

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_network, find_runs
from bnflow_cli.data.frames import beside
from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.progress import progress


def sample_chunks(
    runs: Runs | None,
    n: int,
    seed: int = 0,
    device: str | None = None,
    backend: str | None = None,
    results: PathLike | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `sample`, a bounded number at a time."""
    networks = {label: as_network(run, device, backend) for label, run in find_runs(runs, results).items()}
    if len({(network.columns.names, network.settings.task) for network in networks.values()}) > 1:
        raise InputError("the runs have different nodes, so their samples do not fit in one table.")
    with progress("sampling", n * len(networks)) as advance:
        for label, network in networks.items():
            for table in network.sample_chunks(n, seed):
                yield beside({"run": label}, table) if len(networks) > 1 else table
                advance(len(table))


def sample(
    runs: Runs | None = "latest",
    n: int = 1000,
    *,
    seed: int = 0,
    device: str | None = None,
    backend: str | None = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Draw new rows from each run.

    Args:
        runs: A `Network`, a run's folder or name, several of those, or a table of runs. None takes every stored run.
        n: The number of rows from each.
        seed: The same seed gives the same rows.
        device: As for `load`.
        backend: As for `load`.
        results: As for `load`.

    Returns:
        A column for each node, in the data's units, after a column `run` if there are several.

    Example:
        >>> bn.sample(bn.train("tree", "gaussian"), 5).shape
        (5, 7)
    """
    return pd.concat(sample_chunks(runs, n, seed, device, backend, results), ignore_index=True)
