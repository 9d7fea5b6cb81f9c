"""What a cell holds: a number, a level, or nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnflow_cli.text import unguarded

GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# Among numbers None is a gap too. Among words it is more often a level: None, Mild, Severe.
MISSING = (*GAPS, "None")

_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_AMBIGUOUS = re.compile(r"[-+]?\d[\d\s']*[,.\s'][\d,.\s']*\d")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b.*")


class BadCell(Exception):
    """`row` is a position in the column. `words` says that the column reads well as levels."""

    def __init__(self, row: int, cause: str, words: bool = False) -> None:
        self.row, self.cause, self.words = row, cause, words


def decimal_mark(sample: Iterable[str]) -> str:
    """A comma only if some number proves it: 1,921 proves nothing."""
    cells = (cell.strip() for cell in sample if "," in cell)
    return "," if any(_COMMA_NUMBER.fullmatch(cell) and not _GROUPED_NUMBER.fullmatch(cell) for cell in cells) else "."


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """NaN for a missing value, and None for text."""
    text = str(cell).strip()
    if text in MISSING:
        return np.nan
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    if "_" in text or (decimal == "," and "." in text and isinstance(cell, str)):
        return None
    try:
        return float(text.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


@dataclass(frozen=True)
class Notation:
    """How one table writes its cells."""

    na: Sequence[str] = ()
    decimal: str = "."

    @cached_property
    def _na_numbers(self) -> list[float]:
        """So that the code -999 also matches -999.0."""
        return [number for code in self.na if (number := parse_number(code)) is not None]

    def levels(self, column: pd.Series) -> Any:
        gaps = {*GAPS, *self.na}
        codes, distinct = pd.factorize(column)
        words = [f"{cell:.15g}" if isinstance(cell, float) else unguarded(str(cell)).strip() for cell in distinct]
        return pd.array([*(None if word in gaps else word for word in words), None], dtype="str")[codes]

    def numbers(self, column: pd.Series, mixed: bool = False) -> np.ndarray:
        """`mixed` says that the column may have numbers among its words."""
        if column.dtype.kind in "biuf":
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            codes, distinct = pd.factorize(column)
            parsed = [np.nan if str(cell).strip() in self.na else parse_number(cell, self.decimal) for cell in distinct]
            numbers = np.array([*parsed, np.nan], dtype=float)[codes]
            if None in parsed:
                first = parsed.index(None)
                words = mixed or bool(np.isnan(numbers).all())
                raise self._not_a_number(int((codes == first).argmax()), str(distinct[first]).strip(), words, mixed)
        if self._na_numbers:
            numbers = np.where(np.isin(numbers, self._na_numbers), np.nan, numbers)
        if (infinite := np.isinf(numbers)).any():
            raise BadCell(int(infinite.argmax()), "the value is infinite.")
        return numbers

    def _not_a_number(self, row: int, text: str, words: bool, mixed: bool) -> BadCell:
        if _DATE.fullmatch(text):
            return BadCell(row, f"{text!r:.60} is a date. Give it as a number, such as days since the first.", mixed)
        if _AMBIGUOUS.fullmatch(text):
            mark = "comma, as elsewhere in the table" if self.decimal == "," else "point"
            advice = f"Write numbers with no thousands separator, and with a decimal {mark}."
            return BadCell(row, f"{text!r} is ambiguous. {advice}", mixed)
        if words:
            advice = "Train with --model grf-markov, which takes text, or code the levels as numbers."
            return BadCell(row, f"{text!r:.60} is text. {advice}", True)
        return BadCell(row, f"{text!r:.60} is not a number. Correct it or, if it means missing, declare it with --na.")
