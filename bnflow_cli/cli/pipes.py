"""Choosing the runs that a command works on: those named, those piped in, or those stored."""

import csv
import io
import json
import logging
import os
import stat
import sys
from collections.abc import Iterable

from bnflow_cli.cli.shared import Text, Texts
from bnflow_cli.errors import InputError
from bnflow_cli.text import unguarded

ADVICE = "To use stored runs, name them, or say 'latest' or --all."


def _is_piped() -> bool:
    # A terminal and /dev/null are both character devices.
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _piped_runs() -> list[str]:
    """Return each run that the table on stdin names, once, without those that a recipe passed over."""
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").strip()
    rows = map(json.loads, text.splitlines()) if text.startswith("{") else csv.DictReader(io.StringIO(text))
    names = []
    statuses = set()
    try:
        for row in rows:
            name = row["run"]
            statuses.add(row.get("status"))
            if name and str(row.get("selected")).lower() != "false":
                names.append(str(name))
    except (KeyError, TypeError, ValueError, csv.Error):
        raise InputError(f"stdin: expected CSV or JSON lines with a column 'run'. {ADVICE}") from None
    if "planned" in statuses:
        raise InputError("stdin lists runs that are only planned. Leave out --dry-run to train them.")
    if not names:
        raise InputError(f"stdin holds no runs; did the command before this one fail? {ADVICE}")
    return [unguarded(name) for name in dict.fromkeys(names)]


def chosen_runs(names: Texts, all_runs: bool, tables: Iterable[Text] = (), all_by_default: bool = False) -> Texts:
    """Return the runs to use, or None for every stored run. If one of `tables` is `-`, stdin holds no runs."""
    if names and all_runs:
        raise InputError("give either runs or --all.")
    if names or all_runs:
        return names
    if "-" in tables:
        from bnflow_cli.data.reading.sources import spooled

        spooled("-")  # the newest run may be one that a command up the pipe is still training
    elif _is_piped():
        return _piped_runs()
    if all_by_default:
        logging.getLogger("bnflow").info("Using all stored runs.")
        return None
    return ["latest"]
