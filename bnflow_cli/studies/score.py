"""Each row's log-density in the data's units, and how well each node is fitted."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.frames import beside
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.data.tables import place, source_of
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.options import spell
from bnflow_cli.studies.node_fit import diagnose
from bnflow_cli.training.objectives.base import Objective
from bnflow_cli.training.objectives.density import Density

# The probability of a row with discrete columns is the density's mean over this many points of its cell.
CELL_POINTS = 16
SUMMARY_ROWS = 100_000


def _cell_offsets(columns: Columns, generator: Generator) -> Tensor:
    """Return a Latin hypercube. It is the same for every row, so that a row's score does not depend on its place."""
    points = CELL_POINTS if columns.dequantised else 1
    ranks = torch.rand(points, len(columns.names), generator=generator).argsort(0)
    return ((ranks + 0.5) / points - 0.5) * torch.from_numpy(columns.cell_widths)


def log_probs(objective: Objective, columns: Columns, table: pd.DataFrame, by_node: bool = False) -> Floats:
    """Return each row's log-density, followed with `by_node` by each node's term. An incomplete row gets NaN."""

    def measure(batch: Batch, generator: Generator | None) -> Tensor:
        return objective.terms(batch, generator)[0] if by_node else objective.log_prob(batch, generator)[:, None]

    values, log_jacobian = columns.encode(table)
    complete = ~np.isnan(values).any(1)
    found = np.full((len(table), 1 + len(columns.names) if by_node else 1), np.nan)
    if complete.any():
        rows = torch.from_numpy(values[complete])
        generator = new_generator(0)
        offsets = _cell_offsets(columns, generator)  # on the CPU, so that they are the same on every device
        if objective.device != generator.device:
            generator = new_generator(0, objective.device)
        terms = torch.stack([objective.evaluate(measure, Batch(rows + at), generator) for at in offsets])
        found[complete, 0] = terms.sum(2).logsumexp(0).numpy() - np.log(len(terms)) + log_jacobian[complete].sum(1)
        if by_node:
            found[complete, 1:] = terms.logsumexp(0).numpy() - np.log(len(terms)) + log_jacobian[complete]
    unscorable = complete & ~np.isfinite(found[:, 0])
    if unscorable.any():
        row = int(unscorable.argmax())
        column = columns.names[np.abs(values[row]).argmax()]
        raise InputError(f"{place(table, row, column)}: the value is too far from the training rows to be scored.")
    return found


def _first_complete_rows(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    parts = []
    for chunk in chunks:
        parts.append(chunk.dropna())
        if sum(map(len, parts)) >= SUMMARY_ROWS:
            break
    return pd.concat(parts).head(SUMMARY_ROWS)


def node_summary(
    density: Density, columns: Columns, spec: Spec, structure: Dag, chunks: Iterable[pd.DataFrame]
) -> pd.DataFrame:
    """Return a row for each node, on how well it fits the first complete rows of a table."""
    table = _first_complete_rows(chunks)
    if len(table) < 2:
        raise InputError(f"{source_of(table)}: {spell('summary')} needs at least two whole rows.")
    nll = -log_probs(density, columns, table, by_node=True)[:, 1:].mean(0)
    figures = {"node": columns.names, "nll": nll, "excess": np.nan}
    if spec.complete and columns.continuous:
        values = {name: table[name].to_numpy() for name in columns.names}
        true = (spec.distributions[name].log_density(values[name], values, np) for name in columns.names)
        figures["excess"] = nll + [np.mean(term) + constant for term, constant in true]
    rows, _ = columns.encode(table, columns.held_out_offsets(len(table), 0, "summary"))
    return beside(figures, diagnose(density, structure, torch.from_numpy(rows), np.array(columns.level_counts) > 0))
