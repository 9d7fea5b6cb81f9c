"""`bench`: the speed of the models, beside their baselines and peers."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pandas as pd

from bnflow_cli.api.learn import learn
from bnflow_cli.benchmarks.bench import Benchmark, make_cases, make_contests
from bnflow_cli.benchmarks.networks import random_network
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.errors import InputError
from bnflow_cli.graph.inputs import Graph, as_spec
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.devices import find_device
from bnflow_cli.options import Names, as_list, check_number, check_seed, spell
from bnflow_cli.ranges import Numbers


def _specs(graph: Graph | list[Graph] | None) -> list[Spec]:
    """Return the spec of each graph. A list of edges is one graph."""
    if isinstance(graph, list | tuple) and not any(isinstance(item, tuple) for item in graph):
        return [as_spec(item) for item in graph]
    return [] if graph is None else [as_spec(graph)]  # type: ignore[arg-type]


def bench_chunks(
    graph: Graph | list[Graph] | None = None,
    model: str = "grf",
    *,
    random: Names = (),
    seed: int = 0,
    data: Source | None = None,
    options: Mapping[str, object] | None = None,
    task: str = "density",
    operations: Names | None = None,
    rows: Numbers | None = None,
    compiled: bool = False,
    limit: float = 5.0,
    device: str = "cpu",
    threads: int = 1,
) -> Iterator[pd.DataFrame]:
    """Yield the table of `bench`, a case at a time."""
    target = find_device(device)
    seed = check_seed(seed)
    if not limit > 0:
        raise InputError(f"{spell('limit')}: expected a positive number of seconds, not {limit}.")
    threads = check_number(spell("threads"), threads, high=1024)
    benchmark = Benchmark(make_cases(operations, rows, target), target, threads, limit, compiled)
    specs = _specs(graph) + [random_network(size, seed) for size in as_list(random)] or _specs("ecoli")
    tables = chain(
        benchmark.time_models(make_contests(specs, model, options, task, device), data),
        benchmark.time_learning(specs, learn),
    )
    first = next(tables, None)
    if first is None:
        raise InputError(
            f"{spell('operations', operations)}: {model} has none of these. Queries need a model such as grf-markov."
        )
    yield first
    yield from tables


def bench(graph: Graph | list[Graph] | None = None, model: str = "grf", **settings: Any) -> pd.DataFrame:
    """Time models beside their baselines and peers, which take turns in this process.

    Args:
        graph: A graph in any form that `train` takes, or a list of graphs. With no `random`, the default is "ecoli".
        model: A name from `catalogue()`, several with commas between them, or "all".
        **settings: Any of those below.

    Keyword Args:
        random: The sizes of random networks to time too, each as "NODES:EDGES".
        seed: The seed that draws those networks.
        data: The table to take the rows from, if the graph has none.
        options: The models' own options, as `{name: value}`.
        task: "density", which is the default, or "inference".
        operations: Some of "update", "score", "invert", "sample", "do", "counterfactual", "given", "learn" and
            "commands". By default they are the first four.
        rows: The batch sizes: a number, several, or a range. By default they are a small and a large one.
        compiled: Also time updates under `torch.compile`, which takes minutes.
        limit: A call that would take more seconds than this is timed on fewer rows, and scaled up. By default it is 5.
        device: "cpu", which is the default, "cuda" or "cuda:N".
        threads: The number of CPU threads that each contender may use. By default it is 1.

    Returns:
        A row for each graph, model, operation, batch size and contender. `ms` is the median time of a call, and
        `ratio` is that time over bnflow's.

    Example:
        >>> times = bn.bench("tree", "gaussian", operations="score", rows=100)
        >>> times[["operation", "rows", "contender"]].head(2)
          operation  rows contender
        0     score   100    bnflow
        1     score   100     eager
    """
    return pd.concat(bench_chunks(graph, model, **settings), ignore_index=True)
