"""The `bnflow` command. A file for each subcommand parses, calls `bnflow_cli.api` and prints.

They import the API inside their functions, so that `--help` loads neither pandas nor torch.
To add a command, write a file with a function `command`, and enter it in `COMMANDS`.
"""

import gc
import logging
import sys

import typer

from bnflow_cli import options, progress
from bnflow_cli.cli import bench, catalogue, graph, invert, latents, learn, query, report, run, sample, score, train
from bnflow_cli.cli.flags import as_flag
from bnflow_cli.cli.help import Command, Program
from bnflow_cli.cli.shared import option
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.text import printable

# The commands, under their headings in `bnflow --help`.
COMMANDS = {
    "Fit models": {"train": train, "run": run, "learn": learn},
    "Use a fitted model": {"sample": sample, "score": score, "query": query, "latents": latents},
    "Measure and compare": {"report": report, "invert": invert, "bench": bench},
    "Look things up": {"graph": graph, "list": catalogue},
}

log = logging.getLogger("bnflow")
app = typer.Typer(cls=Program, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for heading, modules in COMMANDS.items():
    for name, module in modules.items():
        app.command(name, cls=Command, rich_help_panel=heading)(module.command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("bnflow", version("bnflow"))
        raise typer.Exit


@app.callback()
def program(
    version: bool = option(
        "Other options", "--version", "Show the installed version and exit.", callback=_print_version, default=False
    ),
) -> None:
    """Fit normalizing flows that follow a Bayesian network.

    A fitted model is stored as a run, and commands pass runs to each other through pipes.
    'bnflow COMMAND --help' explains a command's options.

    Examples:
        # Fit a flow to a built-in graph, and draw new rows from it.
        bnflow train --graph tree --model grf | bnflow sample --n 10

        # See which models and graphs there are.
        bnflow list
    """


class _MessageFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Prefix the message, and spell out any control codes: a name from a file must not steer the terminal."""
        lines = record.getMessage().split("\n")
        return "bnflow: " + "\n".join(map(printable, lines))


def _usage_message(error: typer.TyperException) -> str:
    message = error.format_message()
    if not message.endswith((".", "?")):
        message += "."
    context = getattr(error, "ctx", None)
    command = context.command_path if context else "bnflow"
    return f"{message} See '{command} --help'."


def _run_command() -> int:
    """Run the command line, log any error as one message, and return the exit status."""
    try:
        return app(sys.argv[1:] or ["--help"], prog_name="bnflow", standalone_mode=False) or 0
    except typer.TyperException as error:
        log.error(_usage_message(error))
        return 2
    except InputError as error:
        log.error(error)
        return 2
    except RunFailed as error:
        log.error(error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        log.error("%s%s.", place, error.strerror or error)
    except MemoryError:
        log.error("out of memory. Use fewer rows, or a smaller model.")
    except KeyboardInterrupt:
        return 130
    return 1


def main() -> None:
    """Set the library up for a terminal, run the command line, and exit with its status."""
    handler = logging.StreamHandler()
    handler.setFormatter(_MessageFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    progress.enabled = True
    options.spelling = as_flag
    # Collecting among the million objects that torch and numba import takes a fifth of a short command's time.
    gc.set_threshold(50_000, 20, 100)
    status = _run_command()
    gc.freeze()
    sys.exit(status)
