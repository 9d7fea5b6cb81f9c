"""Where in the graph a flow fits badly.

If a node is modelled well, its noise follows the base distribution, and is independent of every node that is not
its descendant.
"""

from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.graph.dag import Dag
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.training.objectives.density import Density, FactorisedDensity

BASE_DRAWS = 20_000
SUSPECT_ERRORS = 4  # so that among many pairs chance seldom names a suspect


def _standard_ranks(values: Tensor) -> Floats:
    ranks = pd.DataFrame(values.numpy()).rank().to_numpy()
    centred = ranks - ranks.mean(0)
    return centred / np.maximum(np.sqrt(np.square(centred).sum(0)), 1e-12)


def _possible_parents(dag: Dag) -> NDArray[np.bool_]:
    """Mark each [node, other] for which an edge from the other would be new, and would make no cycle."""
    place = {node: k for k, node in enumerate(dag.nodes)}
    possible = np.ones((len(place), len(place)), dtype=bool)
    for node, parents in dag.parents.items():
        possible[place[node], [place[other] for other in (node, *parents, *dag.descendants([node]))]] = False
    return possible


def _ks_distances(density: Density, noise: Tensor) -> Floats:
    rows, size = noise.shape
    base = density.flow.base.sample(BASE_DRAWS, size, new_generator(0, density.device), density.device).cpu().double()
    below = torch.searchsorted(base.T.sort().values.contiguous(), noise.T.sort().values.contiguous()) / BASE_DRAWS
    return (below - (torch.arange(rows) + 0.5) / rows).abs().amax(1).numpy() + 0.5 / rows


def _noise(density: Density, rows: Batch, generator: Generator | None) -> Tensor:
    """Return each node's noise. That of a cell is drawn from within it, so that it too follows the base."""
    if not (isinstance(density, FactorisedDensity) and density.takes_cells):
        return density.noise(rows.dequantised(generator).values)[0]
    free = density.flow.base.sample(len(rows), rows.values.shape[1], generator, density.device)
    return density.conditionals.noise_within(rows, free)


def diagnose(density: Density, dag: Dag, rows: Batch, has_exact_levels: NDArray[np.bool_]) -> pd.DataFrame:
    """Return `ks`, `correlation` and `suspect` for each node. docs/commands.md says what they are."""
    noise = density.evaluate(partial(_noise, density), rows, new_generator(0, density.device))
    correlations = _standard_ranks(noise).T @ _standard_ranks(rows.values) * _possible_parents(dag)
    strongest = np.abs(correlations).argmax(1)
    correlation = correlations[np.arange(len(strongest)), strongest]
    beyond_chance = np.abs(correlation) * np.sqrt(len(rows)) > SUSPECT_ERRORS
    return pd.DataFrame(
        {
            "ks": np.where(has_exact_levels, np.nan, _ks_distances(density, noise)),
            "correlation": correlation,
            "suspect": [dag.nodes[k] if named else None for k, named in zip(strongest, beyond_chance, strict=True)],
        }
    )
