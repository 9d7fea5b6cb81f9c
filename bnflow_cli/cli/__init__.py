"""The `bnflow` command. A file for each subcommand parses, calls `bnflow_cli.api` and prints.

They import the API inside their functions, so that `--help` loads neither pandas nor torch.
"""

import logging
import sys

import typer

from bnflow_cli import progress
from bnflow_cli.cli import bench, graph, invert, latents, listing, query, report, sample, score, train
from bnflow_cli.errors import InputError, RunFailed

app = typer.Typer(
    help="Fit normalizing flows that follow a Bayesian network. Commands pass runs to each other through pipes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (train, invert, report, sample, score, latents, query, graph, listing, bench):
    app.command(module.NAME)(module.command)


def main() -> None:
    log, handler = logging.getLogger("bnflow"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("bnflow: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    progress.enabled = True
    try:
        app(prog_name="bnflow")
    except (InputError, RunFailed) as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
