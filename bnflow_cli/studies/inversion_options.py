"""The options of an inversion study, and the columns of its table. Nothing here imports torch."""

from typing import NamedTuple

from bnflow_cli.errors import InputError
from bnflow_cli.options import Names, as_list, check_choice, check_number, spell
from bnflow_cli.ranges import Numbers, parse_range

INVERSES = ("newton", "banach", "exact")
MOST_ALPHAS = 200
INVERT = {
    **dict.fromkeys(("run", "model", "method"), "str"),
    "alpha": "float64",
    **dict.fromkeys(("rows", "converged", "iters_min", "iters_max"), "Int64"),
    **dict.fromkeys(("max_error", "ms"), "float64"),
}


class InversionOptions(NamedTuple):
    """With no methods, a study takes the flow's first."""

    methods: list[str]
    alphas: list[float]
    rows: int


def check_options(method: Names | None, alpha: Numbers | None, rows: object = 100) -> InversionOptions:
    """Check the methods, Newton's step sizes and the number of rows."""
    names = dict.fromkeys(name for text in as_list(method or None) for name in text.split(","))
    methods = [check_choice(spell("method"), name, INVERSES) for name in names]
    alphas = parse_range(1.0 if alpha is None else alpha, spell("alpha"), step="0.1")
    if not all(0 < value < 2 for value in alphas):
        raise InputError(f"{spell('alpha', alpha)}: a step size must lie between 0 and 2, ends excluded.")
    if len(alphas) > MOST_ALPHAS:
        raise InputError(f"{spell('alpha')}: that is {len(alphas):,} step sizes, and the most is {MOST_ALPHAS}.")
    if methods and "newton" not in methods and alphas != [1.0]:
        raise InputError(f"{spell('alpha', alpha)}: only {spell('method', 'newton')} has a step size.")
    return InversionOptions(methods, alphas, check_number(spell("rows"), rows))
