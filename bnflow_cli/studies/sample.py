"""New rows, in the data's units."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Generator

from bnflow_cli.data.columns import Columns
from bnflow_cli.errors import RunFailed
from bnflow_cli.options import spell
from bnflow_cli.training.objectives.base import Objective


@torch.no_grad()
def draw_rows(
    objective: Objective, columns: Columns, latents: Sequence[str], count: int, generator: Generator
) -> pd.DataFrame:
    """Draw rows, with a column for each latent too if the model gives those."""
    values, z = objective.eval().sample_with_latents(count, generator)
    if not values.isfinite().all():
        raise RunFailed(f"the model gave a sample that is not finite. Train it again, with a lower {spell('lr')}.")
    table = columns.decode(values.cpu().numpy())
    if z is None:
        return table
    return table.join(pd.DataFrame(z.cpu().numpy(), columns=list(latents))).sort_index(axis="columns")


def draw_rows_in_range(objective: Objective, columns: Columns, count: int, generator: Generator) -> pd.DataFrame:
    """Draw rows, and draw again those that lie outside the training range by more than its width."""
    low, high = np.array([(column.low, column.high) for column in columns.columns]).T
    has_range = (high > low) & [not column.levels for column in columns.columns]
    kept = []
    wanted = count
    redrawn = 0
    while wanted:
        table = draw_rows(objective, columns, (), wanted, generator)
        far_out = np.abs(table.to_numpy(float) - (low + high) / 2) > 1.5 * (high - low)
        stray = far_out[:, has_range].any(1)
        kept.append(table[~stray])
        wanted = int(stray.sum())
        redrawn += wanted
        if redrawn > 100 + 10 * count:
            raise RunFailed("nearly all of the model's samples lie far outside the data. Train it for longer.")
    if redrawn > max(5, count / 100):
        logging.getLogger("bnflow").warning("%d samples lay far outside the data, and were drawn again.", redrawn)
    return pd.concat(kept, ignore_index=True)
