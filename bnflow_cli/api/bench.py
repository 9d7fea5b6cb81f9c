import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
import torch

from bnflow_cli.api.arguments import Graph, as_list, as_spec
from bnflow_cli.api.learn import learn
from bnflow_cli.benchmarks.commands import Figures, time_commands, time_once
from bnflow_cli.benchmarks.contest import QUERIES, Contest
from bnflow_cli.benchmarks.networks import random_network
from bnflow_cli.benchmarks.peers import missing_libraries
from bnflow_cli.benchmarks.timing import machine
from bnflow_cli.data.simulate import simulate
from bnflow_cli.data.tables import Source
from bnflow_cli.discovery.methods import MOST_COLUMNS
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.registry import all_models
from bnflow_cli.network import find_device
from bnflow_cli.progress import progress
from bnflow_cli.ranges import Numbers, parse_range, parse_seeds
from bnflow_cli.store.tables import BENCH, typed_table
from bnflow_cli.training.dataset import Dataset, prepare
from bnflow_cli.training.loop import seeded, torch_threads
from bnflow_cli.training.settings import Settings, make_settings

USUAL_OPERATIONS = ("update", "score", "invert", "sample")
OPERATIONS = (*USUAL_OPERATIONS, *QUERIES, "learn", "commands")
MOST_ROWS = 10_000_000

log = logging.getLogger("bnflow")


def _cases(operations: str | None, rows: Numbers | None, device: torch.device) -> list[tuple[str, int]]:
    sizes = None if rows is None else parse_range(rows, "--rows")
    if sizes and not all(size.is_integer() and 1 <= size <= MOST_ROWS for size in sizes):
        raise InputError(f"--rows {rows}: expected whole numbers from 1 to {MOST_ROWS:,}.")
    cases = []
    for operation in operations.split(",") if operations else USUAL_OPERATIONS:
        if operation not in OPERATIONS:
            raise InputError(f"--operations: unknown value {operation!r}.{did_you_mean(operation, OPERATIONS)}")
        large = 1_000_000 if device.type == "cuda" and operation != "update" else 10_000
        cases += [(operation, int(size)) for size in sizes or (100, large)]
    return cases


def _learning(spec: Spec, rows: int) -> Figures:
    if len(spec.dag.nodes) > MOST_COLUMNS:
        log.warning("%s: learn is left out, as it takes at most %d columns.", spec.name, MOST_COLUMNS)
        return {}
    return time_once(partial(learn, simulate(spec, rows)), rows)


def _timings(
    data: Dataset, settings: Settings, cases: Sequence[tuple[str, int]], compiled: bool, limit: float
) -> Iterator[tuple[str, int, Figures]]:
    contest = None
    for operation, rows in cases:
        if operation == "commands":
            yield from ((label, rows, figures) for label, figures in time_commands(data, settings, rows))
        elif operation != "learn":
            contest = contest or Contest(data, settings, torch.device(settings.device), compiled)
            if contest.offers(operation):
                yield operation, rows, contest.time(operation, rows, limit)


def bench_chunks(
    graph: Graph | list[Graph] | None = None,
    model: str = "grf",
    *,
    random: str | Iterable[str] = (),
    seed: int = 0,
    data: Source | None = None,
    options: Mapping[str, Any] | None = None,
    task: str = "density",
    operations: str | None = None,
    rows: Numbers | None = None,
    compiled: bool = False,
    limit: float = 5.0,
    device: str = "cpu",
    threads: int = 1,
) -> Iterator[pd.DataFrame]:
    """`bench`, a case at a time."""
    target, seed = find_device(device), parse_seeds(seed)[0]
    names = (
        [name for name, entry in all_models().items() if task in entry.tasks] if model == "all" else model.split(",")
    )
    models = [make_settings(name, dict(options or {}), {"task": task, "device": device}) for name in names]
    if not 1 <= threads <= 1024:
        raise InputError(f"--threads: expected 1 to 1,024, not {threads}.")
    if not limit > 0:
        raise InputError(f"--limit: expected a positive number of seconds, not {limit}.")
    cases = _cases(operations, rows, target)
    specs = [random_network(size, seed) for size in as_list(random)]
    given: Any = ([] if specs else ["ecoli"]) if graph is None else graph if isinstance(graph, list) else [graph]
    specs = [*map(as_spec, given), *specs]
    if missing := missing_libraries():
        log.info("%s would be timed too with the extra: pip install '.[bench]'", " and ".join(missing))
    about, timed = {"threads": threads, **machine(target)}, False

    def table(spec: Spec, model: str | None, operation: str, rows: int, figures: Figures) -> pd.DataFrame:
        case = {"graph": spec.name, "model": model, "operation": operation, "rows": rows}
        found = typed_table((case | {"contender": name} | own | about for name, own in figures.items()), BENCH)
        return found.assign(ratio=found["ms"] / found["ms"].iloc[0])

    with seeded(0, target), torch_threads(threads), progress("timing", len(specs) * len(models)) as advance:
        for spec, settings in product(specs, models):
            if spec.dag.latent or not (settings.entry.latent and model == "all"):
                for timing in _timings(prepare(spec, settings, data=data), settings, cases, compiled, limit):
                    timed = True
                    yield table(spec, settings.model, *timing)
            advance()
        for spec, (operation, size) in product(specs, cases):
            if operation == "learn" and (figures := _learning(spec, size)):
                timed = True
                yield table(spec, None, operation, size, figures).assign(threads=1, **machine(torch.device("cpu")))
    if not timed:
        raise InputError(
            f"--operations {operations}: {model} has none of these. Queries need a model such as grf-markov."
        )


def bench(graph: Graph | list[Graph] | None = None, model: str = "grf", **options: Any) -> pd.DataFrame:
    """Time models beside their baselines and peers, in this process. `ratio` is each contender's time over bnflow's.

    The options are the command's: `random`, `seed`, `data`, `options`, `task`, `operations`, `rows`, `compiled`,
    `limit`, `device` and `threads`.
    """
    return pd.concat(bench_chunks(graph, model, **options), ignore_index=True)
