"""`bnflow list`: show what is built in."""

from bnflow_cli.cli import shared
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Texts


def command(plugin: Texts = shared.PLUGIN, style: shared.Style = shared.FORMAT) -> None:
    """List the models, and the built-in graphs and recipes.

    Examples:
        # See what there is.
        bnflow list

        # Also see each model's tasks and options.
        bnflow list --format csv
    """
    from bnflow_cli.api.catalogue import catalogue

    emit(catalogue(), style, ("kind", "name", "summary"))
