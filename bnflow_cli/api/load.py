"""`load`: a stored run as a model in memory."""

from bnflow_cli.api.arguments import Runs, as_network, find_runs
from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.network import Network


def load(
    run: Runs = "latest", *, device: str | None = None, backend: str | None = None, results: PathLike | None = None
) -> Network:
    """Read a stored run.

    Args:
        run: Its folder, its name in the store, "latest", or a table of one run, such as `train` returns.
        device: "cpu", which is the default, "cuda" or "cuda:N".
        backend: "fused" or "reference". By default it is the one that the run was trained on.
        results: The folder that holds the store. By default it is `$BNFLOW_RESULTS`, or else `results`.

    Returns:
        The fitted model.

    Example:
        >>> bn.load(bn.train("tree", "gaussian"))
        <Network: gaussian on 'tree', 7 nodes, 8 edges, 10,000 rows>
    """
    first, *others = find_runs(run, results).values()
    if others:
        raise InputError(f"load takes one run, and was given {1 + len(others)}.")
    return as_network(first, device, backend)
