from bnflow_cli.cli.options import Format, Plugins
from bnflow_cli.cli.output import emit

NAME = "list"


def command(plugin: Plugins = None, style: Format = None) -> None:
    """List the models and the built-in graphs and recipes."""
    from bnflow_cli.api.graphs import catalogue

    emit(catalogue(), style, ("kind", "name", "summary"))
