"""Learning one graph by either method, and measuring a density that follows it."""

import logging
import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.discovery.methods import POSTER_NORMALIZERS, USUAL_MAX_PARENTS, edge_penalty
from bnflow_cli.discovery.mixtures import MixtureDensity
from bnflow_cli.discovery.poster import poster
from bnflow_cli.discovery.prior import PriorEdges
from bnflow_cli.discovery.problem import DECAY_TIMES_ROWS, EdgeMasks
from bnflow_cli.discovery.search import search
from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.models.randomness import seeded
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.loop import Trainer, torch_threads
from bnflow_cli.training.schedules import Cosine, usual_epochs
from bnflow_cli.training.settings import Learning
from bnflow_cli.training.update import Trainable

# The methods make a fixed number of updates, which could not use more rows than this.
MOST_LEARNING_ROWS = 100_000
MEASURING_UPDATES = 1_000
MEASURING_BATCH = 200
MEASURING_RATE = 0.01


@dataclass(frozen=True)
class Learner:
    """Learns graphs from `train` and `valid`, which are the complete rows of `data` in the data's units.

    It uses one thread, as the products are too small for more, and so gives one answer on any number of cores.
    """

    data: Dataset
    prior: PriorEdges
    train: Floats
    valid: Floats

    @property
    def row_count(self) -> int:
        """The number of rows to learn from."""
        return len(self.train) + len(self.valid)

    def penalty(self, how: Learning) -> float:
        """Return the penalty on edges that serves for these rows."""
        return edge_penalty(how, self.row_count, self.train.shape[1])

    def graph(self, how: Learning, seed: int) -> Dag:
        """Learn a graph."""
        with seeded(seed), torch_threads(1):
            return self._find(how)[0]

    def measured_graph(self, how: Learning, seed: int) -> tuple[Dag, dict[str, Floats]]:
        """Learn a graph. Return it with each row's NLL in the data's units, under "valid" and "test"."""
        with seeded(seed), torch_threads(1):
            graph, density, train = self._find(how)
            return graph, self._measure(density, train)

    def _matrix(self, edges: Set[Edge]) -> Tensor:
        names = self.data.columns.names
        return torch.tensor([[(parent, child) in edges for parent in names] for child in names])

    def _find(self, how: Learning) -> tuple[Dag, Trainable, Batch]:
        """Return the graph, a density that follows it, and rows in the model's units to train that on."""
        allowed = ~self._matrix(self.prior.forbidden).fill_diagonal_(True)
        masks = EdgeMasks(self._matrix(self.prior.required), allowed, self._matrix(self.prior.start))
        # The poster's networks never train on the first rows, so the validation rows go there.
        rows = torch.cat([_shuffled(self.valid, MOST_LEARNING_ROWS // 8), _shuffled(self.train)])
        cells = Batch.of(self.data.parts["train"].cells)
        train = cells[torch.randperm(len(cells))[:MOST_LEARNING_ROWS]]
        density: Trainable
        if how.learn == "poster":
            normalizer = how.normalizer or POSTER_NORMALIZERS[0]
            matrix, density = poster(rows, masks, self.penalty(how), normalizer, how.effort)
        else:
            matrix = search(rows, masks, self.penalty(how), how.max_parents or USUAL_MAX_PARENTS)
            density = MixtureDensity(matrix, train.values)
        names = self.data.columns.names
        edges = [(names[parent], names[child]) for child, parent in matrix.nonzero().tolist()]
        return Dag.from_edges(edges, names, self.data.spec.dag.latent), density, train

    def _measure(self, density: Trainable, train: Batch) -> dict[str, Floats]:
        held_out = {name: self.data.parts[name] for name in ("valid", "test")}
        epochs = usual_epochs(MEASURING_UPDATES, math.ceil(len(train) / MEASURING_BATCH))
        schedule = Cosine(MEASURING_RATE, epochs)
        trainer = Trainer(density, schedule, MEASURING_BATCH, DECAY_TIMES_ROWS / len(train), label="measuring")
        # Even cells with no width are given, so that a seed's random numbers do not depend on the columns' kinds.
        cells = Batch(train.values, None, *train.bounds())
        try:
            trainer.run(cells, Batch(_shuffled(held_out["valid"].rows, 5 * MEASURING_BATCH)))
        except RunFailed:
            logging.getLogger("bnflow").warning("The graph has no finite NLL. Check the table for wild values.")
            return {name: np.full(len(part.rows), np.nan) for name, part in held_out.items()}
        return {
            name: density.evaluate(density.row_losses, Batch(torch.from_numpy(part.rows))).numpy() - part.log_jacobian
            for name, part in held_out.items()
        }


def _shuffled(rows: np.ndarray, most: int = MOST_LEARNING_ROWS) -> Tensor:
    return torch.from_numpy(rows[torch.randperm(len(rows))[:most].numpy()])
