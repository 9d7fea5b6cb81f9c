import logging
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_list, as_runs
from bnflow_cli.errors import InputError, RunFailed, did_you_mean
from bnflow_cli.reports.summary import Summary
from bnflow_cli.store.runs import PathLike

Names = str | Iterable[str]
PLOT_FORMATS = ("png", "svg", "pdf")

log = logging.getLogger("bnflow")


def _names(given: Names) -> list[str]:
    return [name.strip() for own in as_list(given) for name in own.split(",")]


def _check_outputs(html: PathLike | None, plots: PathLike | None, plot_format: str) -> None:
    if plot_format not in PLOT_FORMATS:
        raise InputError(f"--plot-format: unknown value {plot_format!r}.{did_you_mean(plot_format, PLOT_FORMATS)}")
    if html is not None and (Path(html).suffix.lower() not in (".html", ".htm") or Path(html).is_dir()):
        raise InputError(f"--html {html}: expected the name of a file, ending in .html.")
    for option, given in (("--html", html), ("--plots", plots)):
        try:
            if given is not None:
                folder = Path(given) if option == "--plots" else Path(given).resolve().parent
                existing = (
                    next(own for own in (folder, *folder.parents) if own.exists()) if option == "--plots" else folder
                )
                tempfile.TemporaryFile(dir=existing).close()
        except OSError as error:
            raise InputError(f"{option} {given}: cannot write there ({error.strerror}).") from None


def _write(path: Path, content: bytes) -> None:
    """Whole, or not at all."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise RunFailed(f"{path}: could not write ({error.strerror}).") from None
    finally:
        draft.unlink(missing_ok=True)


def _draw(summary: Summary, html: PathLike | None, plots: PathLike | None, plot_format: str) -> None:
    from bnflow_cli.reports.page import page
    from bnflow_cli.reports.pictures import pictures
    from bnflow_cli.reports.sections import sections

    parts = sections(summary)
    kinds = {*["png"] * (html is not None), *[plot_format] * (plots is not None)}
    drawn = {kind: pictures(parts, kind) for kind in kinds}
    if html is not None:
        _write(Path(html).resolve(), page(Path(html).stem, parts, drawn["png"], summary.damaged))
        log.info("Wrote %s.", html)
    if plots is not None:
        files = [picture for own in drawn[plot_format] for picture in own]
        for picture in files:
            _write(Path(plots) / f"{picture.name}.{plot_format}", picture.content)
        log.info("Wrote %d figures to %s.", len(files), plots)


def report(
    runs: Runs | None = None,
    *,
    by: Names = (),
    where: Names = (),
    sort: Names = (),
    within: Names = (),
    pivot: Names = (),
    value: str | None = None,
    columns: Names = (),
    as_text: bool = False,
    html: PathLike | None = None,
    plots: PathLike | None = None,
    plot_format: str = "png",
    results: PathLike | None = None,
) -> pd.DataFrame:
    """The mean and sd over seeds, a row for each group of runs with the same settings. By default, of all runs.

    With `pivot`, each value of those settings has columns of its own; `as_text` joins them as "mean ± sd".
    """
    if value and not pivot:
        raise InputError("--value says which figure --pivot lays out, and there is no --pivot.")
    _check_outputs(html, plots, plot_format)
    summary = Summary.of(as_runs(runs, results), _names(by), as_list(where), _names(sort), _names(within))
    table = summary.pivoted(_names(pivot), value, as_text) if pivot and summary.groups else summary.table()
    for name in _names(columns):
        if name not in table:
            raise InputError(f"--columns {name}: the report has no such column.{did_you_mean(name, table.columns)}")
    if html is not None or plots is not None:
        _draw(summary, html, plots, plot_format)
    return table[list(dict.fromkeys([*_names(columns), "failed"]))] if columns else table
