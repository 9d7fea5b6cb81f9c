"""A number of which several rows share one value, such as daily rain."""

from dataclasses import dataclass

import numpy as np

from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.traits import Traits


@dataclass(frozen=True)
class Spiked(Number):
    """Each such value has a probability, where the other values have a density."""

    kind = "spiked"
    precedence = 40

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits values that tie at either end, or heap anywhere."""
        ends = (traits.values.min(), traits.values.max())
        return len(traits.heaps(0).values) > 0 or any(np.count_nonzero(traits.values == end) > 1 for end in ends)
