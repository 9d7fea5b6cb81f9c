"""Checking the value of an option, and naming the option in a message."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from bnflow_cli.errors import InputError, did_you_mean

Number = TypeVar("Number", int, float)
Item = TypeVar("Item")
Names = str | Iterable[str]


def as_keyword(name: str, value: object) -> str:
    """Write an option as a Python call does."""
    return f"`{name}`" if value is None else f"{name}={value!r}"


# The command line replaces this, so that its messages name flags.
spelling: Callable[[str, object], str] = as_keyword


def spell(name: str, value: object = None) -> str:
    """Name an option in a message as the user would write it. `name` and `value` are those of the Python call."""
    return spelling(name, value)


def check_choice(label: str, given: object, choices: Collection[str]) -> str:
    """Return `given` if it is one of the `choices`. `label` names the option in the message."""
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"{label}: unknown value {given!r}.{did_you_mean(str(given), choices)}")
    return given


def check_number(label: str, given: object, kind: type[Number] = int, low: float = 1, high: float = math.inf) -> Number:
    """Return `given`, which is a number or its text, if it is finite, of that `kind`, and from `low` to `high`."""
    try:
        number = math.nan if isinstance(given, bool) else float(given)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if low <= number <= high and math.isfinite(number) and kind(number) == number:
        return kind(number)
    what = "a whole number" if kind is int else "a number"
    upper = "up" if high == math.inf else f"to {high:,}"
    raise InputError(f"{label}: expected {what} from {low:,} {upper}, not {given!r}.")


def check_seed(given: object, name: str = "seed") -> int:
    """Return `given` if it can seed both numpy and torch."""
    return check_number(spell(name), given, int, 0, 2**32 - 1)


def parse_pair(label: str, text: str, at_first: bool = False) -> tuple[str, str]:
    """Cut NAME=VALUE at its last equals sign, since a column's name may hold one, or `at_first` if the value may."""
    name, _, value = text.partition("=") if at_first else text.rpartition("=")
    if not (name and value):
        raise InputError(f"{label} {text}: expected NAME=VALUE.")
    return name, value


def as_list(names: str | Iterable[Item] | None) -> list[str | Item]:
    """Return one name, several or none as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def as_names(given: Names | None) -> list[str]:
    """Return the names of some columns or nodes as texts, though pandas and networkx allow numbers too."""
    return [str(name) for name in as_list(given)]
