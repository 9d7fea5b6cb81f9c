"""The row of figures that `train` gives and that each run stores."""

from bnflow_cli.store.runs import Run

Metrics = dict[str, object]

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


def read_metrics(run: Run) -> Metrics:
    """Return the figures that a run stored, with their types."""
    parsers = {"Int64": int, "float64": float, "str": str}
    with run.reading("metrics.csv"):
        return {name: parsers[TRAIN[name]](cell) for name, cell in run.metrics.items() if cell}
