"""The methods of learning a graph, and their options. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import replace

from bnflow_cli.errors import InputError
from bnflow_cli.options import check_choice, check_number, spell
from bnflow_cli.ranges import Numbers, parse_range
from bnflow_cli.training.settings import Learning

# Each method's options. The first is its penalty on edges.
METHOD_OPTIONS = {"search": ("min_gain", "max_parents"), "poster": ("l1", "normalizer")}
POSTER_NORMALIZERS = ("monotonic", "affine", "spline")
USUAL_MIN_GAIN = 0.01
USUAL_MAX_PARENTS = 8
HIGHEST_PENALTY = 1_000_000
FEWEST_LEARNING_ROWS = 20
MOST_COLUMNS = 200


def make_learning(given: Mapping[str, object], method_key: str = "learn") -> Learning:
    """Check and convert values, or their texts, for the fields of `Learning`. None counts as not given.

    `method_key` is the key under which the caller's users name the method.
    """
    options = {name: value for name, value in given.items() if value is not None}
    method = check_choice(spell(method_key), options.pop(method_key, "search"), METHOD_OPTIONS)
    for other, names in METHOD_OPTIONS.items():
        for name in names:
            if name in options and other != method:
                raise InputError(f"{spell(name)} belongs to {spell(method_key, other)}, and the method is {method}.")
    checked = {name: _checked(name, value) for name, value in options.items()}
    return replace(Learning(method), **checked)  # type: ignore[arg-type]


def _checked(name: str, value: object) -> float | str:
    label = spell(name)
    if name == "normalizer":
        return check_choice(label, value, POSTER_NORMALIZERS)
    if name == "max_parents":
        return check_number(label, value)
    if name == "effort":
        return check_number(label, value, float, 1e-6, 1)
    check_choice("the options of learning", name, ("min_gain", "l1"))
    return check_number(label, value, float, 0, HIGHEST_PENALTY)


def learning_trials(method: str, **options: Numbers | None) -> list[Learning]:
    """Check the options of `learn`, and return a `Learning` for each value of the penalty, which may be a range."""
    penalty = METHOD_OPTIONS[check_choice(spell("method"), method, METHOD_OPTIONS)][0]
    given = options[penalty]
    step = "1" if penalty == "l1" else "0.01"
    values = [None] if given is None else parse_range(given, spell(penalty), step)
    return [make_learning({**options, "method": method, penalty: value}, "method") for value in values]


def edge_penalty(how: Learning, rows: int, columns: int) -> float:
    """Return the method's penalty on edges, which is the usual one for such a table if none was given."""
    if how.learn == "search":
        return USUAL_MIN_GAIN if how.min_gain is None else how.min_gain
    # l1 weighs the mean of A, so the same price for each edge grows with the columns squared.
    return round(columns**2 * (0.03 + 20 / rows), 2) if how.l1 is None else how.l1
