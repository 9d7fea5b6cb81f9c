"""A table's columns together: the invertible map between the data's units and the model's."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnflow_cli.data.kinds import KINDS
from bnflow_cli.data.kinds.base import Column, Floats
from bnflow_cli.data.kinds.categorical import Categorical
from bnflow_cli.data.kinds.positive import Positive
from bnflow_cli.data.kinds.real import Real
from bnflow_cli.data.splits import Splits
from bnflow_cli.data.tables import is_text, source_of
from bnflow_cli.errors import InputError, located
from bnflow_cli.options import check_choice, spell

MOST_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Columns:
    """A row's log-density in the data's units is the model's, plus the sum of its log-Jacobians."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(
        cls,
        splits: Splits,
        names: Sequence[str],
        stated_types: Mapping[str, str],
        *,
        raw: bool,
        infer_positive: bool,
        exact_levels: bool = False,
    ) -> "Columns":
        """Read each column's kind and support off all rows, and its scaling off the training rows.

        With `exact_levels`, a categorical column is encoded as its level's rank, with no noise or scaling.
        """
        kinds = [kind for kind in KINDS.values() if infer_positive or kind is not Positive]
        columns = []
        seen: dict[bytes, str] = {}
        for name in names:
            cells = pd.concat([part[name] for part in splits.uncut])
            values = cells.dropna().to_numpy(dtype=object if is_text(cells) else float)
            with located(source_of(splits.train)):
                _check_varies(name, values, splits.train)
                _check_distinct(name, cells, seen)
                column = _new_column(name, values, stated_types.get(name), kinds, exact_levels)
            columns.append(_scaled(column, splits, raw))
        return cls(tuple(columns))

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """Each column under its name."""
        return {column.name: column for column in self.columns}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns' names, in the order of every array."""
        return tuple(self.by_name)

    @property
    def kinds(self) -> dict[str, str]:
        """The name of each column's kind."""
        return {column.name: column.kind for column in self.columns}

    @property
    def continuous(self) -> bool:
        """Whether every column has a density, and so can be compared with a spec's true one."""
        return all(column.continuous for column in self.columns)

    @property
    def dequantised(self) -> bool:
        """Whether any column takes noise across its cells."""
        return any(column.dequantised for column in self.columns)

    @property
    def level_counts(self) -> tuple[int, ...]:
        """The number of levels of each column that is encoded as a plain rank, and 0 for the others."""
        return tuple(0 if column.dequantised else len(column.levels) for column in self.columns)

    @property
    def text(self) -> tuple[str, ...]:
        """The names of the columns that hold words."""
        return tuple(column.name for column in self.columns if column.text)

    @property
    def cell_widths(self) -> Floats:
        """The width of each column's noise, in the model's units."""
        return np.array([1 / column.scale if column.dequantised else 0.0 for column in self.columns])

    def describe(self) -> str:
        """Return one line on the inferred types, which is empty if they are all real."""
        inferred = [column for column in self.columns if not column.stated and not isinstance(column, Real)]
        groups = []
        for kind in KINDS:
            names = [column.name for column in inferred if column.kind == kind]
            if names:
                groups.append(f"{kind}: {', '.join(names[:MOST_NAMES_SHOWN])}")
            if len(names) > MOST_NAMES_SHOWN:
                groups[-1] += f" and {len(names) - MOST_NAMES_SHOWN} more"
        if not groups:
            return ""
        return f"Inferred column types (change with {spell('types', {'NAME': 'KIND'})}): {'; '.join(groups)}."

    def encode(self, frame: pd.DataFrame, offsets: ArrayLike = 0.0) -> tuple[Floats, Floats]:
        """Return the values in the model's units and their log-Jacobians, with NaN for a missing value.

        `offsets`, from -0.5 to 0.5, move discrete values off the centres of their cells.
        """
        values, log_jacobian = np.empty((2, len(self.columns), len(frame)))
        noise = np.broadcast_to(offsets, values.T.shape)
        for position, column in enumerate(self.columns):
            x = column.numbers(frame)
            # Centring comes first, as a timestamp has few digits to spare for the noise.
            centred = column.warp(x) - column.shift
            if column.dequantised:
                centred += noise[:, position]
            values[position] = centred / column.scale
            log_jacobian[position] = np.where(np.isnan(x), np.nan, column.log_slope(x) - np.log(column.scale))
        return np.ascontiguousarray(values.T), np.ascontiguousarray(log_jacobian.T)

    def held_out_offsets(self, rows: int, split_seed: int, part: str) -> Floats:
        """Return noise for `encode` that depends only on the split, the part and the names, so that models compare."""
        offsets = np.zeros((rows, len(self.columns)))
        for position, column in enumerate(self.columns):
            if column.dequantised:
                stream = zlib.crc32(f"{part}/{column.name}".encode())
                offsets[:, position] = np.random.default_rng((split_seed, stream)).uniform(-0.5, 0.5, rows)
        return offsets

    def decode(self, values: ArrayLike) -> pd.DataFrame:
        """Return rows in the data's units, with each value brought into its column's support."""
        pairs = zip(self.columns, np.asarray(values, dtype=float).T, strict=True)
        return pd.DataFrame({column.name: column.unwarp(x * column.scale + column.shift) for column, x in pairs})

    def to_dict(self) -> dict[str, object]:
        """Return the form in which a run stores the columns."""
        return {"columns": [{"kind": column.kind, **asdict(column)} for column in self.columns]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Columns":
        """Read what `to_dict` gave."""
        columns = []
        for entry in stored["columns"]:
            kind = KINDS[check_choice(f"the type of column {entry['name']!r}", entry["kind"], KINDS)]
            values = {field.name: entry[field.name] for field in fields(kind)}
            values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
            columns.append(kind(**values))
        return cls(tuple(columns))


def _check_varies(name: str, values: np.ndarray, train: pd.DataFrame) -> None:
    if train[name].isna().all():
        raise InputError(f"column {name!r} is empty in every training row.")
    if (values == values[0]).all():
        only = repr(values[0]) if values.dtype == object else f"{values[0]:.15g}"
        raise InputError(
            f"column {name!r} is {only} in every row, so it has no density. Remove the node from the graph."
        )


def _check_distinct(name: str, cells: pd.Series, seen: dict[bytes, str]) -> None:
    content = repr(cells.tolist()).encode() if is_text(cells) else cells.to_numpy(dtype=float).tobytes()
    twin = seen.setdefault(hashlib.sha256(content).digest(), name)
    if twin != name:
        raise InputError(
            f"columns {twin!r} and {name!r} are identical, so they have no joint density. "
            "Remove one of them from the graph."
        )


def _new_column(
    name: str, values: np.ndarray, stated: str | None, kinds: Sequence[type[Column]], exact_levels: bool
) -> Column:
    text = values.dtype == object
    if stated:
        kind = KINDS[stated]
    elif text:
        kind = Categorical
    else:
        kind = next(kind for kind in kinds if kind.suits(values))
    if text and kind is not Categorical:
        raise InputError(f"column {name!r} holds text, but its type is {stated}.")
    if text and not exact_levels:
        raise InputError(f"column {name!r} holds text, but only {spell('model', 'grf-markov')} takes text.")
    return kind(name, stated=bool(stated)).with_support(values, exact_levels)


def _scaled(column: Column, splits: Splits, raw: bool) -> Column:
    training = np.concatenate([column.numbers(part) for part in splits.fitted])
    training = training[~np.isnan(training)]
    for part in splits.uncut:
        column.numbers(part)  # refuses a value outside the support
    if column.grid is None and training.min() == training.max():
        raise InputError(
            f"{source_of(splits.train)}: column {column.name!r} is {training[0]:.15g} in all {len(training)} "
            f"training rows. Train on more rows, or with {spell('types', {column.name: Categorical.kind})}."
        )
    column = column.with_range(training)
    return column if raw else column.standardised(training)
