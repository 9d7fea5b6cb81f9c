"""The driver of graph learning, for a fit and for `learn`. It loads torch only once its input is known to be sound."""

import logging
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.data.tables import source_of
from bnflow_cli.discovery.methods import FEWEST_LEARNING_ROWS, METHOD_OPTIONS, MOST_COLUMNS
from bnflow_cli.discovery.prior import PriorEdges
from bnflow_cli.discovery.table import with_text_as_numbers
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.options import spell
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Learning

if TYPE_CHECKING:
    from bnflow_cli.discovery.learner import Learner

log = logging.getLogger("bnflow")


def _learner(data: Dataset, prior: PriorEdges) -> "Learner":
    names = list(data.columns.names)
    splits = with_text_as_numbers(data.splits)
    train = splits.train[names].dropna().to_numpy(float)
    valid = splits.valid[names].dropna().to_numpy(float)
    count = len(train) + len(valid)
    if count < FEWEST_LEARNING_ROWS:
        raise InputError(
            f"{source_of(splits.train)}: {count} complete rows outside the test set are too few; "
            f"learn needs {FEWEST_LEARNING_ROWS}."
        )
    if not 2 <= len(names) <= MOST_COLUMNS:
        raise InputError(f"learn takes 2 to {MOST_COLUMNS} columns, and there are {len(names):,}.")

    from bnflow_cli.discovery.learner import Learner

    return Learner(data, prior, train, valid)


def learn_structure(data: Dataset, how: Learning, seed: int) -> Dag:
    """Learn a graph from the complete training and validation rows."""
    return _learner(data, PriorEdges()).graph(how, seed)


def learn_and_choose(
    data: Dataset, prior: PriorEdges, trials: Sequence[Learning], seed: int
) -> tuple[Dag, pd.DataFrame]:
    """Learn and measure a graph for each trial. Return the one that validation chooses, and a row for each."""
    learner = _learner(data, prior)
    log.info("Learning a graph of %d columns from %s rows.", len(data.columns.names), f"{learner.row_count:,}")
    graphs = []
    valid_nlls = []
    rows = []
    for how in trials:
        started = time.perf_counter()
        graph, nlls = learner.measured_graph(how, seed)
        penalty_name = METHOD_OPTIONS[how.learn][0]
        graphs.append(graph)
        valid_nlls.append(nlls["valid"])
        rows.append(
            {
                "method": how.learn,
                penalty_name: learner.penalty(how),
                "seed": seed,
                "edges": len(graph.edges),
                "chosen": False,
                "val_nll": nlls["valid"].mean(),
                "nll": nlls["test"].mean(),
                "nll_se": pd.Series(nlls["test"]).sem(),
                "n_train": len(data.splits.train),
                "n_dropped": data.splits.n_dropped,
                "n_test": len(data.splits.test),
                "seconds": time.perf_counter() - started,
                "edge_list": "; ".join(map(" -> ".join, graph.edges)),
            }
        )
        if len(trials) > 1:
            log.info("%s %g: %d edges.", spell(penalty_name), learner.penalty(how), len(graph.edges))
    chosen = _sparsest_of_the_best([len(graph.edges) for graph in graphs], valid_nlls)
    rows[chosen]["chosen"] = True
    return graphs[chosen], pd.DataFrame(rows)


def _sparsest_of_the_best(edge_counts: list[int], valid_nlls: list[Floats]) -> int:
    """Validation NLL alone would keep edges that gain nothing, so one standard error of the difference is a tie."""
    means = [nll.mean() for nll in valid_nlls]
    best = int(np.argmin(np.nan_to_num(means, nan=np.inf)))
    tied = [best]
    for trial, nll in enumerate(valid_nlls):
        excess = nll - valid_nlls[best]
        if excess.mean() <= excess.std() / math.sqrt(len(excess)):
            tied.append(trial)
    return min(tied, key=lambda trial: (edge_counts[trial], means[trial]))
