"""Where in the graph a flow fits badly. If a node is modelled well, its noise follows the base distribution and
is independent of every node that is not its descendant."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.graph.dag import Dag
from bnflow_cli.training.density import Density
from bnflow_cli.training.loop import seeded

BASE_DRAWS = 20_000


def _standard_ranks(values: Any) -> Any:
    ranks = pd.DataFrame(values).rank().to_numpy()
    centred = ranks - ranks.mean(0)
    return centred / np.maximum(np.sqrt(np.square(centred).sum(0)), 1e-12)


def _may_be_parent(dag: Dag) -> Any:
    """[node, other]: an edge from the other would be new, and make no cycle."""
    index = {node: k for k, node in enumerate(dag.nodes)}
    below = np.eye(len(index), dtype=bool)
    for node in reversed(dag.order):
        below[index[node]] |= below[[index[child] for child in dag.children[node]]].any(0)
    for parent, child in dag.edges:
        below[index[child], index[parent]] = True
    return ~below


def diagnose(model: Density, dag: Dag, rows: Tensor, exact_levels: Any) -> pd.DataFrame:
    """`ks` is the largest gap between the noise's distribution and the base's. `correlation` is the noise's
    strongest rank correlation with a node that could be a parent and is not, which `suspect` names."""
    noise, device = model.evaluate(lambda chunk: model.flow(chunk)[0], rows), model.trainable[0].device
    with seeded(0, device):
        base = model.flow.base.sample(BASE_DRAWS, rows.shape[1], None, device).cpu().double()
    below = torch.searchsorted(base.T.sort().values.contiguous(), noise.T.sort().values.contiguous()) / BASE_DRAWS
    ks = (below - (torch.arange(len(rows)) + 0.5) / len(rows)).abs().amax(1).numpy() + 0.5 / len(rows)
    correlations = _standard_ranks(noise.numpy()).T @ _standard_ranks(rows.numpy()) * _may_be_parent(dag)
    strongest = np.abs(correlations).argmax(1)
    correlation = correlations[np.arange(len(strongest)), strongest]
    # Four standard errors, so that among many pairs chance seldom names a suspect.
    clear = np.abs(correlation) * np.sqrt(len(rows)) > 4
    return pd.DataFrame(
        {
            "ks": np.where(exact_levels, np.nan, ks),
            "correlation": correlation,
            "suspect": [dag.nodes[k] if named else None for k, named in zip(strongest, clear, strict=True)],
        }
    )
