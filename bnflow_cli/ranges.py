"""Lists of numbers as options give them: `3`, `0,2`, `0:4`, `0.1:1.9:0.2`. A range includes both ends."""

from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from itertools import islice

from bnflow_cli.errors import InputError
from bnflow_cli.options import check_number, spell

MOST_VALUES = 10_000
LARGEST = 1e100

Numbers = str | float | Iterable[float]


def parse_range(given: Numbers, option: str, step: str = "1") -> list[float]:
    """Return the values of a text, a number or an iterable of those, in order and each once.

    `option` is the label for messages, and `step` serves for a range that gives none.
    """
    values = list(islice(_values(given, option, step), MOST_VALUES + 1))
    if not values:
        raise InputError(f"{option}: expected at least one number.")
    if len(values) > MOST_VALUES:
        raise InputError(f"{option} {given!s:.60}: that is more than {MOST_VALUES:,} values.")
    return list(dict.fromkeys(values))


def _values(given: Numbers, option: str, step: str) -> Iterator[float]:
    if isinstance(given, str):
        for part in given.split(","):
            yield from _range(part, f"{option} {given}", step)
    elif isinstance(given, Iterable) and getattr(given, "ndim", None) != 0:  # an array with no axis is one number
        for item in given:
            yield from _values(item, option, step)
    else:
        yield check_number(option, given, float, -LARGEST, LARGEST)


def _range(text: str, label: str, step: str) -> Iterator[float]:
    """Read A, A:B or A:B:STEP. The arithmetic is decimal, so that 0.1:0.3 ends at 0.3."""
    try:
        numbers = [Decimal(number) for number in text.split(":")]
    except InvalidOperation:
        numbers = []
    if not 1 <= len(numbers) <= 3 or not all(n.is_finite() and abs(n.adjusted()) < 100 for n in numbers):
        raise InputError(f"{label}: expected a number, a list A,B,C, or a range A:B or A:B:STEP.")
    first = numbers[0]
    last = numbers[1] if len(numbers) > 1 else first
    stride = numbers[2] if len(numbers) > 2 else Decimal(step)
    if last < first or stride <= 0:
        raise InputError(f"{label}: a range must run upwards, by a positive step.")
    for count in range(int((last - first) / stride) + 1):
        yield float(first + count * stride)


def parse_seeds(given: Numbers, option: str | None = None) -> list[int]:
    """Return the seeds in a range. `option` is the label for messages, by default that of `seed`."""
    option = option or spell("seed")
    values = parse_range(given, option)
    if not all(value.is_integer() and 0 <= value < 2**32 for value in values):
        raise InputError(f"{option} {given}: a seed is a whole number from 0 to {2**32 - 1}.")
    return [int(value) for value in values]
