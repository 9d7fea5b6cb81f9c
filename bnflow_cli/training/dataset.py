"""The rows of a fit: read or simulated, split, and put in the model's units. Nothing here imports torch."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds import check_types
from bnflow_cli.data.kinds.base import Abilities, AnyFloats, Encoded, Floats
from bnflow_cli.data.outliers import check_outliers
from bnflow_cli.data.reading.matching import MissingColumns
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.data.splits import PART_TITLES, Splits, make_splits, rows_id
from bnflow_cli.errors import InputError, listed
from bnflow_cli.graph.spec import Spec, dump_spec
from bnflow_cli.options import spell
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import task_of
from bnflow_cli.training.truth import true_log_probs


class Part(NamedTuple):
    """One part of the rows, in the model's units."""

    cells: Encoded  # in float32
    log_jacobian: Floats  # each row's, from the data's units to the model's

    @property
    def rows(self) -> AnyFloats:
        """A point of each cell."""
        return self.cells.values


def short_hash(content: bytes) -> str:
    """Return enough of a hash to tell runs apart."""
    return hashlib.sha256(content).hexdigest()[:12]


def graph_id(spec: Spec) -> str:
    """Return a hash of a spec, without its data."""
    return short_hash(dump_spec(spec, include_data=False).encode())


@dataclass(frozen=True)
class Dataset:
    """The rows that every seed of a fit shares."""

    spec: Spec
    splits: Splits
    columns: Columns
    split_seed: int
    deciding: NDArray[np.bool_] | None = None  # which validation rows decide on the weights, if not all
    simulated: bool = False

    def encode(self, frame: pd.DataFrame, closed: bool) -> Part:
        """Return some rows with their exact cells or, for a model that sees cells as noise, with `closed` ones."""
        values, low, high, log_jacobian = self.columns.encode(frame, closed)
        with np.errstate(over="ignore"):
            rows = values.astype(np.float32)
            ends = (rows, rows) if low is values else (low.astype(np.float32), high.astype(np.float32))
        return Part(Encoded(rows, *ends, np.empty(0)), np.nansum(log_jacobian, axis=1))

    @cached_property
    def exact_parts(self) -> dict[str, Part]:
        """The rows under "train", "valid" and "test", for a model that gives each cell its probability."""
        return {part: self.encode(getattr(self.splits, part), closed=False) for part in PART_TITLES}

    @cached_property
    def parts(self) -> dict[str, Part]:
        """The same for any other model. A row that is held out has fixed noise in place of its cells."""
        parts = dict(self.exact_parts)
        for name, (cells, _) in self.exact_parts.items():
            if cells.low is not cells.values:
                closed = self.encode(getattr(self.splits, name), closed=True)
                parts[name] = closed if name == "train" else self._with_noise(closed, name)
        return parts

    def _with_noise(self, part: Part, name: str) -> Part:
        """The noise depends only on the split, the part and the columns' names, so that models compare."""
        rows = part.rows.copy()
        for position, column in enumerate(self.columns.names):
            stream = zlib.crc32(f"{name}/{column}".encode())
            shares = np.random.default_rng((self.split_seed, stream)).random(len(rows))
            low = part.cells.low[:, position]
            with np.errstate(invalid="ignore"):
                rows[:, position] = low + shares * (part.cells.high[:, position] - low)
        return Part(Encoded(rows, rows, rows, np.empty(0)), part.log_jacobian)

    @cached_property
    def graph_id(self) -> str:
        """A hash of the spec."""
        return graph_id(self.spec)

    @cached_property
    def data_id(self) -> str:
        """A hash of the rows as the model sees them."""
        digest = hashlib.sha256(json.dumps(self.columns.to_dict()).encode())
        for part in self.exact_parts.values():
            digest.update(part.rows.tobytes() + b"|")
            if part.cells.low is not part.rows:
                digest.update(part.cells.low.tobytes() + part.cells.high.tobytes())
        return digest.hexdigest()[:12]

    @cached_property
    def train_id(self) -> str:
        """A hash of the complete training rows as they were read, which is the same for every model."""
        names = list(self.columns.names)
        return rows_id(pd.concat(part[names].dropna() for part in self.splits.fitted), names)

    @cached_property
    def test_id(self) -> str | None:
        """A hash of the test rows, and of which columns have a mass, as that does not compare with a density."""
        with_mass = [(column.name, column.masses) for column in self.columns.columns if column.masses is not None]
        return short_hash(json.dumps([self.splits.test_id, with_mass]).encode()) if len(self.splits.test) else None

    @property
    def log_z_units(self) -> float:
        """What z-scoring adds to a test row's log-density."""
        return self.columns.log_z_units(self.splits.test, self.splits.reference_sd)

    @cached_property
    def oracle(self) -> Floats | None:
        """The true model's negative log-probability of each test row's scored columns, where it is known."""
        log_probs = true_log_probs(self.spec, self.columns, self.splits.test)
        return None if log_probs is None else -log_probs


def prepare(
    spec: Spec,
    settings: Settings,
    data: Source | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    rename: Mapping[str, str] | None = None,
    most_rows: int | None = None,
) -> Dataset:
    """Read, split and encode the columns that the settings' task fits."""
    entry = settings.entry
    task = task_of(settings)
    check_types(spec)
    if task.infers_latents and not spec.dag.latent:
        who = f"the model {entry.name}" if entry.latent else spell("task", settings.task)
        raise InputError(
            f"{who} needs a latent node, and the graph {spec.name!r} has none. Mark one with {spell('latent', 'NAME')}."
        )
    types = task.column_types(spec)
    names = spec.dag.observed if task.infers_latents else spec.dag.nodes
    try:
        splits = make_splits(
            spec,
            names,
            data=data,
            valid=valid,
            test=test,
            rename=rename,
            split_seed=settings.split_seed,
            train_size=2 * len(spec.dag.nodes) if isinstance(settings.train_size, str) else settings.train_size,
            all_rows=settings.all_rows,
            text=entry.mixed,
            keep_incomplete=entry.mixed,
            most_rows=most_rows,
        )
    except MissingColumns as error:
        if not spec.dag.latent.issuperset(error.names):
            raise
        raise InputError(
            f"the model {entry.name} fits every node, latent ones too, and the table has no column for "
            f"{listed(error.names)}. To fit without them, use {spell('model', 'siren-vae')}."
        ) from None
    columns = Columns.fit(splits, names, types, Abilities(entry.infers_positive, entry.mixed), settings.raw)
    simulated = data is None and spec.data is None
    return Dataset(spec, splits, columns, settings.split_seed, check_outliers(splits, columns), simulated)
