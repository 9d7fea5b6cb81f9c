from collections.abc import Mapping
from typing import Any

import pandas as pd

from bnflow_cli.api.arguments import Graph, as_spec
from bnflow_cli.data.tables import Source
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.ranges import Numbers, parse_range
from bnflow_cli.runs.bench import OPERATIONS, Case, benchmark, usual_rows
from bnflow_cli.runs.dataset import prepare
from bnflow_cli.runs.settings import make_settings
from bnflow_cli.runs.trained import find_device

MOST_ROWS = 10_000_000


def bench(
    graph: Graph = "ecoli",
    model: str = "grf",
    *,
    data: Source | None = None,
    options: Mapping[str, Any] | None = None,
    task: str = "density",
    operations: str | None = None,
    rows: Numbers | None = None,
    compiled: bool = False,
    device: str = "cpu",
    threads: int = 1,
) -> pd.DataFrame:
    """Time a model beside its baselines, in this process. `ratio` is each contender's time over bnflow's."""
    settings, target = make_settings(model, dict(options or {}), {"task": task}), find_device(device)
    if not 1 <= threads <= 1024:
        raise InputError(f"--threads: expected 1 to 1,024, not {threads}.")
    sizes = None if rows is None else parse_range(rows, "--rows")
    if sizes and not all(size.is_integer() and 1 <= size <= MOST_ROWS for size in sizes):
        raise InputError(f"--rows {rows}: expected whole numbers from 1 to {MOST_ROWS:,}.")
    cases = []
    for operation in operations.split(",") if operations else OPERATIONS:
        if operation not in OPERATIONS:
            raise InputError(f"--operations: unknown value {operation!r}.{did_you_mean(operation, OPERATIONS)}")
        cases += [Case(operation, int(size)) for size in sizes or usual_rows(operation, target)]
    return pd.DataFrame(
        benchmark(prepare(as_spec(graph), settings, data=data), settings, target, cases, compiled, threads)
    )
