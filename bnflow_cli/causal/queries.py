"""What-if questions: interventions, conditionals, counterfactuals and imputation. Tables are in the data's units."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.causal.clauses import Clause, interval
from bnflow_cli.causal.conditioning import CELLS_AT_ONCE, Evidence, draw_given
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.frames import beside
from bnflow_cli.data.tables import place
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.graph.dag import Dag
from bnflow_cli.models.flow import Factorised
from bnflow_cli.progress import progress
from bnflow_cli.training.loop import seeded

# An effective sample size below this is no answer: the mean would be off by a tenth of the sd.
LEAST_EFFECTIVE = 100
QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
SUMMARY = ["node", "level", "probability", "mean", "sd", *QUANTILES, "mc_se", "ess"]
MOST_SETTINGS = 1_000


def settings_of(clauses: Sequence[Clause], option: str) -> list[dict[str, Any]]:
    """Every combination of the values that the clauses set."""
    names = [clause.column.name for clause in clauses]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{option}: {twice[0]!r} is set twice. For several values, write {twice[0]}=A,B.")
    if np.prod([float(len(clause.values)) for clause in clauses]) > MOST_SETTINGS:
        raise InputError(f"{option}: the values make more than {MOST_SETTINGS:,} combinations.")
    return [dict(zip(names, values, strict=True)) for values in itertools.product(*(c.values for c in clauses))]


@dataclass(frozen=True)
class Network:
    flow: Factorised
    dag: Dag
    columns: Columns
    device: torch.device
    seed: int

    def descendants(self, nodes: Sequence[str]) -> list[str]:
        """What an intervention on all of `nodes` can move."""
        moved = set(nodes)
        for node in self.dag.order:
            if moved.intersection(self.dag.parents[node]):
                moved.add(node)
        return [node for node in self.dag.order if node in moved and node not in nodes]

    def downstream_of_category(self, nodes: Sequence[str]) -> list[str]:
        """The descendants whose value in a given row, under another setting, the data cannot tell."""
        categorical = [node for node in self.descendants(nodes) if self.columns.kinds[node] == "categorical"]
        return categorical + [node for node in self.descendants([*categorical]) if node in self.descendants(nodes)]

    def _set(self, values: Tensor, setting: Mapping[str, Any]) -> None:
        for name, value in setting.items():
            k = self.columns.names.index(name)
            values[:, k] = self.columns.columns[k].encode_value(value)

    def _decode(self, values: Tensor) -> pd.DataFrame:
        if not values.isfinite().all():
            raise RunFailed("the model gave a value that is not finite. Is the question far outside the data?")
        return self.columns.decode(values.cpu().numpy())

    def _whole_numbers(self, table: pd.DataFrame) -> pd.DataFrame:
        counts = (c.name for c in self.columns.columns if c.kind in ("integer", "categorical") and not c.text)
        return table.astype({name: "Int64" for name in counts if (table[name].dropna() % 1 == 0).all()})

    def draws(self, do: Mapping[str, Any], given: Sequence[Clause], count: int) -> tuple[pd.DataFrame, float]:
        """`count` rows after the intervention, given the evidence, and their effective sample size."""
        evidence = Evidence.observed(torch.full((1, len(self.columns.names)), torch.nan, device=self.device))
        fixed = dict(do)
        for clause in given:
            name = clause.column.name
            k = self.columns.names.index(name)
            if name in fixed or (clause.relation == "=" and sum(other.column.name == name for other in given) > 1):
                raise InputError(f"--given: {name!r} is already fixed by another --do or --given.")
            if clause.relation == "=":
                fixed[name] = clause.values[0]
                continue
            low, high = interval(clause)
            evidence.low[k], evidence.high[k] = max(low, evidence.low[k].item()), min(high, evidence.high[k].item())
            if evidence.low[k] >= evidence.high[k]:
                raise InputError(f"--given: no value of {name!r} meets all of its conditions.")
        self._set(evidence.values, fixed)
        evidence.intervened[[self.columns.names.index(name) for name in do]] = True
        with seeded(self.seed, self.device):
            values, effective = draw_given(self.flow, evidence, count, adequate=max(count / 2, LEAST_EFFECTIVE))
        if effective < LEAST_EFFECTIVE:
            raise RunFailed(
                f"the evidence is too unlikely under the model: the effective sample size reached only "
                f"{effective.item():.0f}, of the {LEAST_EFFECTIVE} needed. Give milder conditions, or a larger --n."
            )
        return self._decode(values[0]).assign(**fixed), 1 / (1 / effective.item() + 1 / count)

    def _outcomes(self, draws: pd.DataFrame) -> Iterator[tuple[str, Any, Any]]:
        """Each node's values or, for a categorical node, each level's indicator."""
        columns = dict(zip(self.columns.names, self.columns.columns, strict=True))
        for node in self.dag.order:
            for level in columns[node].levels:
                yield node, level if columns[node].text else f"{level:.15g}", (draws[node] == level).to_numpy(float)
            if not columns[node].levels:
                yield node, None, draws[node].to_numpy(float)

    def summary(self, draws: pd.DataFrame, effective: float) -> pd.DataFrame:
        rows = (_row(node, level, values, effective) for node, level, values in self._outcomes(draws))
        return pd.DataFrame(rows, columns=SUMMARY)

    def effect(self, arms: Sequence[tuple[pd.DataFrame, float]], do: Sequence[str], paired: bool) -> pd.DataFrame:
        """The first arm less the second. Only the mean has a meaning where the same row cannot be followed
        into both: given evidence, or past a categorical node."""
        (first, size), (second, other_size) = arms
        unpaired, rows = self.downstream_of_category(do), []
        for (node, level, a), (_, _, b) in zip(self._outcomes(first), self._outcomes(second), strict=True):
            row = _row(node, level, a - b, min(size, other_size))
            if not paired:
                row["mc_se"] = np.sqrt(a.var() / size + b.var() / other_size)
            rows.append(row if paired and node not in unpaired else row | dict.fromkeys(["sd", *QUANTILES], np.nan))
        return pd.DataFrame(rows, columns=SUMMARY)

    @torch.no_grad()
    def counterfactual(self, table: pd.DataFrame, do: Mapping[str, Any]) -> pd.DataFrame:
        """Each row's own noise, run through the graph after the intervention. What it cannot move stays as given."""
        moved, values = self.descendants(list(do)), torch.from_numpy(self.columns.encode(table)[0]).float()
        if unidentified := self.downstream_of_category(list(do)):
            raise InputError(
                f"--counterfactual: {unidentified[0]!r} is categorical and a descendant of the intervention. A level "
                "does not reveal the noise behind it, so what it would have been is not identified. Use --do alone "
                f"or, if it is a count, train with --type {unidentified[0]}=integer."
            )
        needed = sorted({*moved, *(parent for node in moved for parent in self.dag.parents[node])})
        whole = table[needed].notna().all(axis="columns").to_numpy()
        if not whole.all():
            logging.getLogger("bnflow").warning(
                "%d of %d rows lack a cell that the answer depends on, and get none.", (~whole).sum(), len(table)
            )
        answers = []
        for x in values.nan_to_num(0.0).split(max(1, CELLS_AT_ONCE // values.shape[1])):
            x = x.to(self.device)
            noise = self.flow(x)[0]
            self._set(x, do)
            x[:, [self.columns.names.index(node) for node in moved]] = torch.nan
            answers.append(self._decode(self.flow.complete(x, noise))[moved])
        found = pd.concat(answers).set_axis(table.index)
        return self._whole_numbers(table.assign(**do, **{node: found[node].where(whole) for node in moved}))

    def imputations(self, table: pd.DataFrame, count: int) -> Iterator[tuple[Any, pd.DataFrame, Any]]:
        """For some incomplete rows at a time: their positions, `count` draws of each, and their effective sizes."""
        values = torch.from_numpy(self.columns.encode(table)[0]).to(self.device, torch.float32)
        incomplete = values.isnan().any(1).nonzero()[:, 0]
        with seeded(self.seed, self.device), progress("imputing", len(incomplete)) as advance:
            for rows in incomplete.split(max(1, CELLS_AT_ONCE // (count * values.shape[1]))) if len(incomplete) else ():
                draws, effective = draw_given(
                    self.flow, Evidence.observed(values[rows]), count, max(count / 2, 2 * LEAST_EFFECTIVE)
                )
                if effective.min() < LEAST_EFFECTIVE:
                    row = int(rows[effective.argmin()])
                    raise RunFailed(
                        f"{place(table, row, self.columns.names[int(values[row].isnan().int().argmax())])}: the row is "
                        f"too unlikely under the model to fill in (effective sample size {effective.min():.0f}). "
                        "Check it for wild values."
                    )
                yield (
                    rows.cpu().numpy(),
                    self._decode(draws.flatten(0, 1)),
                    (1 / (1 / effective + 1 / count)).cpu().numpy(),
                )
                advance(len(rows))

    def impute(self, table: pd.DataFrame, count: int) -> pd.DataFrame:
        """An empty cell gets its mean, and NAME_sd its sd; or its likeliest level, and NAME_probability."""
        gappy = [column for column in self.columns.columns if table[column.name].isna().any()]
        cells = {
            column.name: table[column.name].to_numpy(object if column.text else float, copy=True) for column in gappy
        }
        doubt = {column.name: np.full(len(table), float(bool(column.levels))) for column in gappy}
        sizes = np.full(len(table), np.nan)
        for rows, draws, sizes[rows] in self.imputations(table, count):
            for column in gappy:
                empty = pd.isna(cells[column.name][rows])
                values = draws[column.name].to_numpy().reshape(len(rows), count)[empty]
                if column.levels:
                    shares = np.stack([(values == level).mean(1) for level in column.levels], axis=1)
                    best, spread = np.array(column.levels)[shares.argmax(1)], shares.max(1)
                else:
                    best, spread = values.mean(1).round() if column.kind == "integer" else values.mean(1), values.std(1)
                cells[column.name][rows[empty]], doubt[column.name][rows[empty]] = best, spread
        added = {f"{c.name}_{'probability' if c.levels else 'sd'}": doubt[c.name] for c in gappy} | {"ess": sizes}
        return beside(self._whole_numbers(table.assign(**cells)), added)

    def imputed_copies(self, table: pd.DataFrame, count: int) -> pd.DataFrame:
        """`count` completed copies of each row, for multiple imputation."""
        copies = table.iloc[np.arange(len(table)).repeat(count)].reset_index(drop=True)
        for rows, draws, _ in self.imputations(table, count):
            copies = copies.fillna(draws.set_axis((rows[:, None] * count + np.arange(count)).ravel()))
        numbers = {"row": np.arange(len(table)).repeat(count) + 1, "draw": np.tile(np.arange(count) + 1, len(table))}
        return beside(numbers, self._whole_numbers(copies))


def _row(node: str, level: Any, values: Any, effective: float) -> dict[str, Any]:
    sd = values.std() if np.ptp(values) else 0.0
    row = {"node": node, "level": level, "mc_se": sd / np.sqrt(effective), "ess": round(effective)}
    if level is not None:
        return row | {"probability": values.mean()}
    quantiles = dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values())), strict=True))
    return row | {"mean": values.mean() if sd else values[0], "sd": sd, **quantiles}
