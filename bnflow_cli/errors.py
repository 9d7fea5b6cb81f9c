"""The two ways in which a job ends badly. Their messages are written for users."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or an option is wrong. The command exits 2."""


class RunFailed(RuntimeError):
    """The input was sound, but the computation gave no usable result. The command exits 1."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message: the nearest known name or, failing that, a short list."""
    names = sorted(known)
    folded = {other.casefold(): other for other in names}
    if close := get_close_matches(name.casefold(), folded, n=1):
        return f" Did you mean {folded[close[0]]!r}?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 12 else ""


def flag(name: object) -> str:
    """A keyword as the command line spells it."""
    return f"--{name}".replace("_", "-")
