"""The invertible map between the data's units and the model's."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnflow_cli.data.kinds import MAX_INTEGER, infer_kind, is_whole, spike_of
from bnflow_cli.data.reading.notation import parse_number
from bnflow_cli.data.splits import Splits, column_sd
from bnflow_cli.data.tables import is_text, place, source_of
from bnflow_cli.errors import InputError, did_you_mean

MAX_EXACT_LEVELS = 200
COARSE_CELLS = 10  # to the sd; with more, the noise shrinks an effect by under 0.1%
_NOISE_SD = 12**-0.5  # of U(-0.5, 0.5)


@dataclass(frozen=True)
class Column:
    """Maps x to (warp(x) + noise - shift) / scale. The warp is a log, a rank, or nothing.

    A spiked column is counted in cells from its spike, and the other values are moved one cell away. So the
    spike has a cell to itself, and a probability where the others have a density.
    """

    name: str
    kind: str
    stated: bool
    shift: float = 0.0
    scale: float = 1.0
    levels: tuple[Any, ...] = ()  # categorical: sorted numbers, or sorted text
    knee: float = 0.0  # positive: the training maximum, past which the log goes on as a line
    never_negative: bool = False  # integer
    spike: float = 0.0  # spiked: the value that many rows share
    cell: float = 1.0  # spiked: in the data's units
    exact: bool = False  # categorical: the model takes the level's index as it is
    low: float = 0.0  # the training range, in the data's units; for text, of the level's index
    high: float = 0.0

    @property
    def discrete(self) -> bool:
        """Whether the column takes dequantisation noise."""
        return self.kind in ("integer", "categorical", "spiked") and not self.exact

    @property
    def coarse(self) -> bool:
        """Whether that noise is large enough, beside the column's spread, to matter to the node's children."""
        return self.discrete and self.kind != "spiked" and self.scale < COARSE_CELLS

    @property
    def text(self) -> bool:
        return bool(self.levels) and isinstance(self.levels[0], str)

    def encode_value(self, value: str | float) -> float:
        """One value that a user typed, in the model's units. An integer column takes any number."""
        if self.text:
            if (word := str(value).strip()) not in self.levels:
                raise InputError(f"{self.name!r} has no level {word!r}.{did_you_mean(word, self.levels)}")
            return float(self.levels.index(word))
        x = parse_number(value)
        if x is None or not np.isfinite(x):
            raise InputError(f"{self.name!r} takes a finite number, not {value!r}.")
        if self.kind == "positive" and x <= 0:
            raise InputError(f"{self.name!r} is a positive column, and cannot be {x:.15g}.")
        if self.kind == "categorical" and x not in self.levels:
            nearest = min(self.levels, key=lambda level: abs(level - x))
            raise InputError(f"{self.name!r} has no level {x:.15g}. The nearest is {nearest:.15g}.")
        return float((self.warp(np.array(x)) - self.shift) / self.scale)

    def _indices(self, frame: pd.DataFrame) -> np.ndarray:
        words = frame[self.name]
        indices = pd.Index(self.levels).get_indexer(pd.Index(words))
        if (unknown := (indices < 0) & words.notna().to_numpy()).any():
            row = int(unknown.argmax())
            word = str(words.iloc[row])
            raise InputError(
                f"{place(frame, row, self.name)}: {word!r:.60} is not a level that the model was trained with."
                f"{did_you_mean(word, self.levels)}"
            )
        return np.where(indices < 0, np.nan, indices)

    def checked(self, frame: pd.DataFrame) -> np.ndarray:
        """The column's values, which must lie in its support or be NaN. Text comes as its level's index."""
        if self.text:
            return self._indices(frame)
        x = frame[self.name].to_numpy(dtype=float, na_value=np.nan)
        match self.kind:
            case "positive":
                inside, problem = x > 0, "is not positive"
            case "integer":
                inside, problem = is_whole(x), "is not a whole number under 2^52"
            case "categorical":
                listed = ", ".join(f"{level:.15g}" for level in self.levels[:10]) + ", ..." * (len(self.levels) > 10)
                inside, problem = np.isin(x, self.levels), f"is none of the levels {listed}"
            case _:
                return x
        if (outside := ~inside & ~np.isnan(x)).any():
            row = int(outside.argmax())
            raise InputError(
                f"{place(frame, row, self.name)}: {float(x[row])!r} {problem}, but the column's type was "
                f"{'stated' if self.stated else 'inferred'} to be {self.kind}. "
                f"To allow any value, train with --type {self.name}=real."
            )
        return x

    def warp(self, x: np.ndarray) -> np.ndarray:
        if self.kind == "positive":
            return np.log(np.minimum(x, self.knee)) + np.maximum(x - self.knee, 0) / self.knee
        if self.kind == "spiked":
            return (x - self.spike) / self.cell + np.sign(x - self.spike)
        if self.kind == "categorical" and not self.text:
            return np.where(np.isnan(x), np.nan, np.searchsorted(self.levels, x))
        return x

    def log_jacobian(self, x: np.ndarray) -> np.ndarray:
        if self.kind == "positive":
            return -np.log(np.minimum(x, self.knee)) - np.log(self.scale)
        slope = np.where(x == self.spike, 1.0, 1 / self.cell) if self.kind == "spiked" else 1.0
        return np.where(np.isnan(x), np.nan, np.log(slope) - np.log(self.scale))

    def decode(self, values: np.ndarray) -> Any:
        warped = values * self.scale + self.shift
        match self.kind:
            case "positive":
                bend = np.log(self.knee)
                x = np.exp(np.minimum(warped, bend)) + np.maximum(warped - bend, 0) * self.knee
                return np.maximum(x, np.finfo(float).tiny)
            case "spiked":
                x = self.spike + (warped - warped.clip(-1, 1)) * self.cell
                # A spike at either end of the training range is a floor or a ceiling.
                return x.clip(
                    self.low if self.low == self.spike else -np.inf, self.high if self.high == self.spike else np.inf
                )
            case "integer":
                return _integers(np.rint(warped).clip(0 if self.never_negative else -MAX_INTEGER, MAX_INTEGER))
            case "categorical":
                levels = np.array(self.levels)
                ranks = np.rint(np.nan_to_num(warped)).clip(0, len(levels) - 1).astype(int)
                if self.text:
                    return pd.Series(levels[ranks], dtype="str").mask(np.isnan(warped)).array
                x = np.where(np.isnan(warped), np.nan, levels[ranks])
                return _integers(x) if is_whole(levels).all() else x
        return warped


def _integers(x: np.ndarray) -> Any:
    return pd.array(x, dtype="Int64") if np.isnan(x).any() else x.astype(np.int64)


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
        """Kinds and levels are facts about a column, read off all rows; scaling uses the training rows.

        With `exact_levels`, a categorical column is encoded as its level's index, with no noise or scaling.
        """
        columns = []
        seen: dict[bytes, str] = {}
        for name in names:
            cells = pd.concat([part[name] for part in splits.uncut])
            text = is_text(cells)
            values = cells.dropna().to_numpy(dtype=object if text else float)
            if splits.train[name].isna().all():
                raise InputError(f"{source_of(splits.train)}: column {name!r} is empty in every training row.")
            if (values == values[0]).all():
                only = repr(values[0]) if text else f"{values[0]:.15g}"
                raise InputError(
                    f"{source_of(splits.train)}: column {name!r} is {only} in every row, "
                    "so it has no density. Remove the node from the graph."
                )
            content = repr(cells.tolist()).encode() if text else cells.to_numpy(dtype=float).tobytes()
            if (twin := seen.setdefault(hashlib.sha256(content).digest(), name)) != name:
                raise InputError(
                    f"{source_of(splits.train)}: columns {twin!r} and {name!r} are identical, "
                    "so they have no joint density. Remove one of them from the graph."
                )
            kind = stated_types.get(name) or (
                "categorical" if text else infer_kind(values, infer_positive=infer_positive)
            )
            column = Column(name, kind, stated=name in stated_types, exact=exact_levels and kind == "categorical")
            if text and not column.exact:
                cause = "only --model grf-markov takes text" if kind == "categorical" else f"its type is {kind}"
                raise InputError(f"{source_of(splits.train)}: column {name!r} holds text, but {cause}.")
            columns.append(_fit_column(column, values, splits, raw))
        return cls(tuple(columns))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    @property
    def discrete(self) -> bool:
        """Whether any column takes dequantisation noise."""
        return any(column.discrete for column in self.columns)

    @property
    def level_counts(self) -> tuple[int, ...]:
        """The number of levels of each column that is encoded as a plain index; 0 for the others."""
        return tuple(len(column.levels) if column.exact else 0 for column in self.columns)

    @property
    def text(self) -> tuple[str, ...]:
        """The columns to read as text."""
        return tuple(column.name for column in self.columns if column.text)

    @property
    def cell_widths(self) -> np.ndarray:
        """The width of one integer's cell in the model's units; 0 for a continuous column."""
        return np.array([1 / column.scale if column.discrete else 0.0 for column in self.columns])

    def describe(self) -> str:
        """One line on the inferred types, or "" if none is other than real."""
        groups = []
        for kind in ("categorical", "integer", "spiked", "positive"):
            if names := [column.name for column in self.columns if column.kind == kind and not column.stated]:
                more = f" and {len(names) - 8} more" if len(names) > 8 else ""
                groups.append(f"{kind}: {', '.join(names[:8])}{more}")
        return f"Inferred column types (change with --type NAME=KIND): {'; '.join(groups)}." if groups else ""

    def encode(self, frame: pd.DataFrame, offsets: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Values in the model's units and log-Jacobians: both [rows, columns], and NaN where the cell is.

        `offsets`, in (-0.5, 0.5), move discrete values off the centres of their cells.
        """
        values, log_jacobian = np.empty((2, len(self.columns), len(frame)))
        noise = np.broadcast_to(0.0 if offsets is None else offsets, values.T.shape)
        for position, column in enumerate(self.columns):
            x = column.checked(frame)
            # Centring comes first, as a timestamp has few digits to spare for the noise.
            centred = column.warp(x) - column.shift
            values[position] = (centred + noise[:, position] if column.discrete else centred) / column.scale
            log_jacobian[position] = column.log_jacobian(x)
        return np.ascontiguousarray(values.T), np.ascontiguousarray(log_jacobian.T)

    def held_out_offsets(self, rows: int, split_seed: int, part: str | int) -> np.ndarray:
        """Noise for `encode`, fixed by the split, the part and each column's name, so that models compare."""
        offsets = np.zeros((rows, len(self.columns)))
        for position, column in enumerate(self.columns):
            if column.discrete:
                stream = zlib.crc32(f"{part}/{column.name}".encode())
                offsets[:, position] = np.random.default_rng((split_seed, stream)).uniform(-0.5, 0.5, rows)
        return offsets

    def decode(self, values: ArrayLike) -> pd.DataFrame:
        """Rows in the data's units. Discrete columns are rounded into their support."""
        by_column = np.asarray(values, dtype=float).T
        return pd.DataFrame(
            {column.name: column.decode(own) for column, own in zip(self.columns, by_column, strict=True)}
        )

    def to_dict(self) -> dict[str, Any]:
        return {"columns": [{**asdict(column), "levels": list(column.levels)} for column in self.columns]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Columns":
        return cls(tuple(Column(**{**entry, "levels": tuple(entry["levels"])}) for entry in stored["columns"]))


def _fit_column(column: Column, all_values: np.ndarray, splits: Splits, raw: bool) -> Column:
    if column.kind == "categorical":
        column = replace(column, levels=tuple(sorted(pd.unique(all_values).tolist())))
    count = len(column.levels)
    if column.exact and (count > MAX_EXACT_LEVELS or (not column.stated and count > max(10, len(all_values) / 2))):
        raise InputError(
            f"{source_of(splits.train)}: column {column.name!r} has {count:,} levels in {len(all_values):,} rows, "
            f"like an id. Remove the node from the graph, or merge its levels (the limit is {MAX_EXACT_LEVELS})."
        )
    training = column.checked(splits.train)
    training = training[~np.isnan(training)]
    column = replace(column, low=float(training.min()), high=float(training.max()))
    if column.exact:
        return column
    if column.kind == "positive":
        column = replace(column, knee=float(training.max()))
    elif column.kind == "spiked":
        spike, cell = spike_of(all_values)
        column = replace(column, spike=spike, cell=cell)
    elif column.kind == "integer":
        column = replace(column, never_negative=bool(training.min() >= 0))
    for part in splits.uncut:
        column.checked(part)
    if column.kind not in ("integer", "categorical") and training.min() == training.max():
        raise InputError(
            f"{source_of(splits.train)}: column {column.name!r} is {training[0]:.15g} in all {len(training)} "
            f"training rows. Train on more rows, or with --type {column.name}=categorical."
        )
    if raw:
        return column
    warped = column.warp(training)
    # Counting the noise also gives a scale to a column whose training rows all have one level.
    scale = np.hypot(column_sd(warped), _NOISE_SD if column.discrete else 0.0)
    return replace(column, shift=float(warped.mean()), scale=float(scale))
