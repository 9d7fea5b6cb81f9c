"""Graphs and models, looked at without training anything."""

import logging
from pathlib import Path

import pandas as pd

from bnflow_cli.api.arguments import Graph, as_spec
from bnflow_cli.data import simulate as simulation
from bnflow_cli.errors import InputError
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.graph.spec import BUILTIN_FOLDER, Spec, builtin_names, dump_spec, load_spec
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.models.registry import MODELS
from bnflow_cli.ranges import parse_seeds
from bnflow_cli.runs.store import PathLike

MOST_SIMULATED_CELLS = 500_000_000


def _size(spec: Spec) -> str:
    return f"{len(spec.dag.nodes)} nodes, {len(spec.dag.edges)} edges, {len(spec.dag.latent)} latent"


def describe(
    graph: Graph, *, structure: str = "true", inverse: bool = False, seed: int = 0, out: PathLike | None = None
) -> pd.DataFrame:
    """Check a graph, or a variant of it, and give a row for each node, parents first. `out` gets it as a spec."""
    spec = as_spec(graph)
    dag = with_structure(spec.dag, structure, seed)
    if inverse and not dag.latent:
        raise InputError(f"--inverse: the graph {spec.name!r} has no latent node to infer.")
    if (dag := faithful_inverse(dag) if inverse else dag) != spec.dag:
        spec = Spec(spec.name, spec.data, dag, spec.types)
    logging.getLogger("bnflow").info("%s: %s.", spec.name, _size(spec))
    if out is not None:
        if Path(out).suffix not in (".yaml", ".yml"):
            raise InputError(f"--out {out}: the file's name must end in .yaml.")
        try:
            with Path(out).open("x", encoding="utf-8") as file:
                file.write(dump_spec(spec))
        except OSError as error:
            raise InputError(f"--out {out}: {error.strerror}.") from None
    return pd.DataFrame(
        {
            "node": node,
            "latent": node in dag.latent,
            "type": spec.types.get(node),
            "parents": ", ".join(dag.parents[node]),
        }
        for node in dag.order
    )


def simulate(graph: Graph, n: int, *, seed: int = 0) -> pd.DataFrame:
    """`n` rows from the spec's own distributions, latent nodes included."""
    spec = as_spec(graph)
    most = MOST_SIMULATED_CELLS // len(spec.dag.nodes)
    if not 1 <= n <= most:
        raise InputError(f"--simulate: expected 1 to {most:,} rows, not {n}.")
    return simulation.simulate(spec, n, parse_seeds(seed)[0])


def catalogue() -> pd.DataFrame:
    """The models, with their tasks and options, and the built-in graphs."""
    rows = [
        {
            "kind": "model",
            "name": name,
            "summary": model.summary,
            "tasks": " ".join(model.tasks),
            "options": " ".join(model.options),
        }
        for name, model in MODELS.items()
    ]
    for name in builtin_names():
        spec = load_spec(BUILTIN_FOLDER / f"{name}.yaml")
        data = "simulates its data" if spec.complete else "with data" if spec.data else "needs --data"
        rows.append({"kind": "graph", "name": name, "summary": f"{_size(spec)}; {data}"})
    return pd.DataFrame(rows)
