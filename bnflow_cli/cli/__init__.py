"""The `bnflow` command. A file for each subcommand parses, calls `bnflow_cli.api` and prints.

They import the API inside their functions, so that `--help` loads neither pandas nor torch.
"""

import gc
import logging
import sys

import typer

from bnflow_cli import options, progress
from bnflow_cli.cli import bench, catalogue, graph, invert, latents, learn, query, report, run, sample, score, train
from bnflow_cli.cli.flags import as_flag
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.text import printable

app = typer.Typer(
    help="Fit normalizing flows that follow a Bayesian network. Commands pass runs to each other through pipes.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (train, invert, report, sample, score, latents, query, learn, run, graph, catalogue, bench):
    app.command(module.NAME)(module.command)


class _Message(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A name from a file must not steer the terminal.
        return "bnflow: " + "\n".join(map(printable, record.getMessage().split("\n")))


def _run(log: logging.Logger) -> int:
    try:
        return app(sys.argv[1:] or ["--help"], prog_name="bnflow", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        message = error.format_message().replace("Value error, ", "")
        stop = "" if message.endswith((".", "?")) else "."
        log.error("%s%s See '%s --help'.", message, stop, context.command_path if context else "bnflow")
        return 2
    except (InputError, RunFailed) as error:
        log.error("%s", error)
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        log.error("%s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error)
        return 1
    except MemoryError:
        log.error("out of memory. Use fewer rows, or a smaller model.")
        return 1
    except KeyboardInterrupt:
        return 130


def main() -> None:
    log, handler = logging.getLogger("bnflow"), logging.StreamHandler()
    handler.setFormatter(_Message())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    progress.enabled = True
    options.spelling = as_flag
    # Collecting among the million objects that torch and numba import takes a fifth of a short command's time.
    gc.set_threshold(50_000, 20, 100)
    status = _run(log)
    gc.freeze()
    sys.exit(status)
