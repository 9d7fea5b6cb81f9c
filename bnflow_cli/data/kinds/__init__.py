"""The kinds of column. A new kind is one file here, with a subclass of `base.Column`."""

import pkgutil
from importlib import import_module

from bnflow_cli.data.kinds.base import Column
from bnflow_cli.graph.spec import Spec
from bnflow_cli.options import check_choice

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def _descendants(parent: type[Column]) -> list[type[Column]]:
    return [kind for child in parent.__subclasses__() for kind in (child, *_descendants(child))]


KINDS = {kind.kind: kind for kind in sorted(_descendants(Column), key=lambda kind: kind.precedence)}


def check_types(spec: Spec) -> None:
    """Refuse a stated type that names no kind."""
    for node, kind in spec.types.items():
        check_choice(f"graph {spec.name!r}, the type of node {node!r}", kind, KINDS)
