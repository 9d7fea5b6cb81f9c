"""Text in and out of files, for graphs and tables alike."""

import re
import unicodedata
from collections.abc import Iterable
from typing import IO

from bnflow_cli.errors import InputError
from bnflow_cli.options import Names, spell

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DELIMITERS = (",", ";", "\t", "|", " ")
# What a spreadsheet would run: a cell that begins like a formula, and is not just a number.
FORMULA = re.compile(r"(?![-+]\d*[.,]?\d*([eE][-+]?\d+)?\Z)[-+=@\t\r].", re.DOTALL)

NaCodes = str | float | Iterable[str | float]


def encoding_of(stream: IO[bytes], label: object) -> str:
    """Judge the encoding from the first megabyte that is not plain ASCII. The stream is left at its start."""
    while True:
        block = stream.read(2**20)
        if not block or not block.isascii() or b"\0" in block:
            break
    block += stream.read(1024)
    stream.seek(0)
    if not block:
        return "utf-8"
    import chardet

    found = chardet.detect(block, include_encodings=_ENCODINGS, max_bytes=len(block), no_match_encoding=None)
    if found["encoding"] is None:
        raise InputError(f"{label}: this is not a text file, or its encoding is unknown. Save it as UTF-8 text.")
    return found["encoding"]


def delimiter_of(sample: str, candidates: tuple[str, ...] = DELIMITERS) -> str:
    """Return the candidate that divides the sample's cells best, or the first if none does."""
    from clevercsv import Detector

    dialect = Detector().detect(sample.replace("\0", ""), delimiters=list(candidates))
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]


def printable(text: str) -> str:
    """Spell out line breaks and terminal codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def guarded(cell: str) -> str:
    """Add the apostrophe that keeps `=1+1` as text in a spreadsheet."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    """Take off the apostrophe that `guarded` adds."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def normalised(name: str) -> str:
    """Return a column's name without its guard and padding, and with its accents composed."""
    return unicodedata.normalize("NFC", unguarded(name).strip())


def fold(name: str) -> str:
    """Return what two spellings of one column's name have in common."""
    return " ".join(normalised(name).casefold().split())


def na_codes(given: NaCodes | None) -> tuple[str, ...]:
    """Return one code for a missing value, several or none as a tuple of texts."""
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    codes = tuple(str(code).strip() for code in given)
    for code in codes:
        if "," in code:
            raise InputError(f"{spell('na', code)}: give one code at a time, and write a decimal with a point.")
    return codes


def as_column_names(given: Names | None) -> tuple[str, ...]:
    """Return the names in a text such as "A,B,C", or in an iterable, as a tuple."""
    if isinstance(given, str) and given:
        return tuple(name.strip() for name in given.split(","))
    return () if given is None else tuple(given)
