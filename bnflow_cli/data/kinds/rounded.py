"""A measurement that was rounded, as to one decimal or to the nearest half."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from bnflow_cli.data.kinds.base import Abilities
from bnflow_cli.data.kinds.number import Number
from bnflow_cli.data.traits import Traits
from bnflow_cli.errors import InputError
from bnflow_cli.options import check_number


@dataclass(frozen=True)
class Rounded(Number):
    """It is stated as `rounded:STEP`."""

    kind = "rounded"
    precedence = 30

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """It suits values that tie on a grid."""
        return traits.step > 0

    def with_arguments(self, arguments: Sequence[str]) -> Self:
        """The one argument is the step."""
        if len(arguments) != 1:
            raise InputError("write rounded:STEP, as in rounded:0.5.")
        return replace(self, step=check_number("the step", arguments[0], float, 1e-100, 1e100))

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """A stated step rounds any values that are finer."""
        if self.stated:
            traits = replace(traits, values=self._nearest(traits.values))
        return super().with_support(traits, abilities)
