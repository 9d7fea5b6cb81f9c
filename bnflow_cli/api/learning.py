"""Learning a graph from a table."""

import logging
import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnflow_cli.api.arguments import Graph, as_list, as_spec, with_reading
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.splits import make_splits
from bnflow_cli.data.tables import Source, Table, is_text
from bnflow_cli.errors import InputError, flag
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.graph.spec import Spec, expand_wildcard, find_graph, located
from bnflow_cli.graph.writing import DRAWINGS, check_out, write_graph
from bnflow_cli.ranges import Numbers, parse_seeds
from bnflow_cli.runs.dataset import Dataset
from bnflow_cli.runs.store import PathLike
from bnflow_cli.training.structure.edges import ANY, SIGNS, as_dag, known_edges, node_named
from bnflow_cli.training.structure.methods import (
    FEWEST_ROWS,
    MAX_PARENTS,
    METHODS,
    MOST_COLUMNS,
    NORMALIZERS,
    given_penalties,
    usual_penalty,
)
from bnflow_cli.training.structure.table import column_names, is_id, usable_columns, with_text_as_numbers

log = logging.getLogger("bnflow")


def _is_graph(given: str | Edge | Path) -> bool:
    return isinstance(given, Path) or (
        isinstance(given, str) and (os.access(given, os.F_OK) or not any(sign in given for sign in SIGNS))
    )


def _nodes(table: Table, start: Spec, ignore: list[str], types: Mapping[str, str]) -> tuple[Spec, list[str]]:
    """A spec with the table's columns and no edges, and those of them that are ids."""
    names = column_names(table, start.dag.nodes)
    if hidden := sorted(start.dag.latent.difference(names)):
        log.warning("--start: left out, as latent with no column: %s.", ", ".join(map(repr, hidden)))
    with located("--start"):
        for node in sorted(set(start.dag.nodes).difference(hidden)):
            node_named(node, names)
    if "*" in types and "*" not in names:
        types = expand_wildcard(types, [name for name in names if name not in start.types])
    with located("--type"):
        types = start.types | {node_named(name, names): kind for name, kind in types.items()}
    with located("--ignore"):
        names = sorted(set(names) - {node_named(name, names) for name in ignore})
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{table.label}: there are {len(names):,} columns, and learn takes at most {MOST_COLUMNS}.")
    categorical = [name for name, kind in types.items() if kind == "categorical"]
    frame = usable_columns(table, names, categorical) if names else pd.DataFrame()
    if (count := frame.shape[1]) < 2:
        raise InputError(f"{table.label}: a graph needs two usable columns or more, and there are {count}.")
    if words := [name for name in frame.columns if is_text(frame[name])]:
        if stated := [name for name in words if types.get(name, "categorical") != "categorical"]:
            raise InputError(f"{table.label}: column {stated[0]!r} holds text, but its type is {types[stated[0]]}.")
        log.warning(
            "Text, kept as categorical: %s. Train with --model grf-markov; for other models, learn with --ignore NAME.",
            ", ".join(map(repr, words)),
        )
    types = {name: kind for name, kind in types.items() if name in frame} | dict.fromkeys(words, "categorical")
    spec = replace(start, dag=as_dag(list(frame.columns), ()), types={}, distributions={})
    return spec.with_overrides(types=types), [name for name in frame.columns if is_id(frame[name])]


def _sparsest_of_the_best(edges: list[int], valid: list[np.ndarray]) -> int:
    """Validation NLL alone would keep edges that gain nothing, so one standard error of the difference is a tie."""
    best = int(np.argmin([np.nan_to_num(nll.mean(), nan=np.inf) for nll in valid]))
    gaps = [nll - valid[best] for nll in valid]
    tied = [k for k, gap in enumerate(gaps) if k == best or gap.mean() <= gap.std() / math.sqrt(len(gap))]
    return min(tied, key=lambda k: (edges[k], valid[k].mean()))


def learn(
    data: Source,
    out: PathLike | None = None,
    *,
    method: str = "search",
    min_gain: Numbers | None = None,
    max_parents: int | None = None,
    l1: Numbers | None = None,
    normalizer: str | None = None,
    require: str | Iterable[str | Edge | Path] = (),
    forbid: str | Iterable[str | Edge] = (),
    start: Graph | None = None,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    rename: Mapping[str, str] | None = None,
    na: Any = (),
    columns: str | Sequence[str] | None = None,
    split_seed: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """Learn a graph for each value of `min_gain` or `l1`, give a row for each, and write the chosen one to `out`.

    An edge is "PARENT,CHILD" or a pair of names. `require` also takes graph files.
    """
    if drop_edges and start is None:
        raise InputError("--drop-edge applies to the graph of --start. To rule an edge out, use --forbid.")
    options = {"min_gain": min_gain, "max_parents": max_parents, "l1": l1, "normalizer": normalizer}
    penalties, seed = given_penalties(method, options), parse_seeds(seed)[0]
    parse_seeds(split_seed, "--split-seed")
    required = [require] if isinstance(require, str | Path) else list(require)
    forbidden = [forbid] if isinstance(forbid, str) else list(forbid)
    graph_files = [given for given in (*filter(_is_graph, required), start) if isinstance(given, str | Path)]
    with located("--require (PARENT,CHILD or a graph)"):
        required_edges = [
            edge
            for given in required
            for edge in (as_spec(str(given), adjacency).dag.edges if _is_graph(given) else [given])
        ]
    begun = with_reading(
        Spec("learned", None, Dag({})) if start is None else as_spec(start, adjacency, drop_edges), na, columns
    )
    inputs = [path for given in (data, valid, test) if given is not None and (path := Table.of(given).path)]
    inputs += [find_graph(str(given)) for given in graph_files]
    if out is not None:
        check_out(out, inputs)
        if Path(out).suffix.lower() in DRAWINGS:
            raise InputError(
                f"--out {out}: a drawing would not keep the graph. Write .yaml, and draw it with bnflow graph."
            )

    table = replace(Table.of(data, rename, begun.na, begun.columns), skip_empty=True)
    spec, ids = _nodes(table, replace(begun, name=Path(out).stem if out else "learned"), as_list(ignore), types or {})
    names = spec.dag.nodes
    if ids:
        log.warning("Kept with no edges, as an id: %s. To drop one, use --ignore NAME.", ", ".join(map(repr, ids)))
    forbidden += [edge for name in ids for edge in ((name, ANY), (ANY, name))]
    known = known_edges(
        names,
        [str(e) if isinstance(e, Path) else e for e in required_edges],
        forbidden,
        [edge for edge in begun.dag.edges if not begun.dag.latent.difference(names).intersection(edge)],
    )
    renames = {old: new for old, new in table.rename.items() if new in names}
    splits = with_text_as_numbers(
        make_splits(spec, names, data=data, valid=valid, test=test, rename=renames, split_seed=split_seed, text=True)
    )
    if (count := len(splits.train) + len(splits.valid)) < FEWEST_ROWS:
        raise InputError(f"{table.label}: {count} rows outside the test set are too few; learn needs {FEWEST_ROWS}.")
    dataset = Dataset(spec, splits, Columns.fit(splits, names, spec.types, raw=False, infer_positive=True), split_seed)
    encoded = {part: own.rows for part, own in dataset.parts.items()}

    from bnflow_cli.training.structure.learner import Learner  # torch loads once the input is known to be sound

    log.info("Learning a graph of %d columns from %s rows.", len(names), f"{count:,}")
    train_rows, valid_rows = (part[list(names)].to_numpy() for part in (splits.train, splits.valid))
    learner = Learner(names, known, train_rows, valid_rows, encoded, dataset.columns.cell_widths)
    rows, graphs, valid_nlls = [], [], []
    for penalty in penalties or [usual_penalty(method, count, len(names))]:
        started = time.perf_counter()
        edges, nll = learner.learn(seed, method, penalty, normalizer or NORMALIZERS[0], max_parents or MAX_PARENTS)
        valid_nll, test_nll = (pd.Series(nll[part] - dataset.parts[part].log_jacobian) for part in ("valid", "test"))
        graphs.append(edges)
        valid_nlls.append(valid_nll.to_numpy())
        rows.append(
            {"method": method, METHODS[method][0]: penalty, "seed": seed, "edges": len(edges), "chosen": False}
            | {"val_nll": valid_nll.mean(skipna=False), "nll": test_nll.mean(skipna=False), "nll_se": test_nll.sem()}
            | {"n_train": len(splits.train), "n_dropped": splits.n_dropped, "n_test": len(splits.test)}
            | {"seconds": time.perf_counter() - started, "edge_list": "; ".join(map(" -> ".join, edges))}
        )
        if len(penalties) > 1:
            log.info("%s %g: %d edges.", flag(METHODS[method][0]), penalty, len(edges))
    chosen = _sparsest_of_the_best([len(edges) for edges in graphs], valid_nlls)
    rows[chosen]["chosen"] = True
    if out is not None:
        # A spec cannot hold --rename, so it names the table only if it can read it alone.
        source = table.path if table.path and table.path.is_file() and not table.rename else None
        write_graph(replace(spec, dag=as_dag(names, graphs[chosen]), data=source), out, inputs)
        log.info("Wrote %s: %d nodes, %d edges.", out, len(names), len(graphs[chosen]))
    return pd.DataFrame(rows)
