from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch

from bnflow_cli.api.arguments import Graph, as_spec
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.splits import make_splits
from bnflow_cli.data.tables import Source
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.models.registry import find_model
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.ranges import Numbers, parse_range
from bnflow_cli.runs.bench import OPERATIONS, Case, benchmark, usual_rows
from bnflow_cli.runs.trained import find_device

MOST_ROWS = 10_000_000


def bench(
    graph: Graph = "ecoli",
    model: str = "grf",
    *,
    data: Source | None = None,
    options: Mapping[str, Any] | None = None,
    operations: str | None = None,
    rows: Numbers | None = None,
    compiled: bool = False,
    device: str = "cpu",
    threads: int = 1,
) -> pd.DataFrame:
    """Time a model beside its baselines, in this process. `ratio` is each contender's time over bnflow's."""
    spec, entry, target = as_spec(graph), find_model(model), find_device(device)
    if not entry.fused(entry.resolve(options or {})):
        raise InputError(f"--model {model}: it runs in plain torch only, so there is nothing to time it against.")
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
    names = spec.dag.nodes
    splits = make_splits(spec, names, data=data)
    values, _ = Columns.fit(splits, names, spec.types, raw=False, infer_positive=False).encode(splits.train)
    pool = torch.from_numpy(values).to(target, torch.float32)
    timings = benchmark(entry, dict(options or {}), Wiring.of(spec.dag, names), pool, cases, compiled, threads)
    return pd.DataFrame({"graph": spec.name, "model": model, **row} for row in timings)
