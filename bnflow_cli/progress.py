"""Progress bars on stderr. They show only on a terminal, and only once the command line has asked."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

enabled = False


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1, note="")`."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda steps=1, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    label, remark = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), remark
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(description, total=total, note="")
        yield lambda steps=1, note="": bars.update(task, advance=steps, note=note)
