"""What `choose` does: it settles some axes of a grid by validation loss.

Points that differ only on those axes are candidates in one contest.
"""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from bnflow_cli.errors import InputError
from bnflow_cli.store.identity import Planned
from bnflow_cli.sweeps.grid import Cell
from bnflow_cli.sweeps.keys import NEVER_CHOSEN


def _shared_keys(cells: Sequence[Cell]) -> set[str]:
    """Return the keys that take the same values for every model."""
    settings: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for cell in cells:
        settings[cell.options["model"]].update((key, repr(value)) for key, value in cell.options.items())
    somewhere = set.union(*settings.values())
    everywhere = set.intersection(*settings.values())
    return {key for key, _ in everywhere} - {key for key, _ in somewhere - everywhere}


def contests(cells: Sequence[Cell]) -> list[str]:
    """Name each point's contest. If the model is chosen, each model's own options are chosen with it."""
    parts = {cell.part for cell in cells}
    shared = {part: _shared_keys([cell for cell in cells if cell.part == part]) for part in parts}
    names = []
    for cell in cells:
        fixed = cell.options.keys() - cell.directions.choose
        if "model" in cell.directions.choose:
            fixed &= {*NEVER_CHOSEN, *shared[cell.part]}
        names.append(repr([cell.part, *((key, cell.options[key]) for key in sorted(fixed))]))
    return names


def check_comparable(one: Planned, other: Planned) -> None:
    """Refuse two candidates whose validation losses would not compare."""
    settings = other.settings
    if settings.all_rows and not settings.entry.updates:
        raise InputError(f"choose: on all rows, {settings.model} holds none out, and so has no validation loss.")
    same_columns = one.data.columns.names == other.data.columns.names
    if not same_columns or len(one.data.splits.valid) != len(other.data.splits.valid):
        raise InputError(
            f"choose: {one.settings.model} and {settings.model} validate on different rows or columns, "
            "so their losses do not compare."
        )


def winner(losses: Mapping[str, Sequence[object]]) -> str:
    """Return the candidate with the fewest failed seeds, which have no loss, and then the lowest mean loss."""

    def standing(candidate: str) -> tuple[int, float]:
        known = [loss for loss in losses[candidate] if isinstance(loss, float)]
        return len(losses[candidate]) - len(known), statistics.fmean(known or [0])

    return min(losses, key=standing)
