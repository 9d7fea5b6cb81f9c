"""A question, checked, and handed to the kind of query that answers it."""

import logging
from collections.abc import Iterator, Sized
from dataclasses import dataclass

import pandas as pd

from bnflow_cli.causal.clauses import Clauses, parse_clauses, parse_settings
from bnflow_cli.causal.counterfactual import counterfactual
from bnflow_cli.causal.distribution import contrast, draw_arm, summarise_arm
from bnflow_cli.causal.imputation import impute, imputed_copies
from bnflow_cli.causal.mechanisms import Mechanisms
from bnflow_cli.data.frames import beside, on_callers_index
from bnflow_cli.data.reading.sources import Source, Table
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import Spec
from bnflow_cli.options import Names, as_names, check_number, check_seed, spell
from bnflow_cli.progress import progress

log = logging.getLogger("bnflow")

DRAWS = 20_000
DRAWS_PER_ROW = 1_000
COUNTERFACTUAL_DRAWS = 200
IMPUTED_COPIES = 20
FEWEST_SUMMARISED = 100
MOST_CELLS = 200_000_000
CLASHES = {
    "counterfactual": ("impute", "given", "versus", "draws"),
    "impute": ("do", "given", "versus"),
    "versus": ("draws",),
}
CAVEAT = "The spread is the model's own, and leaves out the uncertainty of the fit."


@dataclass(frozen=True)
class Question:
    """The arguments of `Network.query`."""

    do: Clauses = ()
    given: Clauses = ()
    versus: Clauses = ()
    counterfactual: Source | None = None
    impute: Source | None = None
    keep: Names = ()
    draws: bool = False
    n: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_seed(self.seed)
        for option, others in CLASHES.items():
            for other in others:
                if self._has(option) and self._has(other):
                    raise InputError(f"{spell(option)} does not go with {spell(other)}.")
        if self._has("counterfactual") and not self._has("do"):
            raise InputError(f"{spell('counterfactual')} needs a {spell('do')}: what should have been different?")
        if self._has("keep") and self.rows is None:
            tables = f"{spell('counterfactual')} or {spell('impute')}"
            raise InputError(f"{spell('keep')} carries a table's columns through, so it needs {tables}.")

    def _has(self, option: str) -> bool:
        value = getattr(self, option)
        if option == "draws":
            return bool(value)
        if isinstance(value, Sized) and option not in ("counterfactual", "impute"):
            return len(value) > 0
        return value is not None

    @property
    def rows(self) -> Source | None:
        """The table that the question is about, if there is one."""
        return self.impute if self.counterfactual is None else self.counterfactual

    def count(self, usual: int, cells_per_draw: int) -> int:
        """Return the number of draws to make."""
        fewest = 1 if self.draws else FEWEST_SUMMARISED
        return check_number(spell("n"), usual if self.n is None else self.n, int, fewest, MOST_CELLS // cells_per_draw)


def _distributions(model: Mechanisms, question: Question) -> Iterator[pd.DataFrame]:
    count = question.count(DRAWS, len(model.columns.names))
    settings = parse_settings(question.do, model.columns, "do")
    given = parse_clauses(question.given, model.columns, "given")
    (baseline,) = parse_settings(question.versus, model.columns, "versus")
    for node in baseline:
        if node not in settings[0]:
            raise InputError(f"{spell('versus')}: {node!r} needs a {spell('do')} to be compared with.")
    sizes = []
    with progress("answering", len(settings)) as advance:
        for setting in settings:
            arm = draw_arm(model, setting, given, count, question.seed)
            sizes.append(arm.effective)
            labels = {f"do_{node}": value for node, value in setting.items()}
            if baseline:
                other = draw_arm(model, setting | baseline, given, count, question.seed)
                sizes.append(other.effective)
                yield beside(labels, contrast(model, arm, other, baseline, paired=not given))
            else:
                yield arm.draws if question.draws else beside(labels, summarise_arm(model, arm))
            advance()
    log.info(f"Effective sample size: {min(sizes):,.0f}. {CAVEAT}")


def _about_rows(model: Mechanisms, question: Question, table: pd.DataFrame) -> pd.DataFrame:
    size = len(model.columns.names)
    if question.impute is None:
        count = question.count(COUNTERFACTUAL_DRAWS, size)
        settings = parse_settings(question.do, model.columns, "do")
        return pd.concat(counterfactual(model, table, do, count, question.seed) for do in settings)
    if question.draws:
        filled = imputed_copies(model, table, question.count(IMPUTED_COPIES, size * len(table)), question.seed)
    else:
        filled = impute(model, table, question.count(DRAWS_PER_ROW, size), question.seed)
    log.info(CAVEAT)
    return filled


def answer(model: Mechanisms, spec: Spec, question: Question) -> pd.DataFrame:
    """Answer a question. The spec says how to read its table."""
    rows = question.rows
    if rows is None:
        return pd.concat(_distributions(model, question), ignore_index=True)
    table = read_table(Table.for_spec(rows, spec), model.columns.names, as_names(question.keep), model.columns.text)
    return on_callers_index([_about_rows(model, question, model.columns.with_known_words(table))], rows)
