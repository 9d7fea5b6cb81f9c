"""The two ways in which a job ends badly. Their messages are written for users."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file or an option is wrong. The command exits 2."""


class RunFailed(RuntimeError):
    """The input was sound, but the computation gave no usable result. The command exits 1."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of an InputError that is raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence to append to a message, with the nearest known name or else a short list of them."""
    names = sorted(known)
    folded = {other.casefold(): other for other in names}
    close = get_close_matches(name.casefold(), folded, n=1)
    if close:
        return f" Did you mean {folded[close[0]]!r}?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 12 else ""


def listed(names: Sequence[str], most: int = 8) -> str:
    """Quote the first few names for a message, and count the others."""
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
