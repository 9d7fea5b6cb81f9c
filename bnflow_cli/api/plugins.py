"""Adding a model of your own. docs/plugins.md has an example."""

from bnflow_cli.models.entry import Model, Option
from bnflow_cli.models.registry import load_plugin, register

__all__ = ["Model", "Option", "load_plugin", "register"]
