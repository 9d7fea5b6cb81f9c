"""Each row's log-probability in the data's units, and how well each node is fitted."""

import logging
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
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
from bnflow_cli.studies.marginal import Marginal
from bnflow_cli.studies.node_fit import diagnose
from bnflow_cli.training.objectives.base import Objective
from bnflow_cli.training.objectives.density import Density, FactorisedDensity
from bnflow_cli.training.objectives.imputer import Imputer
from bnflow_cli.training.truth import true_terms

# A model that sees cells as noise gives a row its mean density over this many points of the row's cell.
CELL_POINTS = 16
SUMMARY_ROWS = 100_000
IMPUTER_SWEEPS = 10


class Scorer:
    """Scores the chunks of one table, and keeps count of the rows that are impossible under the model."""

    def __init__(self, objective: Objective, columns: Columns, by_node: bool = False) -> None:
        self.objective = objective
        self.columns = columns
        self.by_node = by_node
        self.impossible = 0
        self.first_problem = ""

    @cached_property
    def _marginal(self) -> Marginal:
        return Marginal(self.objective)

    def _measure(self, batch: Batch, generator: Generator | None) -> Tensor:
        if self.by_node:
            return self.objective.terms(batch, generator)[0]
        return self.objective.log_prob(batch, generator)[:, None]

    def _over_cells(self, batch: Batch) -> Tensor:
        """Return the measure [points, rows, figures] at a Latin hypercube, which is the same in every row's cell."""
        objective = self.objective
        generator = new_generator(0)
        points = 1 if objective.takes_cells or batch.low is None else CELL_POINTS
        # The shares are drawn on the CPU, so that they are the same on every device.
        shares = (torch.rand(points, len(self.columns.names), generator=generator).argsort(0) + 0.5) / points
        if objective.device != generator.device:
            generator = new_generator(0, objective.device)
        if points == 1:
            return objective.evaluate(self._measure, batch, generator)[None]
        low, high = batch.bounds()
        return torch.stack([objective.evaluate(self._measure, Batch(low.lerp(high, at)), generator) for at in shares])

    def _of_possible_rows(self, table: pd.DataFrame) -> Floats:
        objective = self.objective
        encoded = self.columns.encode(table, closed=not objective.takes_cells)
        batch = Batch.of(encoded)
        found = np.full((len(table), 1 + len(self.columns.names) * self.by_node), np.nan)
        complete = ~batch.values.isnan().any(1).numpy()
        if complete.any():
            terms = self._over_cells(batch[torch.from_numpy(complete)])
            found[complete, 0] = terms.sum(2).logsumexp(0).numpy() - np.log(len(terms))
            if self.by_node:
                found[complete, 1:] = terms.logsumexp(0).numpy() - np.log(len(terms)) + encoded.log_jacobian[complete]
        partial = ~complete & (batch.evidence_weights() > 0).any(1).numpy()
        incomplete = batch[torch.from_numpy(partial)]
        if partial.any() and objective.takes_cells:
            found[partial, 0] = objective.evaluate(objective.log_prob, incomplete, new_generator(0, objective.device))
        elif partial.any():
            found[partial, 0] = self._marginal.log_prob(incomplete)
        if partial.any() and self.by_node and isinstance(objective, FactorisedDensity) and objective.takes_cells:
            found[partial, 1:] = _terms_with_known_parents(objective, incomplete) + encoded.log_jacobian[partial]
        found[:, 0] += np.nansum(encoded.log_jacobian, axis=1)
        too_far = (complete | partial) & ~(found[:, 0] > -1e29)
        if too_far.any():
            row = int(too_far.argmax())
            column = self.columns.names[np.nan_to_num(np.abs(encoded.values[row])).argmax()]
            self._note(too_far, f"{place(table, row, column)}: the value is too far from the training rows.")
            found[too_far, 0] = -np.inf
        return found

    def _note(self, rows: NDArray[np.bool_], problem: str) -> None:
        self.impossible += int(rows.sum())
        self.first_problem = self.first_problem or problem

    def log_probs(self, table: pd.DataFrame) -> Floats:
        """Return the log-probability of each row's known cells, followed with `by_node` by each node's term.

        It is minus infinity for a row that the model cannot give, and NaN for one that is wholly empty.
        """
        checks = [column.impossible(table, for_score=True) for column in self.columns.columns]
        cells = np.stack([outside for outside, _ in checks], axis=1)
        impossible = np.logical_or.reduce(cells, axis=1)
        if not impossible.any():
            return self._of_possible_rows(table)
        self._note(impossible, checks[cells[impossible.argmax()].argmax()][1])
        found = np.where(np.column_stack([impossible, cells]) if self.by_node else impossible[:, None], -np.inf, np.nan)
        if not impossible.all():
            found[~impossible] = self._of_possible_rows(table[~impossible])
        return found

    def warn(self) -> None:
        """Say how many rows were impossible, and why the first was."""
        if self.impossible:
            count = "1 row is" if self.impossible == 1 else f"{self.impossible:,} rows are"
            logging.getLogger("bnflow").warning(
                f"{count} impossible under the model, with a log_prob of -inf. The first: {self.first_problem}"
            )


def _terms_with_known_parents(density: FactorisedDensity, batch: Batch) -> Floats:
    """Return each node's term in incomplete rows, with NaN where it depends on a value that is not known."""
    filled = Batch(batch.values.nan_to_num(0.0), None, batch.low, batch.high)
    terms = density.evaluate(lambda rows, generator: density.terms(rows, generator)[0], filled).numpy()
    unknown = batch.values.isnan().numpy()
    for parent, child in density.conditionals.edges:
        terms[unknown[:, parent], child] = np.nan
    return terms


def _first_complete_rows(chunks: Iterable[pd.DataFrame], columns: Columns) -> pd.DataFrame:
    parts = []
    left_out = 0
    for chunk in chunks:
        impossible = np.any([column.impossible(chunk, for_score=True)[0] for column in columns.columns], axis=0)
        left_out += impossible.sum()
        parts.append(chunk[~impossible].dropna(subset=list(columns.names)))
        if sum(map(len, parts)) >= SUMMARY_ROWS:
            break
    if left_out:
        logging.getLogger("bnflow").warning(f"Rows left out, as impossible under the model: {left_out:,}.")
    return pd.concat(parts).head(SUMMARY_ROWS)


def _with_censored_values_drawn(density: FactorisedDensity, rows: Batch) -> Batch:
    """Leaving those rows out would select on the node, and so make its parents look dependent."""
    generator = new_generator(0, density.device)
    imputer = Imputer(density.conditionals)
    rows = rows.map(lambda field: field.to(density.device))
    for _ in range(IMPUTER_SWEEPS):
        completed = imputer.completed(rows, generator)
    return completed.map(Tensor.cpu)


def node_summary(
    density: Density, columns: Columns, spec: Spec, structure: Dag, chunks: Iterable[pd.DataFrame]
) -> pd.DataFrame:
    """Return a row for each node, on how well it fits the first complete rows of a table."""
    table = _first_complete_rows(chunks, columns)
    if len(table) < 2:
        raise InputError(f"{source_of(table)}: {spell('summary')} needs at least two whole rows.")
    nll = -pd.DataFrame(Scorer(density, columns, by_node=True).log_probs(table)[:, 1:]).mean().to_numpy()
    truth = true_terms(spec, columns, table)
    figures = {"node": columns.names, "nll": nll, "excess": np.nan if truth is None else nll + truth.mean(0)}
    rows = Batch.of(columns.encode(table, closed=not density.takes_cells))
    if isinstance(density, FactorisedDensity) and rows.values.isnan().any():
        rows = _with_censored_values_drawn(density, rows)
    return beside(figures, diagnose(density, structure, rows, np.array([column.softmax for column in columns.columns])))
