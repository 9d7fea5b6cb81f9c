"""The graph spec: a graph, its column types and, where known, its true distributions."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Cycle, Dag
from bnflow_cli.graph.distributions import Component, Distribution, Linear, Mixture, Parametric
from bnflow_cli.graph.document import parse_document, read_text
from bnflow_cli.graph.formats import foreign_document
from bnflow_cli.graph.schema import NodeEntry, validate

TYPES = ("real", "positive", "integer", "categorical", "spiked")

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the built-in graphs inside the package; a checkout has them beside it.
BUILTIN_FOLDER = _PACKAGE / "graphs" if (_PACKAGE / "graphs").is_dir() else _PACKAGE.parent / "graphs"


@dataclass(frozen=True)
class Spec:
    """`types` and `distributions` hold only the nodes for which the spec states one."""

    name: str
    data: Path | None
    dag: Dag
    types: dict[str, str] = field(default_factory=dict)
    distributions: dict[str, Distribution] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # of a table that has no header
    na: tuple[str, ...] = ()  # more codes for a missing value

    @property
    def complete(self) -> bool:
        """Whether the spec defines a joint distribution, and so can simulate its own data."""
        return len(self.distributions) == len(self.dag.nodes)

    def require_complete(self, purpose: str) -> None:
        if not self.complete:
            node = next(node for node in self.dag.nodes if node not in self.distributions)
            raise InputError(f"the graph {self.name!r} cannot {purpose}: node {node!r} has no distribution.")

    def with_overrides(self, latent: Sequence[str] = (), types: Mapping[str, str] | None = None) -> "Spec":
        """The spec with more latent nodes (`--latent`) and other column types (`--type`)."""
        types = types or {}
        if "*" in types and "*" not in self.dag.parents:
            types = expand_wildcard(types, [node for node in self.dag.nodes if node not in self.types])
        for option, names in (("--latent", latent), ("--type", types)):
            for name in names:
                if name not in self.dag.parents:
                    hint = did_you_mean(name, self.dag.nodes)
                    raise InputError(f"{option}: the graph {self.name!r} has no node {name!r}.{hint}")
        for name, kind in types.items():
            with located(f"--type {name}={kind}"):
                _check_type(kind)
        dag = Dag(self.dag.parents, self.dag.latent | set(latent))
        return replace(self, dag=dag, types=dict(sorted({**self.types, **types}.items())))


def expand_wildcard(types: Mapping[str, str], untyped: Sequence[str]) -> dict[str, str]:
    """Replace the entry for `*` by one for each of the `untyped` nodes. A type stated by name stays."""
    named = dict(types)
    kind = named.pop("*")
    with located(f"--type *={kind}"):
        _check_type(kind)
    return dict.fromkeys(untyped, kind) | named


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of an InputError raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def builtin_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in BUILTIN_FOLDER.glob("*.yaml")))


def load_spec(path_or_builtin_name: str | Path, adjacency: str | None = None, drop_edges: Sequence[str] = ()) -> Spec:
    """Read a graph in any format. A bare name that is no file here (`ecoli`, `ecoli.yaml`) is a built-in one.

    `adjacency` gives a matrix's direction. Each of `drop_edges` is `PARENT,CHILD` or `PARENT->CHILD`.
    """
    path = find_graph(os.fspath(path_or_builtin_name))
    text = read_text(path)
    with located(path):
        document = foreign_document(text, path.suffix.lower(), adjacency)
    document = document or parse_document(text, path)
    with located(path):
        spec = spec_from_dict(document, path.stem, drop_edges)
    return replace(spec, data=(path.parent / spec.data).resolve()) if spec.data else spec


def find_graph(given: str) -> Path:
    path = Path(given)
    # Not Path.is_file: that is false for a pipe, and raises on a name that is too long.
    is_file_here = os.access(given, os.F_OK) and not path.is_dir()
    if is_file_here or path.name != given:
        return path
    name = given.removesuffix(".yaml").removesuffix(".yml")
    if name not in builtin_names():
        hint = did_you_mean(name, [*builtin_names(), *(file.name for file in Path().glob("*.yaml"))])
        raise InputError(f"{given}: no such file, and no built-in graph of that name.{hint}")
    return BUILTIN_FOLDER / f"{name}.yaml"


def spec_from_dict(document: Mapping[str, Any], name: str = "graph", drop_edges: Sequence[str] = ()) -> Spec:
    """Build a spec from the keys that a spec file has. `name` serves if the document gives none."""
    entry = validate(document)
    parents, types, distributions = {}, {}, {}
    for node, own in sorted(entry.nodes.items()):
        with located(f"node {node!r}"):
            if own.type is not None:
                types[node] = _check_type(own.type)
            parents[node] = tuple(own.parents or ())
            if distribution := _distribution(own, entry.nodes):
                distributions[node] = distribution
                parents[node] = _parents_of(distribution, own.parents)
    try:
        latent = frozenset(node for node, own in entry.nodes.items() if own.latent)
        dag = Dag(_without(parents, drop_edges, distributions), latent)
    except Cycle as cycle:
        if cycle.edge[1] not in distributions:
            cycle.args = (f"{cycle} Leave one edge out, as with --drop-edge {shlex.quote(','.join(cycle.edge))}.",)
        raise
    data = Path(entry.data) if entry.data else None
    return Spec(entry.name or name, data, dag, types, distributions, tuple(entry.columns), tuple(entry.na))


def _without(
    parents: dict[str, tuple[str, ...]], drop_edges: Sequence[str], fixed: Collection[str]
) -> dict[str, tuple[str, ...]]:
    # A name may hold any sign, so the option is looked up among the edges rather than cut in two.
    edges = [(parent, child) for child in parents for parent in parents[child]] if drop_edges else []
    spelled = {sign.join(edge): edge for sign in (":", " -> ", "->", ", ", ",") for edge in edges}
    for given in drop_edges:
        if given not in spelled:
            hint = did_you_mean(given, map(",".join, edges))
            raise InputError(f"--drop-edge {given}: there is no such edge. Write PARENT,CHILD.{hint}")
        parent, child = spelled[given]
        if child in fixed:
            raise InputError(f"--drop-edge {given}: the distribution of {child!r} needs {parent!r}. Edit the spec.")
        parents = parents | {child: tuple(other for other in parents[child] if other != parent)}
    return parents


def _check_type(kind: str) -> str:
    if kind not in TYPES:
        raise InputError(f"unknown type {kind!r}.{did_you_mean(kind, TYPES)}")
    return kind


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


def _parents_of(distribution: Distribution, listed: list[str] | None) -> tuple[str, ...]:
    parents = sorted(distribution.parents)
    if listed is not None and sorted(set(listed)) != parents:
        raise InputError(
            f"parents lists {listed}, but the distribution depends on {parents}. "
            "Leave parents out: they follow from the distribution."
        )
    return tuple(parents)


def dump_spec(spec: Spec, *, include_data: bool = True) -> str:
    """Canonical YAML: equal specs give equal text, which loads back as an equal spec."""
    document: dict[str, Any] = {"name": spec.name}
    if include_data and spec.data:
        document["data"] = str(spec.data)
    document |= {key: list(values) for key, values in (("columns", spec.columns), ("na", spec.na)) if values}
    document["nodes"] = {node: _entry(spec, node) for node in spec.dag.nodes}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # Only double quotes keep every control character and line break as it is.
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def _entry(spec: Spec, node: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"latent": True} if node in spec.dag.latent else {}
    if node in spec.types:
        entry["type"] = spec.types[node]
    if node in spec.distributions:
        entry.update(spec.distributions[node].to_entry())
    elif spec.dag.parents[node]:
        entry["parents"] = list(spec.dag.parents[node])
    return entry
