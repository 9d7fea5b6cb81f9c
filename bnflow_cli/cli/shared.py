"""How a command declares an option, and the options that several commands share."""

from enum import StrEnum
from typing import Any

import typer

# The value of an option that may be left out, and of one that may also be repeated.
Text = str | None
Texts = list[str] | None

REQUIRED = ...  # typer's mark for an option that has no default


def option(group: str, usage: str, text: str, default: object = None, **settings: Any) -> Any:
    """Declare an option as `--help` shows it: its heading, a usage such as "--data FILE" or "--raw", and its text.

    The page adds whether it is required or may be repeated, and its default. If that is None, `text` says what
    happens. `settings` go to `typer.Option`, whose result stands in for a default value of any type.
    """
    flags, _, metavar = usage.partition(" ")
    return typer.Option(default, *flags.split(","), metavar=metavar, help=text, rich_help_panel=group, **settings)


def argument(group: str, metavar: str, text: str, default: object = None) -> Any:
    """Declare a positional argument, under the heading `group` in `--help`."""
    return typer.Argument(default, metavar=metavar, help=text, rich_help_panel=group)


class Formats(StrEnum):
    """The ways in which a table can be printed."""

    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    markdown = "markdown"
    latex = "latex"


Style = Formats | None


def _load_plugins(paths: Texts) -> None:
    for path in paths or ():
        from bnflow_cli.models.registry import load_plugin

        load_plugin(path)


RUNS = argument(
    "Runs",
    "RUN",
    "The runs to use: each a folder, its name in the store, or 'latest'. "
    "Default: the runs that are piped in, or else the newest.",
)
ALL_RUNS = option("Runs", "--all", "Use every stored run.", default=False)
RESULTS = option("Runs", "--results DIR", "Runs are stored in DIR/runs. Default: $BNFLOW_RESULTS, or else results.")

VALID = option("Data", "--valid FILE", "Take the validation rows from this table, not from --data.")
TEST = option("Data", "--test FILE", "Take the test rows from this table, not from --data.")
SPLIT_SEED = option(
    "Data", "--split-seed N", "The seed that splits the rows, and draws any simulated ones. Default: 0."
)
TYPES = option(
    "Data",
    "--type NAME=KIND",
    "Treat a column as this kind; otherwise its values decide. The kinds are real, positive, integer, count, "
    "rounded:STEP, spiked, bounded:LOW:HIGH, ordinal and categorical. '*=real' applies to every column.",
)
RENAME = option("Data", "--rename OLD=NEW", "Read the column OLD as the node NEW.")
NA = option("Data", "--na CODE", "Read this code, such as -999, as a missing value.")
COLUMNS = option("Data", "--columns NAME,...", "Name the columns of a table that has no header.")
KEEP = option("Data", "--keep COLUMN", "Copy this column of the table, such as an ID, to the output.")

ADJACENCY = option(
    "Graph", "--adjacency WAY", "Say which way an adjacency matrix's edges point: row-to-column or column-to-row."
)
DROP_EDGES = option("Graph", "--drop-edge PARENT,CHILD", "Leave this edge out of the graph.")

TASK = option(
    "Model",
    "--task NAME",
    "What the model is for: the density of the rows (density), or the posterior of a known graph's latents "
    "(inference). Default: density.",
)
OPTIONS = option("Model", "--set KEY=VALUE", "Set one of the model's own options, which docs/models.md lists.")
PLUGIN = option(
    "Computing",
    "--plugin FILE.py",
    "Run a Python file that adds a model of your own. $BNFLOW_PLUGIN does the same.",
    callback=_load_plugins,
    envvar="BNFLOW_PLUGIN",
)
DEVICE = option("Computing", "--device cpu|cuda", "Compute on the CPU, or on an NVIDIA GPU.", default="cpu")
BACKEND = option(
    "Computing",
    "--backend NAME",
    "Compute with bnflow's fast kernels (fused) or with plain torch (reference). "
    "Default: fused, where the model has it.",
)

DRAW_SEED = option("Sampling", "--seed N", "The same seed gives the same draws.", default=0)

FORMAT = option(
    "Output",
    "--format NAME",
    "Print the result as a table, or as csv, jsonl, markdown or latex. Default: table on a terminal, otherwise csv.",
)
