"""One of some levels that have no order, which are words or codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bnflow_cli.data.censoring import Sides
from bnflow_cli.data.kinds.base import Abilities, Cells, Column, Encoded, Floats
from bnflow_cli.data.kinds.ordinal import MOST_INFERRED_LEVELS, MOST_LEVELS, Ordinal
from bnflow_cli.data.traits import Traits
from bnflow_cli.errors import InputError


def is_like_an_id(levels: int, rows: int) -> bool:
    """Say whether a column has too many levels for its rows, or for any model."""
    return levels > min(MOST_LEVELS, max(MOST_INFERRED_LEVELS, rows / 2))


@dataclass(frozen=True)
class Categorical(Ordinal):
    """If it is `exact`, the model sees the level's rank and has a softmax for it. Otherwise any order serves."""

    kind = "categorical"
    precedence = 90

    exact: bool = False

    @classmethod
    def suits(cls, traits: Traits) -> bool:
        """Numbers are never taken for codes unless that is stated."""
        return False

    def with_arguments(self, arguments: Sequence[str]) -> Self:
        """It takes none."""
        return Column.with_arguments(self, arguments)

    def with_support(self, traits: Traits, abilities: Abilities) -> Self:
        """Find the levels. Two of them need no softmax, as either order says the same."""
        levels = tuple(sorted(pd.unique(traits.values).tolist()))
        rows = len(traits.values)
        too_many = len(levels) > MOST_LEVELS if self.stated else is_like_an_id(len(levels), rows)
        if too_many and (abilities.softmax or traits.text):
            raise InputError(
                f"column {self.name!r} has {len(levels):,} levels in {rows:,} rows, like an id. "
                f"Remove the node from the graph, or merge its levels (the limit is {MOST_LEVELS})."
            )
        return replace(self, levels=levels, exact=abilities.softmax and len(levels) > 2)

    def with_range(self, training: Floats) -> Self:
        """Children read the rank, as a code's size means nothing."""
        column = super().with_range(training)
        count = len(self.levels)
        if self.exact:
            return column.on_ranks()
        return column if count == 2 else replace(column, readings=tuple(np.linspace(-1.5, 1.5, count).tolist()))

    def on_ranks(self) -> Self:
        """Return the column with a cell of width 1 round each rank."""
        ranks = tuple(map(float, range(len(self.levels))))
        borders = tuple(rank + 0.5 for rank in ranks[:-1])
        return replace(self, borders=borders, readings=ranks, ends=(-0.5, len(ranks) - 0.5))

    def with_ends(self, training: Floats) -> Self:
        """Ranks have their ends already."""
        return self if self.exact else super().with_ends(training)

    def encode(self, x: Floats, sides: Sides | None = None, closed: bool = False) -> Encoded:
        """The softmax gives the probability of an exact rank as it is."""
        if not self.exact or (sides is not None and sides.any()):
            return super().encode(x, sides, closed)
        ranks = self.warp(x)
        return Encoded(ranks, ranks, ranks, 0 * ranks)

    def present(self, x: Floats) -> Cells:
        """Words come as plain text."""
        cells = super().present(x)
        return pd.Series(cells).astype("str").array if self.text else cells

    @property
    def ordered(self) -> bool:
        """Its levels have no order."""
        return False

    @property
    def softmax(self) -> bool:
        """It is so if the rank is exact."""
        return self.exact

    @property
    def grades(self) -> tuple[float, ...]:
        """A softmax's levels are told apart anyway."""
        return () if self.exact else super().grades
