"""The rows of a fit: read or simulated, split, and put in the model's units. Nothing here imports torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds import check_types
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.data.outliers import check_outliers
from bnflow_cli.data.reading.matching import MissingColumns
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.data.splits import Splits, make_splits, rows_id
from bnflow_cli.errors import InputError, listed
from bnflow_cli.graph.distributions import log_density
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec, dump_spec
from bnflow_cli.options import spell
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import task_of


class Encoded(NamedTuple):
    """One part of the rows, in the model's units."""

    rows: NDArray[np.float32]
    log_jacobian: Floats  # each row's, from the data's units to the model's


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

    def _encode(self, part: str) -> Encoded:
        frame = getattr(self.splits, part)
        noisy = self.columns.dequantised and part != "train"
        offsets = self.columns.held_out_offsets(len(frame), self.split_seed, part) if noisy else 0.0
        values, log_jacobian = self.columns.encode(frame, offsets)
        with np.errstate(over="ignore"):
            return Encoded(values.astype(np.float32), np.nansum(log_jacobian, axis=1))

    @cached_property
    def parts(self) -> dict[str, Encoded]:
        """The rows under "train", "valid" and "test". Those that are held out have fixed noise in their cells."""
        return {part: self._encode(part) for part in ("train", "valid", "test")}

    @property
    def fitted_rows(self) -> NDArray[np.float32]:
        """The rows on which the final model is trained, with no noise in their cells."""
        if not self.splits.all_rows:
            return self.parts["train"].rows
        return self.columns.encode(pd.concat(self.splits.fitted))[0].astype(np.float32)

    @cached_property
    def graph_id(self) -> str:
        """A hash of the spec."""
        return graph_id(self.spec)

    @cached_property
    def data_id(self) -> str:
        """A hash of the rows as the model sees them."""
        digest = hashlib.sha256(json.dumps(self.columns.to_dict()).encode())
        for part in self.parts.values():
            digest.update(part.rows.tobytes() + b"|")
        return digest.hexdigest()[:12]

    @cached_property
    def train_id(self) -> str:
        """A hash of the complete training rows as they were read, which is the same for every model."""
        names = list(self.columns.names)
        return rows_id(pd.concat(part[names].dropna() for part in self.splits.fitted), names)

    @cached_property
    def test_id(self) -> str | None:
        """A hash of the test rows, and of which columns have a mass, as that does not compare with a density."""
        with_mass = [column.name for column in self.columns.columns if not column.continuous]
        return short_hash(json.dumps([self.splits.test_id, with_mass]).encode()) if len(self.splits.test) else None

    @cached_property
    def log_z_units(self) -> float:
        """What z-scoring adds to a row's log-density. A category's mass has no units."""
        has_units = [not column.levels for column in self.columns.columns]
        return float(np.log(self.splits.reference_sd)[has_units].sum())

    @cached_property
    def oracle(self) -> Floats | None:
        """The true model's negative log-density of each test row's scored columns, where it is known."""
        if not (self.spec.complete and self.columns.continuous):
            return None
        nodes = self.spec.dag.nodes
        names = self.columns.names
        rows = self.splits.test[list(names)]
        if names == nodes:
            with np.errstate(all="ignore"):
                nll = -log_density(self.spec, {name: rows[name].to_numpy() for name in names})
            return nll if np.isfinite(nll).all() else None
        system = linear_system(self.spec)
        return -system.marginal_log_density(rows.to_numpy(), list(map(nodes.index, names))) if system else None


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
    columns = Columns.fit(
        splits, names, types, raw=settings.raw, infer_positive=entry.infers_positive, exact_levels=entry.mixed
    )
    return Dataset(spec, splits, columns, settings.split_seed, check_outliers(splits, columns))
