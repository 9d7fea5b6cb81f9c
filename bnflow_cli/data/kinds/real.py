"""A real number, which the model takes as it is."""

from dataclasses import dataclass

from bnflow_cli.data.kinds.base import Column, Floats


@dataclass(frozen=True)
class Real(Column):
    """Any number. A column that no other kind suits is of this one."""

    kind = "real"
    precedence = 100

    @classmethod
    def suits(cls, values: Floats) -> bool:
        """It suits any values."""
        return True
