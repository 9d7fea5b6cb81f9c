"""A number that stays within bounds, such as a share or a percentage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bnflow_cli.data.kinds.base import Floats, Mask
from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.traits import Traits
from bnflow_cli.errors import InputError


@dataclass(frozen=True)
class Bounded(Number):
    """It is stated as `bounded:LOW:HIGH`, where either may be left empty."""

    kind = "bounded"
    precedence = 60

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits values that come close to 0 or to a power of ten, and never pass it."""
        return traits.floor(0) is not None or traits.ceiling(0) is not None

    def with_arguments(self, arguments: Sequence[str]) -> Self:
        """The arguments are the bounds."""
        bounds = [parse_number(text) for text in arguments]
        if len(bounds) != 2 or bounds[0] is None or bounds[1] is None or bounds[0] >= bounds[1]:
            raise InputError("write bounded:LOW:HIGH, as in bounded:0:100. Either number may be left out.")
        floor, ceiling = (bound if bound is not None and np.isfinite(bound) else None for bound in bounds)
        return replace(self, floor=floor, ceiling=ceiling)

    def support(self, x: Floats) -> tuple[Mask | bool, str]:
        """No value may pass a stated bound."""
        if not self.stated:
            return super().support(x)
        floor, ceiling = np.where(self.firm, self._bounds, (-np.inf, np.inf))
        return (x >= floor) & (x <= ceiling), f"is not from {floor:.15g} to {ceiling:.15g}"
