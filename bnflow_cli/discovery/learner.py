"""Learning one graph by either method, and measuring a density that follows it."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.discovery.edges import Known
from bnflow_cli.discovery.mixtures import MixtureDensity
from bnflow_cli.discovery.poster import poster
from bnflow_cli.discovery.problem import DECAY, Knowledge, Scorer
from bnflow_cli.discovery.search import search
from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.dag import Edge
from bnflow_cli.training.loop import History, fit, seeded, torch_threads
from bnflow_cli.training.schedules import make_schedule

# The methods make a fixed number of updates, which could not use more rows than this.
MOST_ROWS = 100_000
UPDATES, BATCH, RATE = 1_000, 200, 0.01  # of the density that is measured


@dataclass(frozen=True)
class Learner:
    """`train` and `valid` are in the data's units. `encoded` has those two and the test rows in the model's."""

    names: Sequence[str]
    known: Known
    train: np.ndarray
    valid: np.ndarray
    encoded: Mapping[str, np.ndarray]
    cell_widths: np.ndarray

    def _matrix(self, edges: Collection[Edge]) -> Tensor:
        return torch.tensor([[(parent, child) in edges for parent in self.names] for child in self.names])

    def _find(
        self, method: str, penalty: float, normalizer: str, max_parents: int, effort: float = 1.0
    ) -> tuple[list[Edge], Scorer, Tensor]:
        """The edges, a density that follows them, and rows to train it on."""
        allowed = ~self._matrix(self.known.forbidden).fill_diagonal_(True)
        knowledge = Knowledge(self._matrix(self.known.required), allowed, self._matrix(self.known.start))
        # The poster's networks never train on the first rows, so the validation rows go there.
        rows = torch.cat([_some(self.valid, MOST_ROWS // 8), _some(self.train, MOST_ROWS)])
        train = _some(self.encoded["train"], MOST_ROWS)
        density: Scorer
        if method == "poster":
            graph, density = poster(rows, knowledge, penalty, normalizer, effort)
        else:
            graph = search(rows, knowledge, penalty, max_parents)
            density = MixtureDensity(graph, train)
        edges = sorted((self.names[parent], self.names[child]) for child, parent in graph.nonzero().tolist())
        return edges, density, train

    def edges(self, seed: int, *options: Any) -> list[Edge]:
        with _repeatable(seed):
            return self._find(*options)[0]

    def learn(self, seed: int, *options: Any) -> tuple[list[Edge], dict[str, np.ndarray]]:
        """The edges, and the NLL of each validation and test row in the model's units."""
        with _repeatable(seed):
            edges, density, train = self._find(*options)
            return edges, self._measure(density, train)

    def _measure(self, density: Scorer, train: Tensor) -> dict[str, np.ndarray]:
        held_out = {part: torch.from_numpy(self.encoded[part]) for part in ("valid", "test")}
        schedule = make_schedule("cosine", RATE, None, None, math.ceil(len(train) / BATCH), UPDATES)
        widths, valid = train.new_tensor(self.cell_widths), _some(self.encoded["valid"], 5 * BATCH)
        try:
            fit(density, train, valid, widths, schedule, BATCH, DECAY / len(train), History(), "measuring")
        except RunFailed:
            logging.getLogger("bnflow").warning("The graph has no finite NLL. Check the table for wild values.")
            return {part: np.full(len(rows), np.nan) for part, rows in held_out.items()}
        return {part: density.evaluate(density.loss, rows).numpy() for part, rows in held_out.items()}


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """The products are too small for threads, and one thread gives one answer on any number of cores."""
    with seeded(seed, torch.device("cpu")), torch_threads(1):
        yield


def _some(rows: np.ndarray, most: int) -> Tensor:
    return torch.from_numpy(rows[torch.randperm(len(rows))[:most].numpy()])
