"""Turning a command's parsed options into the keywords of its Python function.

A command names its parameters as the function does, so most of them need no line of their own to be passed on.
"""

from typing import Any

from typer import Context

from bnflow_cli.cli.flags import as_flag
from bnflow_cli.errors import InputError
from bnflow_cli.options import parse_pair

NOT_PASSED = ("runs", "all_runs", "plugin", "style")  # the commands act on these themselves
MAPPINGS = ("rename", "types", "options")  # each is typed as NAME=VALUE, and passed as a dict


def keywords(context: Context, *left_out: str) -> dict[str, Any]:
    """Return the options that have a value, so that the function's own defaults hold for the others."""
    arguments = {}
    for name, value in context.params.items():
        if value is None or name in NOT_PASSED + left_out:
            continue
        if name in MAPPINGS:
            value = dict(parse_pair(as_flag(name), text) for text in value)
        arguments[name] = value
    return arguments


def keywords_with_tables(context: Context, *tables: str) -> dict[str, Any]:
    """Return `keywords`, with --rename, --na and --columns folded into each of the options named in `tables`."""
    from bnflow_cli.data.reading.sources import Table

    arguments = keywords(context)
    reading = (arguments.pop("rename", None), arguments.pop("na", ()), arguments.pop("columns", ()))
    given = arguments.keys() & tables
    if any(reading) and not given:
        raise InputError("--rename, --na and --columns say how to read a table, and none was given.")
    return arguments | {name: Table.of(arguments[name], *reading) for name in given}
