"""Progress bars on stderr. They show only on a terminal, and only once the command line has asked."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

enabled = False


class Advance(Protocol):
    """This moves a bar on by `steps`, and shows `note` beside it."""

    def __call__(self, steps: int = 1, note: str = "") -> None:
        """Move the bar."""


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Advance]:
    """Show a bar of `total` steps while the block runs, and yield the function that moves it."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda steps=1, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(description, total=total, note="")
        yield lambda steps=1, note="": bars.update(task, advance=steps, note=note)
