"""The grid of one model in one part of a recipe."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.models.entry import Model
from bnflow_cli.options import check_choice
from bnflow_cli.ranges import parse_seeds
from bnflow_cli.sweeps.keys import FOLLOW_UPS, LEARNING, NEVER_CHOSEN, Override, as_mapping, as_texts, axis, uses


class Directions(NamedTuple):
    """The keys that say what to do with a grid, and are no options of its runs."""

    choose: list[str]
    then: dict[str, dict[str, object]]  # each follow-up's options
    supply: str | None
    optional: bool


class Cell(NamedTuple):
    """One point of a grid, with all its seeds."""

    part: str
    options: dict[str, Any]  # each key has a type of its own, and None leaves its default
    seeds: list[int]
    directions: Directions


def _pop_directions(options: dict[str, object]) -> Directions:
    choose = [key.replace("-", "_") for key in _pop_texts(options, "choose")]
    then = options.pop("then", None) or {}
    if not isinstance(then, dict):
        then = dict.fromkeys(as_texts(then, "then"))
    supply = _pop_texts(options, "supply")
    optional = check_choice("optional", ",".join(_pop_texts(options, "optional")) or "false", ("true", "false"))
    for key in choose:
        if key in NEVER_CHOSEN:
            raise InputError(f"choose: validation losses do not compare across {key!r}.")
        if key not in options:
            raise InputError(f"choose: {key!r} has no values to choose among.{did_you_mean(key, options)}")
    follow_ups = {name: as_mapping(given, f"then: {name}") for name, given in then.items()}
    return Directions(choose, follow_ups, ",".join(supply) or None, optional == "true")


def _pop_texts(options: dict[str, object], key: str) -> list[str]:
    given = options.pop(key, None)
    return as_texts(given, key) if given else []


@dataclass(frozen=True)
class Grid:
    """Every combination of the values on the axes, with every seed."""

    part: str
    axes: dict[str, list[object]]
    seeds: list[int]
    directions: Directions
    overridden: set[str]  # the keys of the overrides that reached it

    @classmethod
    def of(cls, part: str, entry: Model, written: Mapping[str, object], overrides: Sequence[Override]) -> "Grid":
        """Return the grid that a recipe writes for a model, with those overrides that the model uses."""
        options = dict(written)
        overridden = set()
        # The task and the structure decide which other keys are used.
        for override in sorted(overrides, key=lambda override: override.name not in ("task", "structure")):
            if uses(entry, override.name, options):
                options[override.name] = override.value
                overridden.add(override.key)
        options["model"] = entry.name
        learning = options.keys() & LEARNING
        if learning and not uses(entry, "learn", options):
            raise InputError(f"{min(learning)} needs 'structure: learned'.")
        seeds = parse_seeds(",".join(as_texts(options.pop("seed", 0), "seed")), "seed")
        directions = _pop_directions(options)
        for override, name in product(overrides, directions.then):
            if override.name in FOLLOW_UPS.get(name, ()):
                directions.then[name][override.name] = override.value
                overridden.add(override.key)
        axes = {key: axis(entry, key, given) for key, given in options.items()}
        return cls(part, axes, seeds, directions, overridden)

    @property
    def size(self) -> int:
        """The number of runs."""
        return len(self.seeds) * math.prod(map(len, self.axes.values()))

    def cells(self) -> Iterator[Cell]:
        """Yield each point. Where the task is an axis, only the points for inference are tempered."""
        for values in product(*self.axes.values()):
            options = dict(zip(self.axes, values, strict=True))
            if "inference" in self.axes.get("task", ()) and options["task"] != "inference":
                options.pop("tempering", None)
            yield Cell(self.part, options, self.seeds, self.directions)
