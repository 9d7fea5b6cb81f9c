"""Training, validation and test rows, from tables or by simulation."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnflow_cli.data.simulate import simulate
from bnflow_cli.data.tables import Source, Table, is_text, read_table, source_of
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.spec import Spec

SIMULATED_ROWS = {"train": 10_000, "valid": 5_000, "test": 5_000}
MIN_ROWS = {"train": 2, "valid": 1, "test": 1}

_TITLES = {"train": "training", "valid": "validation", "test": "test"}

Parts = dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Splits:
    train: pd.DataFrame
    valid: pd.DataFrame
    test: pd.DataFrame
    n_dropped: int
    test_id: str
    reference_sd: np.ndarray  # per scored column, over all rows outside the test set
    uncut: tuple[pd.DataFrame, ...]  # the three parts as they are without `train_size`


def make_splits(
    spec: Spec,
    names: Sequence[str],
    *,
    data: Source | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    rename: Mapping[str, str] | None = None,
    split_seed: int = 0,
    train_size: int | None = None,
    text: bool = False,
    keep_incomplete: bool = False,
    most_rows: int | None = None,
) -> Splits:
    """Split `data`, else the spec's own table, else rows simulated from the spec.

    Tables give the columns `names`; simulated rows keep every node's column. `text` allows columns of
    text. With `keep_incomplete`, a training or validation row stays unless all its cells are empty.
    `most_rows` cuts each part, for a trial.
    """
    names = list(names)
    if not names:
        raise InputError(f"the graph {spec.name!r} has no observed node, so there is nothing to fit.")
    if split_seed < 0:
        raise InputError(f"--split-seed must be 0 or more, not {split_seed}.")
    if train_size is not None and train_size < MIN_ROWS["train"]:
        raise InputError(f"--train-size must be at least {MIN_ROWS['train']}, not {train_size}.")
    data = spec.data if data is None else data
    if data is None and not spec.complete:
        raise InputError(f"the graph {spec.name!r} has no data. Pass --data FILE, or give every node a distribution.")
    files = {
        part: replace(Table.of(rows, rename, spec.na, spec.columns), skip_empty=True)
        for part, rows in (("data", data), ("valid", valid), ("test", test))
        if rows is not None
    }
    if sum(file.is_stdin for file in files.values()) > 1:
        raise InputError("only one of --data, --valid and --test can be -, as there is one stdin.")
    for old, new in (rename or {}).items():
        if new not in spec.dag.parents:
            hint = " The column comes first." if old in spec.dag.parents else did_you_mean(new, spec.dag.nodes)
            raise InputError(f"--rename {old}={new}: the graph {spec.name!r} has no node {new!r}.{hint}")
    mixed = [name for name in names if spec.types.get(name) == "categorical"]
    table = None if data is None else read_table(files.pop("data"), names, text=text, mixed=mixed)
    words = [] if table is None else [name for name in names if is_text(table[name])]
    given = {part: read_table(file, names, text=words) for part, file in files.items()}
    if table is None:
        parts = {
            part: simulate(spec, rows, (split_seed, stream))
            for stream, (part, rows) in enumerate(SIMULATED_ROWS.items())
        }
    else:
        parts = _split(table, given, split_seed)
    parts, n_dropped = _drop_incomplete({**parts, **given}, names, keep_incomplete)
    train, validation = parts["train"], parts["valid"]
    reference_sd = _reference_sd(train, validation, names)
    if train_size is not None:
        if data is None and train_size > len(train):
            more = simulate(spec, train_size - len(train), (split_seed, len(SIMULATED_ROWS)))
            train = pd.concat([train, more], ignore_index=True)
        if train_size > len(train):
            raise InputError(
                f"--train-size is {train_size}, but {source_of(train)} gives only {len(train)} training rows."
            )
        train, validation = (_subset(train, train_size, split_seed), _subset(validation, train_size // 2, split_seed))
    used = train, validation, parts["test"]
    if most_rows is not None:
        used = tuple(_subset(frame, most_rows, split_seed) for frame in used)  # type: ignore[assignment]
    return Splits(*used, n_dropped, rows_id(used[2], names), reference_sd, tuple(parts.values()))


def column_sd(values: np.ndarray) -> np.ndarray:
    """The sample sd down the rows, in any units: squares of the raw values could overflow."""
    size = np.abs(values).max(axis=0)
    unit = np.ldexp(1.0, np.frexp(size)[1] - 1)  # dividing by a power of two loses nothing
    return (values / unit).std(axis=0, ddof=1) * unit


def _reference_sd(train: pd.DataFrame, valid: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Over whole rows, so that it is the same for a model that keeps the others. 1 for text."""
    rows = pd.concat([train[names], valid[names]])
    whole = rows.notna().all(axis="columns").to_numpy()
    sds = np.ones(len(names))
    for position, name in enumerate(names):
        if not is_text(train[name]):
            own = rows[name].to_numpy()
            values = own[whole if whole.sum() > 1 else ~np.isnan(own)]
            sds[position] = column_sd(values) if len(values) > 1 else np.nan
    return sds


def _split(table: pd.DataFrame, given: Parts, split_seed: int) -> Parts:
    """Hold out 20% to test and 10% to validate, unless given. Each part keeps the table's order."""
    shuffled = np.random.default_rng(split_seed).permutation(len(table))
    n_test = 0 if "test" in given else max(1, round(0.2 * len(table)))
    n_valid = 0 if "valid" in given else max(1, round(0.1 * len(table)))
    test, valid, train = np.split(shuffled, [n_test, n_test + n_valid])
    return {part: table.iloc[np.sort(rows)] for part, rows in (("train", train), ("valid", valid), ("test", test))}


def _subset(frame: pd.DataFrame, rows: int, split_seed: int) -> pd.DataFrame:
    """A random subset, as a table may be sorted. A smaller one lies within a larger one."""
    return frame.iloc[np.sort(np.random.default_rng((split_seed, 99)).permutation(len(frame))[:rows])]


def _drop_incomplete(parts: Parts, names: list[str], keep_incomplete: bool) -> tuple[Parts, int]:
    """Dropping after the split keeps each row in its part, whichever columns a model uses."""
    empty = {part: frame[names].isna() for part, frame in parts.items()}
    dropped = {part: cells.any(axis="columns").to_numpy() for part, cells in empty.items()}
    if keep_incomplete:
        dropped |= {part: empty[part].all(axis="columns").to_numpy() for part in ("train", "valid")}
    kept = {part: frame[~dropped[part]] if dropped[part].any() else frame for part, frame in parts.items()}
    total = sum(map(len, parts.values()))
    n_dropped = total - sum(map(len, kept.values()))
    if n_dropped:
        counts = (
            pd.concat(empty[part][dropped[part]] for part in parts).sum().sort_values(ascending=False, kind="stable")
        )
        columns = ", ".join(f"{name!r} ({count:,})" for name, count in counts[counts > 0].head(5).items())
        sources = dict.fromkeys(source_of(parts[part]) for part in parts if len(kept[part]) < len(parts[part]))
        problem = f"{' and '.join(sources)}: {n_dropped:,} of {total:,} rows have an empty cell, in {columns}"
        if keep_incomplete:
            problem += " (not counting the training and validation rows, which may have some)"
        elif 2 * n_dropped > total:
            raise InputError(f"{problem}. Fill those columns in, mark them with --latent, or use --model grf-markov.")
        logging.getLogger("bnflow").warning("%s. They are left out.", problem)
    for part, frame in kept.items():
        if len(frame) < MIN_ROWS[part]:
            raise InputError(
                f"{source_of(frame)}: too few complete rows. The {_TITLES[part]} set would have "
                f"{len(frame)}, and needs at least {MIN_ROWS[part]}."
            )
    return kept, n_dropped


def rows_id(rows: pd.DataFrame, names: list[str]) -> str:
    columns = sorted(names)
    digest = hashlib.sha256(json.dumps(columns).encode())
    digest.update(rows[[name for name in columns if not is_text(rows[name])]].to_numpy(dtype="<f8").tobytes())
    for name in columns:
        if is_text(rows[name]):
            digest.update(json.dumps(rows[name].tolist()).encode())
    return digest.hexdigest()[:12]
