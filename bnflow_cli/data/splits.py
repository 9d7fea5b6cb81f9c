"""Training, validation and test rows, from tables or by simulation."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bnflow_cli.data.censoring import side_column
from bnflow_cli.data.copies import originals
from bnflow_cli.data.reading.notation import MISSING_TEXTS
from bnflow_cli.data.reading.sources import Source, Table
from bnflow_cli.data.simulate import simulate
from bnflow_cli.data.tables import is_text, read_table, source_of
from bnflow_cli.data.words import are_plain_numbers, corrected, corrections, takes_words
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.spec import Spec
from bnflow_cli.options import check_number, check_seed, spell

SIMULATED_ROWS = {"train": 10_000, "valid": 5_000, "test": 5_000}
HELD_OUT_SHARES = {"test": 0.2, "valid": 0.1}
FEWEST_ROWS = {"train": 2, "valid": 1, "test": 1}
PART_TITLES = {"train": "training", "valid": "validation", "test": "test"}

Parts = dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Splits:
    """The three parts of the rows, in the data's units."""

    train: pd.DataFrame
    valid: pd.DataFrame
    test: pd.DataFrame
    n_dropped: int
    test_id: str
    reference_sd: np.ndarray  # of each scored column, over all rows outside the test set
    uncut: tuple[pd.DataFrame, ...]  # the three parts as they are without `train_size`
    all_rows: bool = False
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of the columns whose words have one

    @property
    def fitted(self) -> tuple[pd.DataFrame, ...]:
        """The parts on which the final model is trained."""
        return (self.train, self.valid) if self.all_rows else (self.train,)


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
    all_rows: bool = False,
    text: bool = False,
    keep_incomplete: bool = False,
    most_rows: int | None = None,
) -> Splits:
    """Split `data`, or else the spec's own table, or else rows simulated from the spec.

    Tables give the columns `names`, and simulated rows keep every node's column. `text` allows columns of words.
    With `keep_incomplete`, a training or validation row stays unless all its cells are empty. With `all_rows`, the
    test set is empty unless it is given. `most_rows` cuts each part short, for a trial.
    """
    names = list(names)
    if not names:
        raise InputError(f"the graph {spec.name!r} has no observed node, so there is nothing to fit.")
    check_seed(split_seed, "split_seed")
    if train_size is not None:
        check_number(spell("train_size"), train_size, low=FEWEST_ROWS["train"])
    data = spec.data if data is None else data
    if data is None and not spec.complete:
        raise InputError(
            f"the graph {spec.name!r} has no data. Pass {spell('data', 'FILE')}, or give every node a distribution."
        )
    given = _read(spec, names, {"data": data, "valid": valid, "test": test}, rename or {}, text)
    held_out = [part for part in HELD_OUT_SHARES if part not in given and not (all_rows and part == "test")]
    if data is None:
        parts = _simulated(spec, held_out, split_seed)
    else:
        parts = _split(given.pop("data"), names, held_out, split_seed)
    orders = parts["train"].attrs.get("orders", {})
    parts |= given
    parts, n_dropped = _drop_incomplete(parts, names, keep_incomplete)
    parts.setdefault("test", parts["train"].head(0))
    uncut = (parts["train"], parts["valid"], parts["test"])
    reference_sd = _reference_sd(pd.concat([parts["train"][names], parts["valid"][names]]))
    if train_size is not None:
        if data is None and train_size > len(parts["train"]):
            more = simulate(spec, train_size - len(parts["train"]), (split_seed, len(SIMULATED_ROWS)))
            parts["train"] = pd.concat([parts["train"], more], ignore_index=True)
        parts |= _shrunk(parts["train"], parts["valid"], train_size, split_seed)
    if most_rows is not None:
        parts = {part: _subset(frame, most_rows, split_seed) for part, frame in parts.items()}
    test_id = rows_id(parts["test"], names)
    train, valid_rows, test_rows = (parts[part] for part in PART_TITLES)
    return Splits(train, valid_rows, test_rows, n_dropped, test_id, reference_sd, uncut, all_rows, orders)


def _read(
    spec: Spec, names: list[str], sources: Mapping[str, Source | None], rename: Mapping[str, str], text: bool
) -> Parts:
    """Read the tables that were given. The one under "data" decides which columns hold words."""
    tables = {
        part: replace(Table.for_spec(source, spec, rename), skip_empty=True)
        for part, source in sources.items()
        if source is not None
    }
    if sum(table.is_stdin for table in tables.values()) > 1:
        options = f"{spell('data')}, {spell('valid')} and {spell('test')}"
        raise InputError(f"only one of {options} can be -, as there is one stdin.")
    for old, new in rename.items():
        if str(new) not in spec.dag.parents:
            hint = " The column comes first." if old in spec.dag.parents else did_you_mean(str(new), spec.dag.nodes)
            raise InputError(f"{spell('rename', {old: new})}: the graph {spec.name!r} has no node {new!r}.{hint}")
    stated = [name for name in names if takes_words(spec.types.get(name, ""))]
    if "data" not in tables:
        return {part: read_table(table, names) for part, table in tables.items()}
    frames = {"data": read_table(tables["data"], names, text=text, as_written=stated)}
    words = [name for name in names if is_text(frames["data"][name])]
    codes = [name for name in stated if ":" not in spec.types[name] and _are_numbers(frames["data"][name])]
    if codes:
        words = [name for name in words if name not in codes]
        del frames["data"]
    frames |= {part: read_table(table, names, text=words) for part, table in tables.items() if part not in frames}
    from_file = not isinstance(tables["data"].source, pd.DataFrame)
    for name in words:
        if name in stated:
            levels = spec.types[name].split(":")[1:]
            changes = dict.fromkeys(set(MISSING_TEXTS).difference(levels)) if levels else {}
        else:
            changes = corrections(name, pd.concat(frame[name] for frame in frames.values()), from_file)
        for frame in frames.values():
            frame[name] = corrected(frame[name], changes)
    return frames


def _are_numbers(words: pd.Series) -> bool:
    return are_plain_numbers(words.dropna().unique().tolist())


def _simulated(spec: Spec, held_out: Sequence[str], split_seed: int) -> Parts:
    return {
        part: simulate(spec, rows, (split_seed, stream))
        for stream, (part, rows) in enumerate(SIMULATED_ROWS.items())
        if part == "train" or part in held_out
    }


def _split(table: pd.DataFrame, names: list[str], held_out: Sequence[str], split_seed: int) -> Parts:
    """Hold out a share of the rows for each of the named parts. Each part keeps the table's order.

    The copies of a row go where it does, as a model would otherwise be tested on rows that it has seen.
    """
    first = originals(table[names])
    shuffled = np.random.default_rng(split_seed).permutation(np.unique(first))
    sizes = [max(1, round(HELD_OUT_SHARES[part] * len(shuffled))) for part in held_out]
    pieces = dict(zip([*held_out, "train"], np.split(shuffled, np.cumsum(sizes, dtype=int)), strict=True))
    return {part: table[np.isin(first, rows)] for part, rows in reversed(pieces.items())}


def _shrunk(train: pd.DataFrame, valid: pd.DataFrame, train_size: int, split_seed: int) -> Parts:
    if train_size > len(train):
        raise InputError(
            f"{spell('train_size')} is {train_size}, but {source_of(train)} gives only {len(train)} training rows."
        )
    return {"train": _subset(train, train_size, split_seed), "valid": _subset(valid, train_size // 2, split_seed)}


def _subset(frame: pd.DataFrame, rows: int, split_seed: int) -> pd.DataFrame:
    """Choose rows at random, as a table may be sorted. A smaller subset lies within a larger one."""
    shuffled = np.random.default_rng((split_seed, 99)).permutation(len(frame))
    return frame.iloc[np.sort(shuffled[:rows])]


def _drop_incomplete(parts: Parts, names: list[str], keep_incomplete: bool) -> tuple[Parts, int]:
    """Drop rows with missing values. Doing so after the split keeps each row in its part, for every model."""
    kept = {}
    dropped = {}
    empties = {part: frame[names].isna() for part, frame in parts.items()}
    # Whole test rows are what other models are tested on, but none of those takes a table with so few.
    mostly_incomplete = pd.concat(empties.values()).any(axis="columns").mean() > 0.5
    if "test" in empties and empties["test"].any(axis="columns").all():
        mostly_incomplete = True
    for part, frame in parts.items():
        empty = empties[part]
        partial_rows_serve = keep_incomplete and (part != "test" or mostly_incomplete)
        unusable = empty.all(axis="columns") if partial_rows_serve else empty.any(axis="columns")
        kept[part] = frame
        if unusable.any():
            kept[part] = frame[~unusable.to_numpy()]
            dropped[part] = empty[unusable.to_numpy()]
    n_dropped = sum(map(len, dropped.values()))
    if n_dropped:
        _report_dropped(parts, dropped, keep_incomplete)
    for part, frame in kept.items():
        if len(frame) < FEWEST_ROWS[part]:
            raise InputError(
                f"{source_of(frame)}: too few complete rows. The {PART_TITLES[part]} set would have "
                f"{len(frame)}, and needs at least {FEWEST_ROWS[part]}."
            )
    return kept, n_dropped


def _report_dropped(parts: Parts, dropped: Parts, keep_incomplete: bool) -> None:
    """Warn of the dropped rows, of which `dropped` marks the empty cells. Refuse to drop most of a table."""
    empty = pd.concat(dropped.values())
    total = sum(map(len, parts.values()))
    counts = empty.sum().sort_values(ascending=False, kind="stable")
    columns = ", ".join(f"{name!r} ({count:,})" for name, count in counts[counts > 0].head(5).items())
    sources = " and ".join(dict.fromkeys(source_of(parts[part]) for part in dropped))
    problem = f"{sources}: {len(empty):,} of {total:,} rows have an empty cell, in {columns}"
    if keep_incomplete:
        problem += " (not counting the training and validation rows, which may have some)"
    elif 2 * len(empty) > total:
        raise InputError(
            f"{problem}. Fill those columns in, mark them with {spell('latent')}, "
            f"or use {spell('model', 'grf-markov')}."
        )
    logging.getLogger("bnflow").warning("%s. They are left out.", problem)


def column_sd(values: np.ndarray) -> np.ndarray:
    """Return the sample sd down the rows, in any units, even those whose squares would overflow."""
    size = np.abs(values).max(axis=0)
    unit = np.ldexp(1.0, np.frexp(size)[1] - 1)  # dividing by a power of two loses nothing
    return (values / unit).std(axis=0, ddof=1) * unit


def _reference_sd(rows: pd.DataFrame) -> np.ndarray:
    """Return each column's sd over the complete rows, which every model has. It is 1 for words."""
    complete = rows.notna().all(axis="columns").to_numpy()
    sds = np.ones(rows.shape[1])
    for position, (_, column) in enumerate(rows.items()):
        if not is_text(column):
            values = column.to_numpy()
            values = values[complete if 2 * complete.sum() > len(rows) else ~np.isnan(values)]
            sds[position] = column_sd(values) if len(values) > 1 else np.nan
    return sds


def rows_id(rows: pd.DataFrame, names: Sequence[str]) -> str:
    """Return a hash of these columns of the rows."""
    columns = sorted(names)
    digest = hashlib.sha256(json.dumps(columns).encode())
    digest.update(rows[[name for name in columns if not is_text(rows[name])]].to_numpy(dtype="<f8").tobytes())
    for name in columns:
        if is_text(rows[name]):
            digest.update(json.dumps(rows[name].tolist()).encode())
        if side_column(name) in rows:
            digest.update(rows[side_column(name)].to_numpy(dtype="<f8", na_value=0.0).tobytes())
    return digest.hexdigest()[:12]
