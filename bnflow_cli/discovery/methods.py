"""The methods of learning a graph, and their options. Nothing here imports torch."""

from typing import Any

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.options import spell
from bnflow_cli.ranges import parse_range

# Each method's options. The first is its penalty on edges.
METHODS = {"search": ("min_gain", "max_parents"), "poster": ("l1", "normalizer")}
NORMALIZERS = ("monotonic", "affine", "spline")
MIN_GAIN, MAX_PARENTS = 0.01, 8
FEWEST_ROWS, MOST_COLUMNS = 20, 200


def given_penalties(method: str, options: dict[str, Any]) -> list[float]:
    """Check the method's options, and give the values of its penalty, if any were given."""
    if method not in METHODS:
        raise InputError(f"--method: unknown value {method!r}.{did_you_mean(method, METHODS)}")
    for name, value in options.items():
        if value is not None and name not in METHODS[method]:
            other = next(other for other in METHODS if other != method)
            raise InputError(f"{spell(name)} belongs to --method {other}, and the method is {method}.")
    if (normalizer := options["normalizer"]) not in (None, *NORMALIZERS):
        raise InputError(f"--normalizer: unknown value {normalizer!r}.{did_you_mean(normalizer, NORMALIZERS)}")
    if options["max_parents"] is not None and options["max_parents"] < 1:
        raise InputError(f"--max-parents must be 1 or more, not {options['max_parents']}.")
    name = METHODS[method][0]
    if options[name] is None:
        return []
    values = parse_range(options[name], spell(name), step="1" if name == "l1" else "0.01")
    if not 0 <= min(values) <= max(values) <= 1e6:
        raise InputError(f"{spell(name)} {options[name]}: expected values from 0 to 1,000,000.")
    return values


def usual_penalty(method: str, rows: int, size: int) -> float:
    """l1 weighs the mean of A, so the same price for each edge grows with the columns squared."""
    return MIN_GAIN if method == "search" else round(size**2 * (0.03 + 20 / rows), 2)
