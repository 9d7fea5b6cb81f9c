"""Writing a report's page and figures. matplotlib is imported only once there is something to draw."""

import logging
import re
from collections import Counter
from functools import cache, partial
from pathlib import Path

from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike, check_writable, write_files
from bnflow_cli.options import check_choice, spell
from bnflow_cli.reports.sections import sections
from bnflow_cli.reports.summary import Summary

log = logging.getLogger("bnflow")


def check_outputs(html: PathLike | None, plots: PathLike | None, plot_format: str) -> None:
    """Refuse, before any run is read, a page or a folder of figures that could not be written."""
    check_choice(spell("plot_format"), plot_format, ("png", "svg", "pdf"))
    if html is not None:
        label = spell("html", str(html))
        folder = Path(html).resolve().parent
        if Path(html).suffix.lower() not in (".html", ".htm") or Path(html).is_dir():
            raise InputError(f"{label}: expected the name of a file, ending in .html.")
        if not folder.exists():
            raise InputError(f"{label}: cannot write there (No such file or directory).")
        check_writable(label, folder)
    if plots is not None:
        check_writable(spell("plots", str(plots)), Path(plots))


def _file_stem(title: str) -> str:
    short = re.sub(r",(?=\d)| training| rows", "", title.lower())
    return re.sub(r"[^a-z0-9]+", "-", short).strip("-")[:80]


def write_outputs(summary: Summary, html: PathLike | None, plots: PathLike | None, plot_format: str) -> None:
    """Write the page to the file `html` and the figures to the folder `plots`, where these are given."""
    from bnflow_cli.reports.page import page
    from bnflow_cli.reports.pictures import pictures

    drawn = cache(partial(pictures, sections(summary)))
    if html is not None:
        path = Path(html).resolve()
        write_files(path.parent, {path.name: page(Path(html).stem, drawn("png"), summary.damaged)})
        log.info("Wrote %s.", html)
    if plots is not None:
        files = {}
        uses: Counter[str] = Counter()
        for section, figures in drawn(plot_format).items():
            for figure in figures:
                name = f"{_file_stem(section.title)}-{figure.name}"
                uses[name] += 1
                files[f"{name}{uses[name] if uses[name] > 1 else ''}.{plot_format}"] = figure.content
        write_files(Path(plots), files)
        log.info("Wrote %d figures to %s.", len(files), plots)
