"""The driver of `bench`, which times each operation of each model on each graph."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import pandas as pd
import torch

from bnflow_cli.benchmarks.commands import time_commands
from bnflow_cli.benchmarks.contest import QUERIES, Contest
from bnflow_cli.benchmarks.peers import missing_libraries
from bnflow_cli.benchmarks.timing import Figures, machine, seconds_per_call
from bnflow_cli.data.frames import typed_table
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.data.simulate import simulate
from bnflow_cli.discovery.methods import MOST_COLUMNS
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.randomness import CPU, seeded
from bnflow_cli.models.registry import all_models
from bnflow_cli.options import Names, as_list, check_choice, check_number, spell
from bnflow_cli.progress import progress
from bnflow_cli.ranges import Numbers, parse_range
from bnflow_cli.training.dataset import Dataset, prepare
from bnflow_cli.training.loop import torch_threads
from bnflow_cli.training.settings import Settings, make_settings

USUAL_OPERATIONS = ("update", "score", "invert", "sample")
OPERATIONS = (*USUAL_OPERATIONS, *QUERIES, "learn", "commands")
MOST_ROWS = 10_000_000
BENCH = {
    **dict.fromkeys(("graph", "model"), "str"),
    "params": "Int64",
    "operation": "str",
    "rows": "Int64",
    "contender": "str",
    **dict.fromkeys(("ms", "ms_q25", "ms_q75", "ratio"), "float64"),
    **dict.fromkeys(("timed_rows", "threads"), "Int64"),
    **dict.fromkeys(("hardware", "versions"), "str"),
}

log = logging.getLogger("bnflow")


def make_cases(operations: Names | None, rows: Numbers | None, device: torch.device) -> list[tuple[str, int]]:
    """Return each operation with each number of rows, which by default are a small and a large one."""
    sizes = []
    if rows is not None:
        sizes = [check_number(spell("rows"), size, high=MOST_ROWS) for size in parse_range(rows, spell("rows"))]
    cases = []
    for operation in ",".join(as_list(operations or USUAL_OPERATIONS)).split(","):
        check_choice(spell("operations"), operation, OPERATIONS)
        large = 1_000_000 if device.type == "cuda" and operation != "update" else 10_000
        cases += [(operation, size) for size in sizes or (100, large)]
    return cases


def make_contests(
    specs: Sequence[Spec], model: str, options: Mapping[str, object] | None, task: str, device: str
) -> list[tuple[Spec, Settings]]:
    """Pair each graph with each model. The model "all" stands for those that suit the graph and the task."""
    names = model.split(",")
    if model == "all":
        names = [name for name, entry in all_models().items() if task in entry.tasks]
    models = [make_settings(name, options, {"task": task, "device": device}) for name in names]
    return [
        (spec, settings)
        for spec, settings in product(specs, models)
        if model != "all" or spec.dag.latent or not settings.entry.latent
    ]


def _table(figures: Figures, /, **case: object) -> pd.DataFrame:
    table = typed_table(({"contender": name, **case, **times} for name, times in figures.items()), BENCH)
    return table.assign(ratio=table["ms"] / table["ms"].iloc[0])


@dataclass(frozen=True)
class Benchmark:
    """What to time, and how. Its methods yield a table for each case, with a row for each contender."""

    cases: list[tuple[str, int]]
    device: torch.device
    threads: int
    limit: float
    compiled: bool

    def _timings(self, data: Dataset, settings: Settings) -> Iterator[tuple[str, int, Figures]]:
        contest = None
        for operation, rows in self.cases:
            if operation == "commands":
                for label, figures in time_commands(data, settings, rows):
                    yield label, rows, figures
            elif operation != "learn":
                contest = contest or Contest(data, settings)
                if contest.offers(operation):
                    yield operation, rows, contest.time(operation, rows, self.limit, self.compiled)

    def time_models(self, contests: Sequence[tuple[Spec, Settings]], data: Source | None) -> Iterator[pd.DataFrame]:
        """Time each model on its graph."""
        if missing_libraries():
            log.info("%s would be timed too with the extra: pip install '.[bench]'", " and ".join(missing_libraries()))
        table = partial(_table, threads=self.threads, **machine(self.device))
        with seeded(0, self.device), torch_threads(self.threads), progress("timing", len(contests)) as advance:
            for spec, settings in contests:
                for operation, rows, figures in self._timings(prepare(spec, settings, data), settings):
                    yield table(figures, graph=spec.name, model=settings.model, operation=operation, rows=rows)
                advance()

    def time_learning(self, specs: Sequence[Spec], learn: Callable[[pd.DataFrame], object]) -> Iterator[pd.DataFrame]:
        """Time the learning of each graph from simulated rows, only once as it takes many seconds."""
        for spec, (operation, rows) in product(specs, self.cases):
            if operation != "learn":
                continue
            if len(spec.dag.nodes) > MOST_COLUMNS:
                log.warning("%s: learn is left out, as it takes at most %d columns.", spec.name, MOST_COLUMNS)
                continue
            seconds = seconds_per_call(partial(learn, simulate(spec, rows)), 1, CPU)
            figures: Figures = {"bnflow": {"ms": 1000 * seconds, "timed_rows": rows}}
            yield _table(figures, graph=spec.name, operation=operation, rows=rows, threads=1, **machine(CPU))
