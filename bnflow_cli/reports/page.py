"""The report as one HTML page, which loads nothing and runs nothing."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from bnflow_cli.reports.groups import Group
from bnflow_cli.reports.pictures import Picture
from bnflow_cli.reports.sections import Section
from bnflow_cli.reports.summary import cell_text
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


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _cell(group: Group, name: str) -> str:
    value = group.get(name)
    if value is None or (name == "gap" and not value):
        return ""
    if name.startswith("paper_"):
        return f"{value:.2f}".removesuffix(".00") if name in ("paper_converged", "paper_iters_max") else f"{value:.2f}"
    if name in ("params", "seconds", "inactive", "converged", "iters_max", "invert_ms"):
        return f"{value:,.{0 if name == 'params' else 2 if name == 'invert_ms' else 1}f}"
    return cell_text(value, group.get("gap_se" if name == "gap" else f"{name}_sd"))


def _columns(section: Section) -> list[str]:
    loss = section.groups[0].loss
    names = dict.fromkeys([loss, section.measure, "gap", *list(MEANINGS)[5:-1]])
    both = (own for name in names for own in (name, f"paper_{name}"))
    return [name for name in both if any(group.get(name) is not None for group in section.groups)]


def _table(head: Iterable[str], rows: Iterable[str], style: str = "") -> str:
    return f'<div class="scroll"><table class="{style}"><tr>{"".join(head)}</tr>\n{"".join(rows)}</table></div>'


def _figures(section: Section) -> str:
    columns, rows = _columns(section), []
    styles = {name: ' class="paper"' * name.startswith("paper_") for name in columns}
    for group in section.groups:
        status = group.row["status"]
        note = f"{group.row['failed']} failed" if status == "failed" else "suspect: beats the true model"
        label = _text(section.label[group]) + f' <span class="failed">({note})</span>' * (status != "ok")
        cells = "".join(f"<td{styles[name]}>{_cell(group, name)}</td>" for name in columns)
        best = ' class="best"' * group.row["best"]
        rows.append(f"<tr{best}><td>{label}</td><td>{group.row['seeds']}</td>{cells}</tr>\n")
    head = (f"<th{styles[name]}>{'paper' if styles[name] else name}</th>" for name in columns)
    return _table(["<th>setting</th><th>seeds</th>", *head], rows)


def _verdict(section: Section) -> tuple[str, str]:
    """The lowest loss, and what can be said of it."""
    if not section.done:
        return "", "every run failed"
    sound = [group for group in section.done if group.row["status"] != "suspect"] or section.done
    leader, name = min(sound, key=lambda group: group.get(group.loss)), section.measure
    lowest = f"{section.label[leader]}: {name} {_cell(leader, name)}"
    if leader.row["best"]:
        return lowest, "best, beyond noise"
    if leader.row["status"] != "ok" or len(section.done) == 1:
        return lowest, {"ok": "the only setting", "failed": "some of its runs failed"}.get(
            leader.row["status"], "suspect"
        )
    if leader.get("gap"):
        return lowest, "a setting that is not shown is lower"
    return lowest, "one seed is too few to tell" if len(leader.done) == 1 else "not clearly better than the next"


def _picture(picture: Picture) -> str:
    source, caption = base64.b64encode(picture.content).decode(), _text(picture.caption)
    width = round(0.62 * int.from_bytes(picture.content[16:20]))  # a PNG's header holds its width
    image = f'<img src="data:image/png;base64,{source}" width="{max(280, width)}" alt="{caption}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def page(
    title: str, sections: Sequence[Section], pictures: Sequence[Sequence[Picture]], damaged: Sequence[str]
) -> bytes:
    members = [member for section in sections for group in section.groups for member in group.members]
    problems = [f"{m.run.folder.name}: {m.run.record.get('error')}" for m in members if m.figures is None] + list(
        damaged
    )
    overview, body = [], []
    for number, (section, own) in enumerate(zip(sections, pictures, strict=True), start=1):
        lowest, verdict = map(_text, _verdict(section))
        overview.append(
            f'<tr><td><a href="#s{number}">{_text(section.title)}</a></td><td>{lowest}</td><td>{verdict}</td></tr>\n'
        )
        body += [
            f'<h2 id="s{number}">{_text(section.title)}</h2>',
            _figures(section),
            '<div class="figures">',
            *map(_picture, own),
            "</div>",
        ]
    used = {"paper" if name.startswith("paper_") else name for section in sections for name in _columns(section)}
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(title)}</title><style>{Path(__file__).with_suffix('.css').read_text(encoding='utf-8')}</style></head>",
        f"<body><h1>{_text(title)}</h1>",
        f'<p class="note">A bnflow report on {len(members):,} run{"s" * (len(members) != 1)}. Figures compare '
        "only within a section, whose runs share their rows, their task and the version of the code.</p>",
        _table(["<th>section</th><th>lowest loss</th><th>verdict</th>"], overview, "text"),
        *(
            ['<h2 class="failed">Failed runs</h2><ul>', *(f"<li>{_text(own)}</li>" for own in problems), "</ul>"]
            * bool(problems)
        ),
        *body,
        "<h2>Columns</h2><dl>",
        *(f"<dt>{name}</dt><dd>{_text(meaning)}</dd>" for name, meaning in MEANINGS.items() if name in used),
        "</dl></body></html>\n",
    ]
    return "\n".join(lines).encode()
