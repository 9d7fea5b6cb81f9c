"""Which of a table's columns become nodes, when there is no graph to name them."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bnflow_cli.data.kinds import check_types
from bnflow_cli.data.kinds.categorical import Categorical, is_like_an_id
from bnflow_cli.data.reading.matching import renamed, stated_header
from bnflow_cli.data.reading.notation import MISSING_TEXTS, parse_number
from bnflow_cli.data.reading.records import open_records
from bnflow_cli.data.reading.sources import Table, open_columnar
from bnflow_cli.data.splits import Splits
from bnflow_cli.data.tables import is_text, read_table
from bnflow_cli.data.traits import is_whole
from bnflow_cli.data.words import takes_words
from bnflow_cli.discovery.methods import MOST_COLUMNS
from bnflow_cli.errors import InputError, listed, located
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.edges import WILDCARD, column_named
from bnflow_cli.graph.spec import Spec
from bnflow_cli.options import spell
from bnflow_cli.text import fold, unguarded

_ID_NAME = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[dD]|(?i:index|idx|row|unnamed: \d+)")

log = logging.getLogger("bnflow")


def spec_of_columns(
    table: Table, start: Spec, ignore: Sequence[str], types: Mapping[str, str]
) -> tuple[Spec, list[str]]:
    """Return `start` with the table's usable columns as its nodes and no edges, and the columns that are ids."""
    names = header_names(table, start.dag.nodes)
    unobserved = sorted(start.dag.latent.difference(names))
    if unobserved:
        log.warning("%s: left out, as latent with no column: %s.", spell("start"), listed(unobserved))
    for node in start.dag.observed:
        _column_named(node, names, "start")
    types = {name if name == WILDCARD else _column_named(name, names, "types"): types[name] for name in types}
    spec = replace(start, dag=Dag.from_edges((), names), distributions={}).with_overrides(types=types)
    check_types(spec)

    names = sorted(set(names) - {_column_named(name, names, "ignore") for name in ignore})
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{table.label}: there are {len(names):,} columns, and learn takes at most {MOST_COLUMNS}.")
    categorical = [name for name, kind in spec.types.items() if takes_words(kind)]
    frame = usable_columns(table, names, categorical) if names else pd.DataFrame()
    names = list(frame.columns)
    if len(names) < 2:
        raise InputError(f"{table.label}: a graph needs two usable columns or more, and there are {len(names)}.")

    types = {name: kind for name, kind in spec.types.items() if name in names}
    text = [name for name in names if is_text(frame[name])]
    for name in text:
        if not takes_words(types.get(name, Categorical.kind)):
            raise InputError(f"{table.label}: column {name!r} holds text, but its type is {types[name]}.")
    if text:
        log.warning(
            f"Text, kept as categorical: {listed(text)}. Train with {spell('model', 'grf-markov')}; "
            f"for other models, learn with {spell('ignore', 'NAME')}."
        )
    ids = [name for name in names if _is_id(frame[name])]
    if ids:
        log.warning("Kept with no edges, as an id: %s. To drop one, use %s.", listed(ids), spell("ignore", "NAME"))
    return replace(spec, dag=Dag.from_edges((), names), types=types), ids


def _column_named(name: str, names: Collection[str], option: str) -> str:
    with located(spell(option)):
        return column_named(name, names)


def header_names(table: Table, nodes: Sequence[str]) -> list[str]:
    """Return the names of a table's columns, sorted. One that matches a node takes the node's spelling."""
    columnar = open_columnar(table)
    if columnar:
        header = columnar.header or stated_header(table, columnar.shape[1])
    else:
        with open_records(table, table.columns or nodes) as records:
            header = records.header
        if not table.columns:
            _check_is_header(table, header)
    for new in table.rename.values():
        if new in header and new not in table.rename:
            raise InputError(f"{spell('rename')}: {table.label} has a column {new!r} already. Choose another name.")
    nameless = sum(not name.strip() for name in header)
    if nameless:
        log.warning("Left out: %d %s with no name.", nameless, "column" if nameless == 1 else "columns")
    names = {unguarded(name).strip() for name in renamed(table, header)} - {""}
    spellings = {fold(node): node for node in nodes if node not in names}
    return sorted(name if name in nodes else spellings.get(fold(name), name) for name in names)


def _check_is_header(table: Table, header: list[str]) -> None:
    """Refuse a first row that must be data, and warn of one that may be."""
    numbers = [name for name in header if name.strip() and parse_number(name) is not None]
    decimals = [name for name in numbers if "." in name]
    option = spell("columns", "A,B,C")
    if 2 * len(numbers) > len(header):
        problem = f"{table.label}: the first row holds numbers"
        if len(set(numbers)) < len(numbers) or not all(name.strip().isdigit() for name in numbers):
            raise InputError(f"{problem}. Add a header, or give one with {option}.")
        log.warning("%s, which are taken as names. If it is data, give the names with %s.", problem, option)
    elif decimals:
        log.warning("%s: %r is taken as a name. If the first row is data, use %s.", table.label, decimals[0], option)


def usable_columns(table: Table, names: Sequence[str], categorical: Collection[str]) -> pd.DataFrame:
    """Return the columns that some model can fit. A warning names each of the others."""
    frame = _words_or_numbers(table, names)
    kept: list[str] = []
    left_out = []
    for name in names:
        if name not in categorical and _is_mostly_numbers(frame[name]):
            try:
                read_table(table, [name])  # this names the place of a stray word
            except InputError as error:
                advice = spell("types", {name: Categorical.kind})
                raise InputError(f"{error} If the values are levels, use {advice}.") from None
        reason = _reason_to_leave_out(frame, name, kept)
        if reason:
            left_out.append(f"{name!r} ({reason})")
        else:
            kept.append(name)
    if left_out:
        log.warning("Left out, as no model could be trained with them: %s.", ", ".join(left_out))
    return frame[kept]


def _words_or_numbers(table: Table, names: Sequence[str]) -> pd.DataFrame:
    """Read as words each column that holds any."""
    frame = read_table(table, names, text=True, any_word=True)
    words = [name for name in names if is_text(frame[name])]
    return frame.assign(**{name: frame[name].mask(frame[name].isin(MISSING_TEXTS)) for name in words})


def _reason_to_leave_out(frame: pd.DataFrame, name: str, kept: Sequence[str]) -> str | None:
    column = frame[name]
    levels = column.nunique()
    if 2 * column.count() < len(column):
        return "mostly empty"
    if levels == 1:
        return "constant"
    if is_text(column) and is_like_an_id(levels, column.count()):
        return f"text with {levels:,} values, like an id or a date"
    first = slice(10_000)  # these rows settle most pairs
    for other in kept:
        if _is_copy(frame[other][first], column[first]) and _is_copy(frame[other], column):
            return f"a copy of {other!r}"
    return None


def _is_mostly_numbers(column: pd.Series) -> bool:
    """Say whether text is mostly numbers. Distinct values count, as a code for missing may fill most of the cells."""
    if not is_text(column):
        return False
    values = column.dropna().unique()
    return 2 * sum(parse_number(value.replace(",", "")) is not None for value in values) > len(values)


def _is_copy(first: pd.Series, second: pd.Series) -> bool:
    """Say whether two columns are the same, perhaps in other units, as Fahrenheit is of Celsius."""
    if is_text(first) or is_text(second):
        return first.equals(second)
    with np.errstate(all="ignore"):
        return abs(first.corr(second, min_periods=3)) > 1 - 1e-9


def _is_id(column: pd.Series) -> bool:
    """Say whether a column is named like an id, and has a different whole number in every row."""
    if is_text(column) or not _ID_NAME.fullmatch(str(column.name)):
        return False
    cells = column.dropna()
    return cells.is_unique and bool(is_whole(cells.to_numpy()).all())


def with_text_as_numbers(splits: Splits) -> Splits:
    """Replace each word by its place among its column's levels, in alphabetical order."""
    ranks = {}
    for name in splits.train:
        if is_text(splits.train[name]):
            levels = pd.concat(part[name] for part in splits.uncut).dropna().unique()
            ranks[name] = {level: float(rank) for rank, level in enumerate(sorted(levels))}

    def numbered(part: pd.DataFrame) -> pd.DataFrame:
        part = part.copy(deep=False)
        for name in ranks:
            part[name] = part[name].map(ranks[name])
        return part

    train, valid, test, *uncut = map(numbered, (splits.train, splits.valid, splits.test, *splits.uncut))
    return replace(splits, train=train, valid=valid, test=test, uncut=tuple(uncut))
