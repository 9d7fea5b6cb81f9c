"""The report as one HTML page, which loads nothing and runs nothing."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd

from bnflow_cli.reports.pictures import Picture
from bnflow_cli.reports.pivot import mean_text
from bnflow_cli.reports.sections import Section
from bnflow_cli.text import printable

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MEANINGS = {
    "nll": "negative log-likelihood of the test rows, in nats; lower is better. Each ± is the sd over seeds.",
    "nll_z": "the same for z-scored columns.",
    "neg_elbo": "the negative evidence lower bound.",
    "excess": "the loss less the true model's, on the same rows; 0 is perfect.",
    "gap": "the distance to the section's lowest loss, ± its standard error from the paired test rows and the seeds. "
    "A row is bold only if it beats every other beyond that noise, at 95%.",
    "inactive": "latents whose activity is 0.01 or less.",
    "converged": "test rows that invert to within 1e-4, each at its best step size.",
    "iters_max": "the iterations for each block that the slowest row needs.",
    "invert_ms": "the time to invert the rows.",
    "params": "unmasked parameters.",
    "seconds": "the training loop.",
    "paper": "the published figure for the column on its left: Mouton & Kroon (2023), or Wehenkel & Louppe's poster. "
    "It comes from other test rows, which alone moves it by about 0.05 (on protein, 0.3), and from other hardware.",
}
# The figures that follow the loss and the gap, with their decimal places. They are shown without their sd.
DECIMALS = {"inactive": 1, "converged": 1, "iters_max": 1, "invert_ms": 2, "params": 0, "seconds": 1}
PAGE = """<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style></head>
<body><h1>{title}</h1>
<p class="note">A bnflow report on {count}. Figures compare only within a section, whose runs share their rows, \
their task and the version of the code.</p>
<div class="scroll"><table class="text"><tr><th>section</th><th>lowest loss</th><th>verdict</th></tr>
{overview}</table></div>
{failures}{body}<h2>Columns</h2><dl>
{meanings}</dl></body></html>
"""


def _text(value: str) -> str:
    return escape(printable(value))


def _number(group: pd.Series, name: str) -> str:
    value = group[name]
    if pd.isna(value) or (name == "gap" and not value):
        return ""
    if name in ("paper_converged", "paper_iters_max"):
        return f"{value:.2f}".removesuffix(".00")
    if name.startswith("paper_"):
        return f"{value:.2f}"
    if name in DECIMALS:
        return f"{value:,.{DECIMALS[name]}f}"
    return mean_text(value, group["gap_se" if name == "gap" else f"{name}_sd"])


def _headings(section: Section) -> dict[str, str]:
    """Return the heading of each figure that the section has, with the paper's after ours."""
    headings: dict[str, str] = {}
    for name in (section.loss, section.measure, "gap", *DECIMALS):
        headings |= {name: name, f"paper_{name}": "paper"}
    filled = section.groups.dropna(axis="columns", how="all")
    return {name: heading for name, heading in headings.items() if name in filled}


def _table(section: Section) -> str:
    headings = _headings(section)
    styles = {name: ' class="paper"' if heading == "paper" else "" for name, heading in headings.items()}
    head = "".join(f"<th{styles[name]}>{heading}</th>" for name, heading in headings.items())
    rows = ""
    for _, group in section.groups.iterrows():
        label = _text(group["_label"])
        if group["status"] != "ok":
            note = f"{group['failed']} failed" if group["failed"] else "suspect: beats the true model"
            label += f' <span class="failed">({note})</span>'
        cells = "".join(f"<td{style}>{_number(group, name)}</td>" for name, style in styles.items())
        best = ' class="best"' if group["best"] else ""
        rows += f"<tr{best}><td>{label}</td><td>{group['seeds']}</td>{cells}</tr>\n"
    return f'<div class="scroll"><table class=""><tr><th>setting</th><th>seeds</th>{head}</tr>\n{rows}</table></div>\n'


def _verdict(leader: pd.Series, section: Section) -> str:
    """Say how sure it is that the group with the lowest loss is the best."""
    if leader["best"]:
        return "best, beyond noise"
    if leader["status"] != "ok":
        return "some of its runs failed" if leader["failed"] else "suspect"
    if len(section.scored) == 1:
        return "the only setting"
    if leader["gap"] > 0:
        return "a setting that is not shown is lower"
    return "one seed is too few to tell" if leader["seeds"] == 1 else "not clearly better than the next"


def _overview(section: Section) -> str:
    """Return the cells that give a section's lowest loss and the verdict on it."""
    if section.scored.empty:
        return f"<td></td><td>{'every run failed' if section.finished.empty else 'no test rows to rank by'}</td>"
    groups = (group for _, group in section.scored.iterrows())
    leader = min(groups, key=lambda group: (group["status"] == "suspect", group["_loss"]))
    lowest = f"{_text(leader['_label'])}: {section.measure} {_number(leader, section.measure)}"
    return f"<td>{lowest}</td><td>{_verdict(leader, section)}</td>"


def _image(picture: Picture) -> str:
    source = base64.b64encode(picture.content).decode()
    caption = _text(picture.caption)
    width = round(0.62 * int.from_bytes(picture.content[16:20]))  # a PNG's header holds its width
    image = f'<img src="data:image/png;base64,{source}" width="{max(280, width)}" alt="{caption}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>\n"


def page(title: str, sections: dict[Section, list[Picture]], damaged: Sequence[str]) -> bytes:
    """Return the page for these sections and their PNG pictures. `damaged` has a message for each damaged run."""
    overview = body = ""
    runs = []
    headings: set[str] = set()
    for number, (section, pictures) in enumerate(sections.items(), start=1):
        overview += f'<tr><td><a href="#s{number}">{_text(section.title)}</a></td>{_overview(section)}</tr>\n'
        body += f'<h2 id="s{number}">{_text(section.title)}</h2>\n{_table(section)}'
        body += f'<div class="figures">\n{"".join(map(_image, pictures))}</div>\n'
        runs += list(section.groups["_runs"].explode())
        headings.update(_headings(section).values())
    errors = [f"{run.folder.name}: {run.record.get('error')}" for run in runs if run.metrics["status"] != "ok"]
    failures = "".join(f"<li>{_text(error)}</li>\n" for error in (*errors, *damaged))
    return PAGE.format(
        policy=POLICY,
        title=_text(title),
        style=Path(__file__).with_suffix(".css").read_text(encoding="utf-8"),
        count="1 run" if len(runs) == 1 else f"{len(runs):,} runs",
        overview=overview,
        failures=f'<h2 class="failed">Failed runs</h2><ul>\n{failures}</ul>\n' if failures else "",
        body=body,
        meanings="".join(f"<dt>{name}</dt><dd>{_text(MEANINGS[name])}</dd>\n" for name in MEANINGS if name in headings),
    ).encode()
