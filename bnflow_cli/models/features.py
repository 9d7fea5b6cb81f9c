"""A node's parents as a network reads them."""

import torch
from torch import Tensor, nn

from bnflow_cli.models.wiring import Wiring


class Features(nn.Module):
    """The features are every node's reading, and then an indicator for each level of the nodes that have levels.

    Attributes:
        read_by: The features of each node's parents.
        linear_in: Those of them that a linear model needs, which leaves out the indicators of ordered levels.
    """

    owners: Tensor
    levels: Tensor

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        owners: list[int] = []
        levels: list[float] = []
        of_node = {}
        linear = {}
        for node in range(wiring.size + wiring.context):
            own = wiring.readings.get(node, ())
            indicators = tuple(wiring.size + wiring.context + len(owners) + k for k in range(len(own)))
            owners += [node] * len(own)
            levels += own
            unordered = node in wiring.unordered and own
            of_node[node] = indicators if unordered else (node, *indicators)
            linear[node] = indicators if unordered else (node,)
        self.count = wiring.size + wiring.context + len(owners)
        self.has_indicators = bool(owners)
        self.read_by = [tuple(i for parent in parents for i in of_node[parent]) for parents in wiring.parents]
        self.linear_in = [tuple(i for parent in parents for i in linear[parent]) for parents in wiring.parents]
        self.register_buffer("owners", torch.tensor(owners, dtype=torch.long), persistent=False)
        self.register_buffer("levels", torch.tensor(levels), persistent=False)

    def forward(self, readings: Tensor) -> Tensor:
        """Return the features."""
        if not self.has_indicators:
            return readings
        return torch.cat([readings, readings.index_select(1, self.owners) == self.levels], 1)
