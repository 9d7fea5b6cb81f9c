"""What a cell holds: a number, a level, or nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from bnflow_cli.data.censoring import CENSORED, SIDES
from bnflow_cli.options import spell
from bnflow_cli.text import unguarded

MISSING_TEXTS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# Among numbers None is missing too. Among words it is more often a level: None, Mild, Severe.
_MISSING_NUMBERS = (*MISSING_TEXTS, "None")

_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_AMBIGUOUS = re.compile(r"[-+]?\d[\d\s']*[,.\s'][\d,.\s']*\d")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b.*")


class Numbers(NamedTuple):
    """A column's numbers and, if any cell is censored, each one's side."""

    values: np.ndarray
    sides: np.ndarray | None


@dataclass
class BadCell(Exception):
    """The cell at position `row` of a column is no number. `is_text` says that the column reads well as levels."""

    row: int
    cause: str
    is_text: bool = False


def decimal_mark(sample: Iterable[str]) -> str:
    """Return a comma only if some number among the cells proves it: 1,921 proves nothing."""
    cells = (cell.strip() for cell in sample if "," in cell)
    proven = any(_COMMA_NUMBER.fullmatch(cell) and not _GROUPED_NUMBER.fullmatch(cell) for cell in cells)
    return "," if proven else "."


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """Return the cell's number, NaN for a missing value, or None for text."""
    text = str(cell).strip()
    if text in _MISSING_NUMBERS:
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
    """A notation is how one table writes its cells: its codes for a missing value, and its decimal mark."""

    na: Sequence[str] = ()
    decimal: str = "."

    @cached_property
    def _na_numbers(self) -> list[float]:
        """These are the codes that are numbers, so that -999 also matches -999.0."""
        return [number for number in map(parse_number, self.na) if number is not None]

    def levels(self, column: pd.Series) -> ExtensionArray:
        """Return the cells as text, with NaN where they are empty or declared missing. `NA` may be a level."""
        missing = {"", *self.na}
        codes, distinct = pd.factorize(column)
        words = [f"{cell:.15g}" if isinstance(cell, float) else unguarded(str(cell)).strip() for cell in distinct]
        levels = [None if word in missing else word for word in words]
        return pd.array([*levels, None], dtype="str")[codes]  # a missing cell has the code -1

    def _parse(self, cell: object) -> tuple[float | None, int]:
        """Return the cell's number or limit, and its side."""
        text = str(cell).strip()
        if text in self.na:
            return np.nan, 0
        censored = CENSORED.fullmatch(text)
        if censored is None:
            return parse_number(cell, self.decimal), 0
        limit = parse_number(censored[2], self.decimal)
        return limit if limit is not None and np.isfinite(limit) else None, SIDES[censored[1]]

    def numbers(self, column: pd.Series, may_be_text: bool = False) -> Numbers:
        """Return the cells as floats, or raise BadCell.

        If it `may_be_text`, a column of limits alone, such as `<50` and `>=50`, counts as text.
        """
        sides = None
        if column.dtype.kind in "biuf":
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            codes, distinct = pd.factorize(column)
            parsed = [self._parse(cell) for cell in distinct]
            numbers, sides = np.array([*parsed, (np.nan, 0)], dtype=float)[codes].T
            is_text = bool(np.isnan(numbers[sides == 0]).all())
            words = [
                k for k, (number, side) in enumerate(parsed) if number is None or (side and is_text and may_be_text)
            ]
            if words:
                row = int((codes == words[0]).argmax())
                raise self._not_a_number(row, str(distinct[words[0]]).strip(), is_text)
        if self._na_numbers:
            numbers = np.where(np.isin(numbers, self._na_numbers), np.nan, numbers)
        infinite = np.isinf(numbers)
        if infinite.any():
            raise BadCell(int(infinite.argmax()), "the value is infinite.")
        return Numbers(numbers, sides if sides is not None and sides.any() else None)

    def _not_a_number(self, row: int, text: str, is_text: bool) -> BadCell:
        if _DATE.fullmatch(text):
            return BadCell(row, f"{text!r:.60} is a date. Give it as a number, such as days since the first.")
        if _AMBIGUOUS.fullmatch(text):
            mark = "comma, as elsewhere in the table" if self.decimal == "," else "point"
            advice = f"Write numbers with no thousands separator, and with a decimal {mark}."
            return BadCell(row, f"{text!r} is ambiguous. {advice}")
        if is_text:
            advice = f"Train with {spell('model', 'grf-markov')}, which takes text, or code the levels as numbers."
            return BadCell(row, f"{text!r:.60} is text. {advice}", is_text)
        advice = f"Correct it or, if it means missing, declare it with {spell('na')}."
        return BadCell(row, f"{text!r:.60} is not a number. {advice}")
