"""`score`: the log-density of given rows."""

from collections.abc import Iterator

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_network, find_runs
from bnflow_cli.data.censoring import as_written
from bnflow_cli.data.frames import beside, on_callers_index
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.network import Network
from bnflow_cli.options import Names, as_names, spell
from bnflow_cli.studies.score import Scorer, node_summary
from bnflow_cli.training.capabilities import with_node_terms


def _labels(network: Network, by_node: bool) -> list[str]:
    return ["log_prob", *(f"log_prob_{name}" for name in network.columns.names)] if by_node else ["log_prob"]


def score_chunks(
    runs: Runs | None,
    data: Source | None,
    keep: Names = (),
    by_node: bool = False,
    summary: bool = False,
    device: str | None = None,
    backend: str | None = None,
    results: PathLike | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `score`, a bounded number at a time."""
    if data is None:
        raise InputError(f"score needs the rows to score: pass {spell('data')}.")
    keep = list(dict.fromkeys(as_names(keep)))
    if keep and summary:
        raise InputError(f"{spell('keep')} does not go with {spell('summary')}, which has a row for each node.")
    networks = {label: as_network(run, device, backend) for label, run in find_runs(runs, results).items()}
    # The chunks go under one header, even where the runs have different nodes.
    header = list(dict.fromkeys(name for network in networks.values() for name in _labels(network, by_node)))
    for label, network in networks.items():
        if by_node or summary:
            density = with_node_terms(network.objective, network.settings.entry)
        if summary:
            nodes = node_summary(density, network.columns, network.spec, network.structure, network.read(data))
            yield beside({"run": label}, nodes)
            continue
        scorer = Scorer(network.objective, network.columns, by_node)
        for table in network.read(data, keep):
            found = pd.DataFrame(scorer.log_probs(table), table.index, _labels(network, by_node))
            yield beside({"run": label}, as_written(table)[keep], found.reindex(columns=header))
        scorer.warn()


def score(
    runs: Runs | None = "latest",
    data: Source | None = None,
    *,
    keep: Names = (),
    by_node: bool = False,
    summary: bool = False,
    device: str | None = None,
    backend: str | None = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Return each row's log-density under each run, in nats and the data's own units.

    Args:
        runs: A `Network`, a run's folder or name, several of those, or a table of runs. None takes every stored run.
        data: A DataFrame, an array, a file's path or a `Table`.
        keep: Further columns of the table to carry through.
        by_node: Add each node's term, as `log_prob_NAME`.
        summary: Return a row for each node instead, on how well it is fitted.
        device: As for `load`.
        backend: As for `load`.
        results: As for `load`.

    Returns:
        The columns `run`, those in `keep`, and `log_prob`, on a DataFrame's own index.

    Example:
        >>> network = bn.fit("tree", model="gaussian")
        >>> list(bn.score(network, bn.simulate("tree", 3)))
        ['run', 'log_prob']
    """
    chunks = score_chunks(runs, data, keep, by_node, summary, device, backend, results)
    return on_callers_index(chunks, None if summary else data)
