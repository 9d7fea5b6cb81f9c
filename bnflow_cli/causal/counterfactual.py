"""What given rows would have been under an intervention."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Generator, Tensor

from bnflow_cli.causal.conditioning import CELLS_AT_ONCE, LEAST_EFFECTIVE, draw_given
from bnflow_cli.causal.mechanisms import Mechanisms, Setting, level_label
from bnflow_cli.data.batch import Batch
from bnflow_cli.data.censoring import as_written, sides_of
from bnflow_cli.data.frames import beside
from bnflow_cli.data.kinds.base import Column, Mask
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.options import spell

log = logging.getLogger("bnflow")

MONOTONE = (
    "A recorded value leaves its noise within an interval, so the answers have a spread. "
    "They assume that more noise always gives a greater value."
)


def _level_probs(model: Mechanisms, x: Tensor, column: Column) -> Tensor:
    """Return the probability of each of a node's levels, given its parents in x."""
    node = model.place(column.name)
    log_probs = []
    for level in column.levels:
        trial = x.clone()
        trial[:, node] = column.point(column.number(level)).item()
        log_probs.append(model.graph.terms(model.graph.with_cells(trial))[:, node])
    return torch.stack(log_probs, 1).softmax(1)


def _coupled_levels(model: Mechanisms, before: Tensor, after: Tensor, column: Column, shares: Tensor) -> Tensor:
    """Keep each row's level as often as its new probability allows, and else move to those that gained.

    Unlike noise on a line, this does not depend on the order of the levels' names.
    """
    points = before.new_tensor([column.point(column.number(level)).item() for level in column.levels])
    own = (before[:, model.place(column.name), None] - points).abs().argmin(1, keepdim=True)
    old = _level_probs(model, before, column)
    new = _level_probs(model, after, column)
    stays = (new / old.clamp(min=1e-30)).gather(1, own).clamp(max=1)
    gains = (new - old).clamp(min=0) + 1e-30
    chances = (gains / gains.sum(1, keepdim=True) * (1 - stays)).scatter_add(1, own, stays)
    return points[(chances.cumsum(1) < shares[:, None]).sum(1).clamp(max=len(points) - 1)]


def _replayed(model: Mechanisms, before: Tensor, do: Setting, noise: Tensor) -> Tensor:
    """Run the rows' own noise through the graph after the intervention. `noise` picks it within each cell."""
    own_noise = model.graph.noise_within(model.graph.with_cells(before), noise)
    after = before.clone()
    model.assign(after, do)
    moved = model.dag.descendants(do)
    after[:, [model.place(node) for node in moved]] = torch.nan
    for node in model.dag.order:
        if node in moved and model.is_unordered(node):
            shares = noise[:, model.place(node)].unique(return_inverse=True)[1].add(0.5)
            parents = model.graph.draw(Batch(after), own_noise)
            column = model.columns.by_name[node]
            after[:, model.place(node)] = _coupled_levels(model, before, parents, column, shares / (shares.max() + 0.5))
    return model.graph.draw(Batch(after), own_noise)


def _draws(model: Mechanisms, rows: Batch, do: Setting, count: int, generator: Generator) -> Iterator[pd.DataFrame]:
    """Yield `count` draws for each row. All rows share their random numbers, so that none depends on its place."""
    size = len(model.columns.names)
    noise = model.graph.base.stratified(count, size, generator, model.device)
    for some in rows.split(max(1, CELLS_AT_ONCE // (4 * count * size))):
        before = some.values.nan_to_num(0.0)[:, None].repeat(1, count, 1)
        censored = (some.values.isnan() & (some.evidence_weights() > 0)).any(1)
        if censored.any():
            before[censored] = draw_given(model.drawable, some[censored], count, 2 * LEAST_EFFECTIVE, generator)[0]
        yield model.decode(_replayed(model, before.flatten(0, 1), do, noise.repeat(len(some), 1)))


def _summaries(column: Column, draws: np.ndarray, uncertain: bool) -> dict[str, np.ndarray]:
    name = column.name
    if not uncertain:
        return {name: draws[:, 0]}
    typical, doubt = column.typical(draws)
    found = {name: typical} if column.levels else {name: typical, f"{name}_sd": doubt}
    if (column.whole and not column.levels) or (column.levels and column.ordered and not column.text):
        found[f"{name}_mean"] = draws.mean(1)
    return found | {f"{name}_probability_{level_label(level)}": (draws == level).mean(1) for level in column.levels}


def _answerable(model: Mechanisms, table: pd.DataFrame, needed: list[str], moved: list[str]) -> Mask:
    """Mark the rows that have an answer, and say why the others have none."""
    answerable = table[needed].notna().all(axis="columns").to_numpy()
    if not answerable.all():
        log.warning(
            "%d of %d rows lack a cell that the answer depends on, and get none.", (~answerable).sum(), len(table)
        )
    for node in moved:
        column = model.columns.by_name[node]
        past = column.past_bounds(column.numbers(table)) & (sides_of(table, node) == 0)
        if past.any():
            log.warning(
                f"{past.sum()} of {len(table)} rows get no answer, as the model holds {node!r} to {column.limits}. "
                f"To allow any value, train with {spell('types', {node: 'real'})}."
            )
        answerable = answerable & ~past
    return answerable


@torch.no_grad()
def counterfactual(model: Mechanisms, table: pd.DataFrame, do: Setting, count: int, seed: int) -> pd.DataFrame:
    """Answer for each row. What the intervention cannot move stays as given."""
    moved = list(model.dag.descendants(do))
    needed = sorted({*moved, *(parent for node in moved for parent in model.dag.parents[node])})
    answerable = _answerable(model, table, needed, moved)
    rows = model.encode(table)
    censored = (rows.values.isnan() & (rows.evidence_weights() > 0)).any(0).tolist()
    vague = [node for node in moved if model.columns.by_name[node].masses is not None]
    vague += [node for node in needed if censored[model.place(node)]]
    uncertain = {*vague, *model.dag.descendants(vague)}
    if vague:
        log.info(MONOTONE)
    count = count if vague else 1
    parts = []
    for draws in _draws(model, rows, do, count, new_generator(seed, model.device)):
        summaries: dict[str, np.ndarray] = {}
        for node in moved:
            values = np.asarray(draws[node]).reshape(-1, count)
            summaries |= _summaries(model.columns.by_name[node], values, node in uncertain)
        parts.append(pd.DataFrame(summaries, range(len(draws) // count)))
    found = pd.concat(parts, ignore_index=True).where(pd.Series(answerable), axis=0).set_axis(table.index)
    answer = as_written(table)
    for node, value in (dict(do) | {node: found[node] for node in moved}).items():
        answer[node] = value
    return beside({"row": range(1, len(table) + 1)}, model.with_integers(answer), found.drop(columns=moved))
