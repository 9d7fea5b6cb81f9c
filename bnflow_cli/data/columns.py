"""A table's columns together: the map between the data's units and the model's."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnflow_cli.data.bends import Bend
from bnflow_cli.data.censoring import side_column, sides_of
from bnflow_cli.data.copies import originals
from bnflow_cli.data.kinds import KINDS, STORED_KINDS, stated_column
from bnflow_cli.data.kinds.base import Abilities, Column, Encoded, Floats
from bnflow_cli.data.kinds.categorical import Categorical
from bnflow_cli.data.kinds.ordinal import Ordinal
from bnflow_cli.data.kinds.real import Real
from bnflow_cli.data.splits import Splits
from bnflow_cli.data.tables import is_text, source_of
from bnflow_cli.data.traits import Traits
from bnflow_cli.data.words import corrected, corrections_towards
from bnflow_cli.errors import InputError, located
from bnflow_cli.options import check_choice, spell

MOST_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Columns:
    """A row's log-probability in the data's units is the model's, plus the sum of its log-Jacobians."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(
        cls,
        splits: Splits,
        names: Sequence[str],
        stated_types: Mapping[str, str],
        abilities: Abilities,
        raw: bool = False,
    ) -> "Columns":
        """Read each column's kind and support off all rows, and its scaling off the training rows."""
        rows = pd.concat(splits.uncut)
        rows = rows[originals(rows[list(names)]) == np.arange(len(rows))]  # a copy is no tie
        columns = []
        seen: dict[bytes, str] = {}
        for name in names:
            with located(source_of(splits.train)):
                traits = _traits(name, rows, splits)
                _check_distinct(name, rows[name], seen)
                column = _new_column(name, traits, stated_types.get(name), abilities)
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
    def noisy(self) -> bool:
        """Whether every model sees the cells as noise."""
        return any(column.noisy for column in self.columns)

    @property
    def text(self) -> tuple[str, ...]:
        """The names of the columns that hold words."""
        return tuple(column.name for column in self.columns if column.text)

    def only(self, names: Sequence[str]) -> "Columns":
        """Return these columns alone."""
        return Columns(tuple(self.by_name[name] for name in names))

    def describe(self) -> str:
        """Return one line on the inferred types, which is empty if they are all real."""
        inferred = [column for column in self.columns if not column.stated and not isinstance(column, Real)]
        groups = []
        for kind in KINDS:
            names = [_with_limits(column) for column in inferred if column.kind == kind]
            if names:
                groups.append(f"{kind}: {', '.join(names[:MOST_NAMES_SHOWN])}")
            if len(names) > MOST_NAMES_SHOWN:
                groups[-1] += f" and {len(names) - MOST_NAMES_SHOWN} more"
        if not groups:
            return ""
        return f"Inferred column types (change with {spell('types', {'NAME': 'KIND'})}): {'; '.join(groups)}."

    def with_known_words(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a later table with its words read as those of the training table were."""
        frame = frame.copy(deep=False)
        for name in self.text:
            column = self.by_name[name]
            changes = corrections_towards(list(map(str, column.levels)), frame[name], any_case=not column.stated)
            frame[name] = corrected(frame[name], changes)
        return frame

    def encode(self, frame: pd.DataFrame, closed: bool = False) -> Encoded:
        """Return a table's cells in the model's units. `low` and `high` are `values` itself if all are points.

        With `closed` the cells are finite, and the log-Jacobians are those of noise across them.
        """
        parts = []
        for column in self.columns:
            column.check(frame)
            sides = sides_of(frame, column.name) if side_column(column.name) in frame else None
            parts.append(column.encode(column.numbers(frame), sides, closed))
        values = np.stack([part.values for part in parts], axis=1)
        log_jacobian = np.stack([part.log_jacobian for part in parts], axis=1)
        if not any(part.low is not part.high and (part.low < part.high).any() for part in parts):
            return Encoded(values, values, values, log_jacobian)
        low = np.stack([np.where(np.isnan(part.low), -np.inf, part.low) for part in parts], axis=1)
        high = np.stack([np.where(np.isnan(part.high), np.inf, part.high) for part in parts], axis=1)
        return Encoded(values, low, high, log_jacobian)

    def log_z_units(self, frame: pd.DataFrame, sds: Floats) -> float:
        """Return what z-scoring by these sds adds to a row's log-density, on average."""
        total = 0.0
        for column, sd in zip(self.columns, sds, strict=True):
            x = column.numbers(frame)
            known = ~np.isnan(x) & (sides_of(frame, column.name) == 0)
            total += np.where(known, column.log_z_units(x, sd), 0.0).mean()
        return float(total)

    def decode(self, values: ArrayLike) -> pd.DataFrame:
        """Return rows in the data's units, with each value brought into its column's support."""
        pairs = zip(self.columns, np.asarray(values, dtype=float).T, strict=True)
        return pd.DataFrame({column.name: column.present(column.decode(points)) for column, points in pairs})

    def to_dict(self) -> dict[str, object]:
        """Return the form in which a run stores the columns."""
        return {"columns": [{"kind": column.kind, **asdict(column)} for column in self.columns]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Columns":
        """Read what `to_dict` gave."""
        columns = []
        for entry in stored["columns"]:
            kind = STORED_KINDS[check_choice(f"the type of column {entry['name']!r}", entry["kind"], STORED_KINDS)]
            values = _with_tuples({field.name: entry[field.name] for field in fields(kind)})
            if values.get("bend"):
                values["bend"] = Bend(**_with_tuples(values["bend"]))
            columns.append(kind(**values))
        return cls(tuple(columns))


def _with_limits(column: Column) -> str:
    surprising = column.limits not in ("", "at least 0")
    return f"{column.name} ({column.limits})" if surprising else column.name


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


def _traits(name: str, rows: pd.DataFrame, splits: Splits) -> Traits:
    """Gather a column's values, and refuse one that does not vary."""
    if splits.train[name].isna().all():
        raise InputError(f"column {name!r} is empty in every training row.")
    cells = rows[name].to_numpy(dtype=object if is_text(rows[name]) else float)
    sides = sides_of(rows, name)
    values = cells[rows[name].notna().to_numpy() & (sides == 0)]
    if not len(values):
        raise InputError(f"every cell of column {name!r} is censored. If the limits are levels, {_state(name)}")
    if (values == values[0]).all():
        only = repr(values[0]) if values.dtype == object else f"{values[0]:.15g}"
        if sides.any():
            raise InputError(f"column {name!r} is {only} wherever it is not censored. To take levels, {_state(name)}")
        raise InputError(
            f"column {name!r} is {only} in every row, so it has no density. Remove the node from the graph."
        )
    return Traits(values, cells[sides < 0].astype(float), cells[sides > 0].astype(float), splits.orders.get(name, ()))


def _state(name: str) -> str:
    return f"train with {spell('types', {name: Categorical.kind})}."


def _check_distinct(name: str, cells: pd.Series, seen: dict[bytes, str]) -> None:
    content = repr(cells.tolist()).encode() if is_text(cells) else cells.to_numpy(dtype=float).tobytes()
    twin = seen.setdefault(hashlib.sha256(content).digest(), name)
    if twin != name:
        raise InputError(
            f"columns {twin!r} and {name!r} are identical, so they have no joint density. "
            "Remove one of them from the graph."
        )


def _new_column(name: str, traits: Traits, stated: str | None, abilities: Abilities) -> Column:
    if stated:
        column = stated_column(name, stated)
    elif traits.text:
        column = Ordinal(name) if traits.order else Categorical(name)
    else:
        column = next(kind for kind in KINDS.values() if kind.suits(traits))(name)
    if traits.text and not isinstance(column, Ordinal):
        raise InputError(f"column {name!r} holds text, but its type is {stated}.")
    if traits.censored and isinstance(column, Ordinal):
        raise InputError(
            f"column {name!r} has censored cells, but its type is {stated}. To take levels, {_state(name)}"
        )
    return column.with_support(traits, abilities)


def _scaled(column: Column, splits: Splits, raw: bool) -> Column:
    for part in splits.uncut:
        column.check(part)
    training = np.concatenate([column.numbers(part) for part in splits.fitted])
    training = training[~np.isnan(training)]
    if training.min() == training.max() and not (column.levels or column.whole):
        raise InputError(
            f"{source_of(splits.train)}: column {column.name!r} is {training[0]:.15g} in all {len(training)} "
            f"training rows. Train on more rows, or with {spell('types', {column.name: Categorical.kind})}."
        )
    column = column.with_range(training).with_ends(training)
    return column if raw else column.standardised(training)
