import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from bnflow_cli.api.arguments import Graph, as_list, as_spec, with_reading
from bnflow_cli.data.tables import Source
from bnflow_cli.ranges import Numbers, parse_seeds
from bnflow_cli.store import runs as store
from bnflow_cli.store.identity import Planned
from bnflow_cli.store.tables import TRAIN, parsed, typed_table
from bnflow_cli.training.dataset import prepare
from bnflow_cli.training.settings import make_settings


def train(
    graph: Graph,
    model: str,
    *,
    data: Source | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    rename: Mapping[str, str] | None = None,
    na: Any = (),
    columns: str | Sequence[str] | None = None,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str] = (),
    latent: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    options: Mapping[str, Any] | None = None,
    seed: Numbers = 0,
    results: store.PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Fit one model for each seed, store the runs, and give a row for each.

    `graph` is a spec's path, a built-in name or a spec as a dict. Tables are paths or DataFrames. `options`
    are the model's own (`--set`); `settings` are the command's other options, such as `budget="large"`.
    A run that fails has the status "failed", and its reason is logged.
    """
    checked, seeds = make_settings(model, dict(options or {}), settings), parse_seeds(seed)
    spec = with_reading(as_spec(graph, adjacency, drop_edges), na, columns).with_overrides(as_list(latent), types)
    dataset = prepare(spec, checked, data=data, valid=valid, test=test, rename=rename)
    folder = store.runs_folder(results)
    store.check_writable(folder)

    from bnflow_cli.fitting import make_run  # torch loads once the input is known to be sound

    if inferred := dataset.columns.describe():
        logging.getLogger("bnflow").info("%s", inferred)
    rows = []
    for planned in (Planned(dataset, checked.model_copy(update={"seed": own})) for own in seeds):
        run = store.Run(folder / planned.name)
        store.save(run.folder, make_run(planned))
        if run.record["error"]:
            logging.getLogger("bnflow").error("seed %d: %s", planned.settings.seed, run.record["error"])
        rows.append({"run": str(run.folder), **parsed(run.metrics, TRAIN)})
    return typed_table(rows, TRAIN)
