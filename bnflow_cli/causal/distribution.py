"""The distribution of every node after an intervention and given evidence, and the contrast of two such."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from bnflow_cli.causal.clauses import Clause
from bnflow_cli.causal.conditioning import LEAST_EFFECTIVE, draw_given
from bnflow_cli.causal.mechanisms import Mechanisms, Setting, level_label
from bnflow_cli.data.batch import Batch
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.options import spell

QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
SUMMARY = ["node", "level", "probability", "mean", "sd", *QUANTILES, "mc_se", "ess"]


class Arm(NamedTuple):
    """The draws under one setting, in the data's units, and their effective sample size."""

    draws: pd.DataFrame
    effective: float


def _evidence(model: Mechanisms, do: Setting, given: Sequence[Clause]) -> tuple[Batch, Setting]:
    """Return the question as one row, and the values that it fixes."""
    values = torch.full((1, len(model.columns.names)), torch.nan, device=model.device)
    weights = torch.ones_like(values)
    weights[:, [model.place(node) for node in do]] = 0
    low, high = Batch(values).bounds()
    fixed = dict(do)
    conditioned = [clause.column.name for clause in given]
    for node, clause in zip(conditioned, given, strict=True):
        if node in fixed or (clause.relation == "=" and conditioned.count(node) > 1):
            raise InputError(
                f"{spell('given')}: {node!r} is already fixed by another {spell('do')} or {spell('given')}."
            )
        cell = (0, model.place(node))
        if clause.relation == "=":
            fixed[node] = clause.values[0]
            _, *ends, _ = clause.column.encode(clause.column.number(fixed[node]))
            low[cell], high[cell] = (end.item() for end in ends)
            continue
        least, most = clause.interval()
        low[cell].clamp_(min=least)
        high[cell].clamp_(max=most)
        if not low[cell] < high[cell]:
            limits = clause.column.limits and f" Its values are {clause.column.limits}."
            raise InputError(f"{spell('given')}: no value of {node!r} meets all of its conditions.{limits}")
    model.assign(values, fixed)
    if not (low < high).logical_and(low.isfinite() | high.isfinite()).any():
        return Batch(values, weights), fixed  # without cells, the flow runs at one end only
    return Batch(values, weights, low, high), fixed


def draw_arm(model: Mechanisms, do: Setting, given: Sequence[Clause], count: int, seed: int) -> Arm:
    """Draw rows after the intervention, given the evidence. Arms of one seed share their noise."""
    evidence, fixed = _evidence(model, do, given)
    adequate = max(count / 2, LEAST_EFFECTIVE)
    values, effective = draw_given(model.drawable, evidence, count, adequate, new_generator(seed, model.device))
    if effective < LEAST_EFFECTIVE:
        raise RunFailed(
            f"the evidence is too unlikely under the model: the effective sample size reached only "
            f"{effective.item():.0f}, of the {LEAST_EFFECTIVE} needed. "
            f"Give milder conditions, or a larger {spell('n')}."
        )
    draws = model.decode(values[0])
    for node, value in fixed.items():
        column = model.columns.by_name[node]
        draws[node] = column.present(column.number(value).repeat(count)) if column.levels else value
    return Arm(draws, 1 / (1 / effective.item() + 1 / count))


def _outcomes(model: Mechanisms, draws: pd.DataFrame) -> Iterator[tuple[str, str | None, Floats]]:
    """Yield the indicator of each of a node's levels, and then its values if they are amounts."""
    for node in model.dag.order:
        column = model.columns.by_name[node]
        for level in column.listed:
            yield node, level_label(level), np.asarray(draws[node] == level, float)
        if column.ordered and not column.text:
            yield node, None, draws[node].to_numpy(float)


def _row(node: str, level: str | None, values: Floats, effective: float) -> dict[str, object]:
    sd = values.std() if np.ptp(values) else 0.0
    row = {"node": node, "level": level, "mc_se": sd / np.sqrt(effective), "ess": round(effective)}
    if level is not None:
        return row | {"probability": values.mean()}
    quantiles = dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values())), strict=True))
    return row | {"mean": values.mean() if sd else values[0], "sd": sd, **quantiles}


def summarise_arm(model: Mechanisms, arm: Arm) -> pd.DataFrame:
    """Return a row for each level of a node, and one for its mean."""
    return pd.DataFrame([_row(*outcome, arm.effective) for outcome in _outcomes(model, arm.draws)], columns=SUMMARY)


def contrast(model: Mechanisms, first: Arm, second: Arm, changed: Setting, paired: bool) -> pd.DataFrame:
    """Summarise the first arm less the second.

    Only the mean has a meaning where one row cannot be followed into both: given evidence, or past a category.
    """
    unpaired = model.past_a_category(changed)
    rows = []
    outcomes = zip(_outcomes(model, first.draws), _outcomes(model, second.draws), strict=True)
    for (node, level, treated), (_, _, baseline) in outcomes:
        row = _row(node, level, treated - baseline, min(first.effective, second.effective))
        if not paired:
            row["mc_se"] = np.sqrt(treated.var() / first.effective + baseline.var() / second.effective)
        if not paired or node in unpaired:
            row |= dict.fromkeys(["sd", *QUANTILES], np.nan)
        rows.append(row)
    return pd.DataFrame(rows, columns=SUMMARY)
