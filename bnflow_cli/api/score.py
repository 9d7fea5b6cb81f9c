import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from bnflow_cli.api.arguments import Runs, as_list, as_runs, as_table
from bnflow_cli.data.frames import beside
from bnflow_cli.data.tables import Source, place, read_chunks, source_of
from bnflow_cli.errors import InputError
from bnflow_cli.network import Trained
from bnflow_cli.store.runs import PathLike
from bnflow_cli.studies.node_fit import diagnose
from bnflow_cli.training.density import Density
from bnflow_cli.training.loop import seeded

# The probability of a row with discrete columns is the density's mean over this many points of its cell.
CELL_POINTS = 16
SUMMARY_ROWS = 100_000


def _with_node_terms(model: Trained) -> Density:
    if not isinstance(model.objective, Density) or model.settings.entry.reach == "all":
        raise InputError(
            f"this {model.settings.model} run has no term for each node. A graphical flow for density does."
        )
    return model.objective


def _log_probs(model: Trained, table: pd.DataFrame, by_node: bool) -> pd.DataFrame:
    """NaN for a row with an empty cell."""
    values, log_jacobian = model.columns.encode(table)
    whole, objective = ~np.isnan(values).any(1), model.objective
    measure = _with_node_terms(model).flow.log_prob if by_node else lambda rows: objective.log_prob(rows)[:, None]
    labels = ["log_prob", *(f"log_prob_{name}" for name in model.columns.names if by_node)]
    found, points = np.full((len(table), len(labels)), np.nan), CELL_POINTS if model.columns.discrete else 1
    if whole.any():
        rows, widths = torch.from_numpy(values[whole]), torch.from_numpy(model.columns.cell_widths)
        with seeded(0, model.device):
            # A Latin hypercube, the same for every row, so that a row's score does not depend on its place.
            offsets = ((torch.rand(points, len(widths)).argsort(0) + 0.5) / points - 0.5) * widths
            terms = torch.stack([objective.evaluate(measure, rows + offset) for offset in offsets])
        found[whole, 0] = terms.sum(2).logsumexp(0).numpy() - np.log(points) + log_jacobian[whole].sum(1)
        if by_node:
            found[whole, 1:] = terms.logsumexp(0).numpy() - np.log(points) + log_jacobian[whole]
    if (wild := whole & ~np.isfinite(found[:, 0])).any():
        row = int(wild.argmax())
        column = model.columns.names[np.abs(values[row]).argmax()]
        raise InputError(f"{place(table, row, column)}: the value is too far from the training rows to be scored.")
    return pd.DataFrame(found, table.index, labels)


def _first_whole_rows(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    parts = []
    for chunk in chunks:
        parts.append(chunk.dropna())
        if sum(map(len, parts)) >= SUMMARY_ROWS:
            break
    return pd.concat(parts).head(SUMMARY_ROWS)


def _summary(model: Trained, whole: pd.DataFrame) -> pd.DataFrame:
    columns, spec = model.columns, model.spec
    if len(whole) < 2:
        raise InputError(f"{source_of(whole)}: --summary needs at least two whole rows.")
    terms = _log_probs(model, whole, by_node=True).to_numpy()[:, 1:]
    figures: dict[str, Any] = {"node": columns.names, "nll": -terms.mean(0), "excess": np.nan}
    if spec.complete and set(columns.kinds.values()) <= {"real", "positive"}:
        values = {name: whole[name].to_numpy() for name in columns.names}
        true = [np.mean(spec.distributions[name].log_density(values[name], values, np)) for name in columns.names]
        figures["excess"] = true - terms.mean(0)
    rows = torch.from_numpy(columns.encode(whole, columns.held_out_offsets(len(whole), 0, "summary"))[0])
    return beside(figures, diagnose(_with_node_terms(model), model.structure, rows, np.array(columns.level_counts) > 0))


def score_chunks(
    runs: Runs | None,
    data: Source | None,
    *,
    keep: str | Iterable[str] = (),
    by_node: bool = False,
    summary: bool = False,
    device: str = "cpu",
    backend: str | None = None,
    results: PathLike | None = None,
) -> Iterator[pd.DataFrame]:
    """`score`, a bounded number of rows at a time."""
    if data is None:
        raise InputError("score needs the rows to score: pass data.")
    keep = list(dict.fromkeys(as_list(keep)))
    if keep and summary:
        raise InputError("--keep does not go with --summary, which has no row for each of the file's.")
    models = {str(run.folder): Trained.load(run, device, backend) for run in as_runs(runs, results)}
    # The chunks go under one header, even where the runs have different nodes.
    nodes = dict.fromkeys(name for model in models.values() for name in model.columns.names if by_node)
    labels = ["log_prob", *(f"log_prob_{name}" for name in nodes)]
    for run, model in models.items():
        chunks = read_chunks(as_table(data, model.spec), model.columns.names, keep, model.columns.text)
        if summary:
            yield beside({"run": run}, _summary(model, _first_whole_rows(chunks)))
            continue
        gaps = rows = 0
        for table in chunks:
            found = _log_probs(model, table, by_node).reindex(columns=labels)
            gaps, rows = gaps + int(found["log_prob"].isna().sum()), rows + len(table)
            yield beside({"run": run}, table[keep], found)
        if gaps:
            logging.getLogger("bnflow").warning("%d of %d rows have an empty cell, and so no log_prob.", gaps, rows)


def score(runs: Runs | None = "latest", data: Source | None = None, **options: Any) -> pd.DataFrame:
    """Each row's `log_prob` under each run, in the data's units and order, after the columns in `keep`.

    `by_node` adds each node's term. `summary` gives a row for each node instead, on how well it is fitted.
    The other options are `device`, `backend` and `results`.
    """
    return pd.concat(score_chunks(runs, data, **options), ignore_index=True)
