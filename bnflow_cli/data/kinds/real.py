"""A real number."""

from dataclasses import dataclass
from typing import Self

from bnflow_cli.data.kinds.base import Abilities
from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.traits import Traits


@dataclass(frozen=True)
class Real(Number):
    """Any number. A column that no other kind suits is of this one."""

    kind = "real"
    precedence = 100

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits any numbers."""
        return True

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """Where it is stated, the model takes the column just as it is, ties and all."""
        return self if self.stated else super().with_support(traits, abilities)
