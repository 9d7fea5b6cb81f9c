"""Lists of numbers as options give them: `3`, `0,2`, `0:4`, `0.1:1.9:0.2`. A range includes both ends."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

from bnflow_cli.errors import InputError

MOST_VALUES = 10_000

Numbers = str | float | Iterable[float]


def parse_range(given: Numbers, option: str, step: str = "1") -> list[float]:
    """The values in order, each once. The arithmetic is decimal, so that 0.1:0.3 ends at 0.3."""
    text = given if isinstance(given, str) else ",".join(map(str, given if isinstance(given, Iterable) else [given]))
    values: list[float] = []
    for part in text.split(","):
        try:
            numbers = [Decimal(number) for number in part.split(":")]
        except InvalidOperation:
            numbers = []
        if not 1 <= len(numbers) <= 3 or not all(n.is_finite() and abs(n.adjusted()) < 100 for n in numbers):
            raise InputError(f"{option} {text}: expected a number, a list A,B,C, or a range A:B or A:B:STEP.")
        first, last = numbers[0], numbers[min(1, len(numbers) - 1)]
        stride = numbers[2] if len(numbers) == 3 else Decimal(step)
        if last < first or stride <= 0:
            raise InputError(f"{option} {text}: a range must run upwards, by a positive step.")
        count = int((last - first) / stride) + 1
        if len(values) + count > MOST_VALUES:
            raise InputError(f"{option} {text}: that is more than {MOST_VALUES:,} values.")
        values += [float(first + k * stride) for k in range(count)]
    return list(dict.fromkeys(values))


def parse_seeds(given: Numbers, option: str = "--seed") -> list[int]:
    values = parse_range(given, option)
    if not all(value.is_integer() and 0 <= value < 2**32 for value in values):
        raise InputError(f"{option} {given}: a seed is a whole number from 0 to {2**32 - 1}.")
    return [int(value) for value in values]
