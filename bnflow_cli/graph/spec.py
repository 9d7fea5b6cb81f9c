"""The graph spec: a graph, its column types and, where known, its true distributions."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.files import PathLike
from bnflow_cli.graph.dag import Cycle, Dag, Edge
from bnflow_cli.graph.distributions import Component, Distribution, Linear, Mixture, Parametric
from bnflow_cli.graph.document import parse_document, read_text
from bnflow_cli.graph.edges import WILDCARD, parse_edge
from bnflow_cli.graph.formats import foreign_document
from bnflow_cli.graph.schema import NodeEntry, validate
from bnflow_cli.options import Names, as_names, spell
from bnflow_cli.text import NaCodes, as_column_names, na_codes

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the built-in graphs inside the package; a checkout has them beside it.
BUILTIN_FOLDER = _PACKAGE / "graphs" if (_PACKAGE / "graphs").is_dir() else _PACKAGE.parent / "graphs"


@dataclass(frozen=True)
class Spec:
    """A named graph. `types` and `distributions` hold only the nodes for which the spec states one."""

    name: str
    data: Path | None
    dag: Dag
    types: dict[str, str] = field(default_factory=dict)
    distributions: dict[str, Distribution] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # of a table that has no header
    na: tuple[str, ...] = ()  # more codes for a missing value

    @property
    def complete(self) -> bool:
        """A complete spec defines a joint distribution, and so can simulate its own data."""
        return len(self.distributions) == len(self.dag.nodes)

    def require_complete(self, purpose: str) -> None:
        """Refuse a spec that is not complete. `purpose` says what it then cannot do."""
        for node in self.dag.nodes:
            if node not in self.distributions:
                raise InputError(f"the graph {self.name!r} cannot {purpose}: node {node!r} has no distribution.")

    def with_overrides(
        self,
        latent: Names | None = (),
        types: Mapping[str, str] | None = None,
        na: NaCodes | None = (),
        columns: Names | None = None,
    ) -> "Spec":
        """Return the spec with a caller's options in it, so that a run reads later tables as it read the first.

        Args:
            latent: More nodes that are latent.
            types: A kind of column for some nodes, in place of the spec's. Unless a node is so named, `*` stands
                for every node that this mapping does not name.
            na: More codes for a missing value.
            columns: The names for a table with no header, in place of the spec's.
        """
        latent = as_names(latent)
        types = {str(name): kind for name, kind in (types or {}).items()}
        if WILDCARD in types and WILDCARD not in self.dag.parents:
            default = types.pop(WILDCARD)
            types = dict.fromkeys(self.dag.nodes, default) | types
        for option, names in (("latent", latent), ("types", types)):
            for name in names:
                if name not in self.dag.parents:
                    hint = did_you_mean(str(name), self.dag.nodes)
                    raise InputError(f"{spell(option)}: the graph {self.name!r} has no node {name!r}.{hint}")
        return replace(
            self,
            dag=Dag(self.dag.parents, self.dag.latent.union(latent)),
            types=dict(sorted((self.types | types).items())),
            na=tuple(dict.fromkeys(self.na + na_codes(na))),
            columns=as_column_names(columns) or self.columns,
        )


def builtin_names(folder: Path = BUILTIN_FOLDER) -> list[str]:
    """Return the names of the graphs or recipes that come with the package, with table2 before table10."""
    names = (path.stem for path in folder.glob("*.yaml"))
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(3), name))


def load_spec(source: PathLike, adjacency: str | None = None, drop_edges: Sequence[str | Edge] = ()) -> Spec:
    """Read a graph in any format. A bare name that is no file here (`ecoli`, `ecoli.yaml`) is a built-in one.

    `adjacency` gives a matrix's direction. Each of `drop_edges` is a pair, or a text such as `PARENT,CHILD`.
    """
    path = find_file(source)
    text = read_text(path)
    with located(path):
        foreign = foreign_document(text, path.suffix.lower(), adjacency)
    document = foreign or parse_document(text, path)
    with located(path):
        spec = spec_from_dict(document, path.stem, drop_edges)
    return replace(spec, data=(path.parent / spec.data).resolve()) if spec.data else spec


def find_file(given: PathLike, folder: Path = BUILTIN_FOLDER, what: str = "graph") -> Path:
    """Return the file that a path stands for, or the name of a built-in graph or recipe in `folder`."""
    path = Path(given)
    # Not Path.is_file: that is false for a pipe, and raises on a name that is too long.
    is_file_here = os.access(given, os.F_OK) and not path.is_dir()
    if is_file_here or path.name != os.fspath(given):
        return path

    name = path.name.removesuffix(".yaml").removesuffix(".yml")
    if name not in builtin_names(folder):
        known = [*builtin_names(folder), *(file.name for file in Path().glob("*.yaml"))]
        hint = did_you_mean(name, known) or " See 'bnflow list'."
        raise InputError(f"{given}: no such file, and no built-in {what} of that name.{hint}")
    return folder / f"{name}.yaml"


def spec_from_dict(document: object, name: str = "graph", drop_edges: Sequence[str | Edge] = ()) -> Spec:
    """Build a spec from a dict with the keys that a spec file has. `name` serves if the document gives none."""
    checked = validate(document)
    parents = {}
    types = {}
    distributions = {}
    for node, entry in sorted(checked.nodes.items()):
        with located(f"node {node!r}"):
            distribution = _distribution(entry, checked.nodes)
            parents[node] = _parents(entry, distribution)
        if distribution:
            distributions[node] = distribution
        if entry.type is not None:
            types[node] = entry.type
    latent = frozenset(node for node, entry in checked.nodes.items() if entry.latent)
    try:
        dag = Dag(_without(parents, drop_edges, distributions), latent)
    except Cycle as cycle:
        if cycle.edge[1] not in distributions:
            cycle.args = (f"{cycle} Leave one edge out, as with {spell('drop_edges', ','.join(cycle.edge))}.",)
        raise
    data = Path(checked.data) if checked.data else None
    return Spec(checked.name or name, data, dag, types, distributions, tuple(checked.columns), tuple(checked.na))


def _without(
    parents: dict[str, tuple[str, ...]], drop_edges: Sequence[str | Edge], fixed: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Return `parents` without some edges. The nodes in `fixed` have a distribution, which needs every parent."""
    label = spell("drop_edges")
    edges = {(parent, child) for child in parents for parent in parents[child]}
    for given in drop_edges:
        parent, child = parse_edge(given, label, edges)
        if child in fixed:
            raise InputError(f"{label} {given}: the distribution of {child!r} needs {parent!r}. Edit the spec.")
        parents = parents | {child: tuple(other for other in parents[child] if other != parent)}
    return parents


def _distribution(entry: NodeEntry, nodes: Collection[str]) -> Distribution | None:
    given = [key for key in ("dist", "linear", "mixture") if getattr(entry, key) is not None]
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(given)}.")
    if entry.dist is not None:
        return Parametric.parse(entry.dist, nodes)
    if entry.linear is not None:
        return Linear(entry.linear.intercept, dict(sorted(entry.linear.weights.items())), entry.linear.sd)
    components = []
    for number, part in enumerate(entry.mixture or (), start=1):
        with located(f"mixture item {number}"):
            components.append(Component.parse(part.dist, part.weight, part.log_weight, nodes))
    return Mixture(tuple(components)) if components else None


def _parents(entry: NodeEntry, distribution: Distribution | None) -> tuple[str, ...]:
    if distribution is None:
        return tuple(entry.parents or ())
    parents = sorted(distribution.parents)
    if entry.parents is not None and sorted(set(entry.parents)) != parents:
        raise InputError(
            f"parents lists {entry.parents}, but the distribution depends on {parents}. "
            "Leave parents out: they follow from the distribution."
        )
    return tuple(parents)


def dump_spec(spec: Spec, *, include_data: bool = True) -> str:
    """Write a spec as canonical YAML: equal specs give equal text, which loads back as an equal spec."""
    document: dict[str, object] = {"name": spec.name}
    if include_data and spec.data:
        document["data"] = str(spec.data)
    if spec.columns:
        document["columns"] = list(spec.columns)
    if spec.na:
        document["na"] = list(spec.na)
    document["nodes"] = {node: _entry(spec, node) for node in spec.dag.nodes}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        """Use double quotes where needed: only they keep every control character and line break as it is."""
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def _entry(spec: Spec, node: str) -> dict[str, object]:
    entry: dict[str, object] = {"latent": True} if node in spec.dag.latent else {}
    if node in spec.types:
        entry["type"] = spec.types[node]
    if node in spec.distributions:
        entry.update(spec.distributions[node].to_entry())
    elif spec.dag.parents[node]:
        entry["parents"] = list(spec.dag.parents[node])
    return entry
