"""Which cells of a text column are levels, and which of them are the same level."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from bnflow_cli.data.reading.notation import MISSING_TEXTS, parse_number
from bnflow_cli.errors import listed
from bnflow_cli.options import spell

log = logging.getLogger("bnflow")


def takes_words(stated: str) -> bool:
    """Say whether a stated type has its levels read as they are written."""
    kind, *levels = stated.split(":")
    return kind == "categorical" or (kind == "ordinal" and bool(levels) and not numeric_levels(levels))


def numeric_levels(words: Sequence[str]) -> tuple[float, ...]:
    """Return stated levels as numbers if they are numbers that rise, and otherwise nothing."""
    numbers = [number for number in map(parse_number, words) if number is not None and math.isfinite(number)]
    return tuple(numbers) if len(numbers) == len(words) and numbers == sorted(set(numbers)) else ()


def are_plain_numbers(words: Collection[str]) -> bool:
    """Say whether the words lose nothing as numbers. 02139 would, and so would 1.10 beside 1.1."""
    known = [word for word in words if word not in MISSING_TEXTS]
    numbers = [parse_number(word) for word in known]
    if None in numbers or pd.isna(numbers).any() or any(word[:1] == "0" and word[1:2].isdigit() for word in known):
        return False
    return len(set(numbers)) == len({word.removesuffix(".0").lower() for word in known})


def _is_cased_plainly(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.capitalize(), word.title())


def _spellings(name: str, counts: pd.Series) -> dict[str, str]:
    """Map each level that differs from a commoner one only in case or spacing to that one."""
    alike = defaultdict(list)
    for word in map(str, counts.index):
        alike[" ".join(word.casefold().split())].append(word)
    merged: dict[str, str] = {}
    for folded, (commonest, *others) in alike.items():
        words = [commonest, *others]
        if not others:
            continue
        # Case is all that tells genotypes such as Aa and aa apart.
        if len(set(folded)) == 1 or not all(map(_is_cased_plainly, words)):
            log.warning(f"Column {name!r}: {listed(words)} are kept as separate levels. If they are one, correct them.")
            continue
        merged |= dict.fromkeys(others, commonest)
        log.warning(
            f"Column {name!r}: {listed(words)} are taken as one level. To keep them apart, use {_as_written(name)}."
        )
    return merged


def _as_written(name: str) -> str:
    return spell("types", {name: "categorical"})


def corrections(name: str, words: pd.Series, from_file: bool) -> dict[str, str | None]:
    """Return what to read in place of some words of a column with no stated type. None stands for missing."""
    counts = words.value_counts()
    blanks = counts[counts.index.isin(MISSING_TEXTS)] if from_file else counts.head(0)
    if len(blanks):
        log.warning(
            f"Column {name!r}: the {blanks.sum():,} cells that say {listed(list(blanks.index))} are taken as missing. "
            f"If that is a level, use {_as_written(name)}."
        )
    return dict.fromkeys(blanks.index) | _spellings(name, counts.drop(blanks.index))


def corrections_towards(levels: Collection[str], words: pd.Series, any_case: bool) -> dict[str, str | None]:
    """Return the same for a later table, so that it reads as the training table did."""
    folded = {" ".join(level.casefold().split()): level for level in levels} if any_case else {}
    found: dict[str, str | None] = {}
    for word in set(words.dropna()).difference(levels):
        found[word] = None if word in MISSING_TEXTS else folded.get(" ".join(word.casefold().split()), word)
    return found


def corrected(words: pd.Series, changes: Mapping[str, str | None]) -> pd.Series:
    """Apply the changes."""
    return words.mask(words.isin(changes), words.map(changes)).astype("str") if changes else words
