"""Rows drawn from a spec's true distributions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnflow_cli.errors import InputError, located
from bnflow_cli.graph.spec import Spec


def simulate(spec: Spec, rows: int, seed: int | Sequence[int] = 0) -> pd.DataFrame:
    """Draw rows with a float64 column for every node, latent ones too, in name order."""
    spec.require_complete("simulate data")
    if rows < 1:
        raise InputError(f"cannot simulate {rows} rows. Ask for one or more.")
    if np.min(seed) < 0:
        raise InputError(f"a seed must be 0 or more, not {np.min(seed)}.")
    generator = np.random.default_rng(seed)
    values: dict[str, np.ndarray] = {}
    for node in spec.dag.order:
        with located(f"graph {spec.name!r}, node {node!r}"), np.errstate(all="ignore"):
            values[node] = spec.distributions[node].draw(generator, rows, values)
            if not np.isfinite(values[node]).all():
                raise InputError("some simulated values are not finite.")
    frame = pd.DataFrame({node: values[node] for node in spec.dag.nodes})
    frame.attrs["source"] = f"the rows simulated from {spec.name!r}"
    return frame
