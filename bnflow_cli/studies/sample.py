"""New rows, in the data's units."""

from collections.abc import Sequence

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
