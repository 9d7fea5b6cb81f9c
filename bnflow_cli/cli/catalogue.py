from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Format, Plugins

NAME = "list"


def command(plugin: Plugins = None, style: Format = None) -> None:
    """List the models and the built-in graphs and recipes."""
    from bnflow_cli.api.graph import catalogue

    emit(catalogue(), style, ("kind", "name", "summary"))
