"""The columns of the tables that `train`, `run`, `invert` and `bench` give, and their types."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

TRAIN = {
    **dict.fromkeys(("run", "status", "graph", "model", "task", "structure"), "str"),
    **dict.fromkeys(("seed", "params", "n_train", "n_dropped", "n_test"), "Int64"),
    "test_id": "str",
    **dict.fromkeys(("epochs", "updates"), "Int64"),
    **dict.fromkeys(("seconds", "val_loss", "nll", "nll_se", "nll_z", "neg_elbo"), "float64"),
    **dict.fromkeys(("oracle", "excess", "excess_se"), "float64"),
    "inactive": "Int64",
    **dict.fromkeys(("device", "backend"), "str"),
    "skipped": "Int64",
}
RUN = TRAIN | {"part": "str", "selected": "bool", "reused": "bool", "error": "str"}
INVERT = {
    **dict.fromkeys(("run", "model", "method"), "str"),
    "alpha": "float64",
    **dict.fromkeys(("rows", "converged", "iters_min", "iters_max"), "Int64"),
    **dict.fromkeys(("max_error", "ms"), "float64"),
}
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


def typed_table(rows: Iterable[Mapping[Any, Any]], columns: Mapping[str, str]) -> pd.DataFrame:
    """Every column, in order, with empty cells where a row has no value."""
    table = pd.DataFrame(list(rows), columns=list(columns), dtype=object)
    numeric = {name: kind for name, kind in columns.items() if kind != "str"}
    return table.where(table.notna(), None).astype(numeric)


def parsed(row: Mapping[str, str], columns: Mapping[str, str]) -> dict[str, Any]:
    """A row of a stored CSV file, with its types."""
    kinds: dict[str, Any] = {"Int64": int, "float64": float, "str": str}
    return {name: kinds[columns[name]](cell) if cell else None for name, cell in row.items()}


def csv_bytes(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
