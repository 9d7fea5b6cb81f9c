"""The kinds of column. A new kind is one file here, with a subclass of `base.Column`."""

import pkgutil
from importlib import import_module

from bnflow_cli.data.kinds.base import Column
from bnflow_cli.errors import located
from bnflow_cli.graph.spec import Spec
from bnflow_cli.options import check_choice

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def _descendants(parent: type[Column]) -> list[type[Column]]:
    return [kind for child in parent.__subclasses__() for kind in (child, *_descendants(child))]


STORED_KINDS = {kind.kind: kind for kind in _descendants(Column) if "kind" in vars(kind)}
_OFFERED = [kind for kind in STORED_KINDS.values() if "precedence" in vars(kind)]  # these can be inferred or stated
KINDS = {kind.kind: kind for kind in sorted(_OFFERED, key=lambda kind: kind.precedence)}


def stated_column(name: str, stated: str) -> Column:
    """Return the column that a type such as `count` or `bounded:0:100` states."""
    kind, *arguments = stated.split(":")
    label = f"the type of node {name!r}"
    check_choice(label, kind, KINDS)
    with located(label):
        return KINDS[kind](name, stated=True).with_arguments(arguments)


def check_types(spec: Spec) -> None:
    """Refuse a stated type that names no kind."""
    with located(f"graph {spec.name!r}"):
        for node, stated in spec.types.items():
            stated_column(node, stated)
