"""Which of a graph's roots depend on one another in the data. Nothing here imports torch."""

from statistics import NormalDist

import networkx as nx
import numpy as np
import pandas as pd

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.copies import originals
from bnflow_cli.data.kinds.base import Column, Floats
from bnflow_cli.graph.dag import Dag

TESTED_CELLS = 2_000_000
FALSE_ALARMS = 0.05  # in all; one costs only the time to fit the roots' model
LEAST_CORRELATION = 0.05
MOST_INDICATORS = 10
MOST_PARENTS = 8


def _features(column: Column, x: Floats) -> Floats:
    """Return standard columns whose correlations show a trend, a curve or a changing spread."""
    if column.ordered:
        ranks = pd.Series(x).rank(pct=True).to_numpy()
        features = np.stack([ranks, np.abs(ranks - 0.5)][: 1 if len(column.levels) == 2 else 2], axis=1)
    else:
        commonest = pd.Series(x).value_counts().index[:MOST_INDICATORS].to_numpy()
        features = np.where(np.isnan(x)[:, None], np.nan, x[:, None] == commonest)
    centred = np.nan_to_num(features - np.nan_to_num(features).sum(0) / max(1, (~np.isnan(x)).sum()))
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)


def linked_roots(dag: Dag, columns: Columns, rows: pd.DataFrame) -> Dag | None:
    """Return a graph of the dependent roots that can express their joint distribution, if there are any."""
    roots = [column for column in columns.columns if not dag.parents[column.name]]
    if len(roots) < 2:
        return None
    roots.sort(key=lambda column: len(column.levels) or np.inf)  # groups first, then what differs between them
    rows = rows[originals(rows[list(columns.names)]) == np.arange(len(rows))]
    rows = rows[:: 1 + len(rows) * len(roots) // TESTED_CELLS]
    features = [_features(column, column.numbers(rows)) for column in roots]
    starts = np.cumsum([0, *(part.shape[1] for part in features)])
    stacked = np.concatenate(features, axis=1, dtype=np.float32)
    strength = np.abs(stacked.T @ stacked)
    strength = np.maximum.reduceat(np.maximum.reduceat(strength, starts[:-1], 0), starts[:-1], 1)
    by_chance = -NormalDist().inv_cdf(FALSE_ALARMS / starts[-1] ** 2) / np.sqrt(len(rows))
    dependent = np.triu(strength > max(by_chance, LEAST_CORRELATION), 1)
    parents = {}
    links: nx.Graph[int] = nx.Graph()
    links.add_edges_from((first, second) for first, second in np.argwhere(dependent).tolist())
    for component in nx.connected_components(links):
        group = sorted(component)
        for position, root in enumerate(group):
            earlier = np.array(group[:position], np.int64)
            closest = earlier[np.argsort(-strength[root, earlier])[:MOST_PARENTS]]
            parents[roots[root].name] = tuple(roots[other].name for other in closest)
    return Dag(parents) if parents else None
