"""What given rows would have been under an intervention."""

import logging

import pandas as pd
import torch

from bnflow_cli.causal.conditioning import CELLS_AT_ONCE
from bnflow_cli.causal.mechanisms import Mechanisms, Setting
from bnflow_cli.data.frames import beside
from bnflow_cli.errors import InputError
from bnflow_cli.options import spell


@torch.no_grad()
def counterfactual(model: Mechanisms, table: pd.DataFrame, do: Setting) -> pd.DataFrame:
    """Run each row's own noise through the graph after the intervention. What it cannot move stays as given."""
    unidentified = model.past_a_category(do)
    if unidentified:
        raise InputError(
            f"{spell('counterfactual')}: {unidentified[0]!r} is categorical and a descendant of the intervention. "
            "A level does not reveal the noise behind it, so what it would have been is not identified. "
            f"Use {spell('do')} alone or, if it is a count, train with {spell('types', {unidentified[0]: 'integer'})}."
        )
    moved = list(model.dag.descendants(do))
    needed = sorted({*moved, *(parent for node in moved for parent in model.dag.parents[node])})
    answerable = table[needed].notna().all(axis="columns").to_numpy()
    if not answerable.all():
        logging.getLogger("bnflow").warning(
            "%d of %d rows lack a cell that the answer depends on, and get none.", (~answerable).sum(), len(table)
        )
    parts = []
    for x in model.encode(table).nan_to_num(0.0).split(max(1, CELLS_AT_ONCE // len(model.columns.names))):
        noise, _ = model.flow(x)
        model.assign(x, do)
        x[:, [model.place(node) for node in moved]] = torch.nan
        parts.append(model.decode(model.flow.complete(x, noise))[moved])
    found = pd.concat(parts).set_axis(table.index)
    answer = table.copy()
    for node, value in (dict(do) | {node: found[node].where(answerable) for node in moved}).items():
        answer[node] = value
    return beside({"row": range(1, len(table) + 1)}, model.with_integers(answer))
