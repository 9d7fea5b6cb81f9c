"""Text in and out of files, for graphs and tables alike."""

import re
from typing import IO

from bnflow_cli.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DELIMITERS = (",", ";", "\t", "|", " ")
# What a spreadsheet would run: a cell that begins like a formula, and is not just a number.
FORMULA = re.compile(r"(?![-+]\d*[.,]?\d*([eE][-+]?\d+)?\Z)[-+=@\t\r].", re.DOTALL)


def encoding_of(stream: IO[bytes], label: object) -> str:
    """As judged from the first megabyte that is not plain ASCII. The stream is left at its start."""
    while (block := stream.read(2**20)) and block.isascii() and b"\0" not in block:
        pass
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
    from clevercsv import Detector

    dialect = Detector().detect(sample.replace("\0", ""), delimiters=list(candidates))
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]


def printable(text: str) -> str:
    """With line breaks and terminal codes spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def guarded(cell: str) -> str:
    """With the apostrophe that keeps `=1+1` as text in a spreadsheet."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
