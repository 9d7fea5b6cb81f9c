"""The rows of a run: read or simulated, split, and put in the model's units."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.outliers import check_outliers
from bnflow_cli.data.splits import Splits, make_splits, rows_id
from bnflow_cli.data.tables import MissingColumns
from bnflow_cli.errors import InputError
from bnflow_cli.graph.distributions import Mixture, Parametric, log_density
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec, dump_spec
from bnflow_cli.training.settings import Settings

UNBOUNDED_FAMILIES = ("normal", "laplace", "student_t")


class Encoded(NamedTuple):
    rows: Any
    log_jacobian: Any  # each row's, from the data's units to the model's


def graph_id(spec: Spec) -> str:
    return hashlib.sha256(dump_spec(spec, include_data=False).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Dataset:
    """Every seed shares it."""

    spec: Spec
    splits: Splits
    columns: Columns
    split_seed: int
    tame_validation: Any = True  # which validation rows choose the weights

    def _encode(self, part: str) -> Encoded:
        frame = getattr(self.splits, part)
        noisy = self.columns.discrete and part != "train"
        offsets = self.columns.held_out_offsets(len(frame), self.split_seed, part) if noisy else None
        values, log_jacobian = self.columns.encode(frame, offsets)
        with np.errstate(over="ignore"):
            return Encoded(values.astype(np.float32), np.nansum(log_jacobian, axis=1))

    @cached_property
    def parts(self) -> dict[str, Encoded]:
        return {part: self._encode(part) for part in ("train", "valid", "test")}

    @cached_property
    def graph_id(self) -> str:
        return graph_id(self.spec)

    @cached_property
    def data_id(self) -> str:
        digest = hashlib.sha256(json.dumps(self.columns.to_dict()).encode())
        for part in self.parts.values():
            digest.update(part.rows.tobytes() + b"|")
        return digest.hexdigest()[:12]

    @cached_property
    def train_id(self) -> str:
        """Of the whole training rows as they were read, so that it is the same for every model."""
        names = list(self.columns.names)
        return rows_id(self.splits.train[names].dropna(), names)

    @cached_property
    def test_id(self) -> str:
        """It also tells which columns have a mass and not a density, as those figures do not compare."""
        counted = [name for name, kind in self.columns.kinds.items() if kind not in ("real", "positive")]
        return hashlib.sha256(json.dumps([self.splits.test_id, counted]).encode()).hexdigest()[:12]

    @cached_property
    def log_z_units(self) -> float:
        """What z-scoring adds to a row's log-density. A category's mass has no units."""
        return float(
            np.log(self.splits.reference_sd)[[kind != "categorical" for kind in self.columns.kinds.values()]].sum()
        )

    @cached_property
    def oracle(self) -> Any:
        """The true model's negative log-density of each test row's scored columns, where it is known."""
        spec, names = self.spec, self.columns.names
        if not spec.complete or not set(self.columns.kinds.values()) <= {"real", "positive"}:
            return None
        rows = self.splits.test[list(names)]
        if names != spec.dag.nodes:
            system = linear_system(spec)
            return (
                -system.marginal_log_density(rows.to_numpy(), list(map(spec.dag.nodes.index, names)))
                if system
                else None
            )
        with np.errstate(all="ignore"):
            nll = -log_density(spec, {name: rows[name].to_numpy() for name in names})
        return nll if np.isfinite(nll).all() else None


def _check_inference(spec: Spec) -> None:
    spec.require_complete("serve --task inference, which trains against its true density")
    if stated := [name for name, kind in spec.types.items() if kind != "real"]:
        raise InputError(f"--task inference takes every node as real, but {stated[0]!r} is {spec.types[stated[0]]}.")
    for node, own in spec.distributions.items():
        parts = [part.distribution for part in own.components] if isinstance(own, Mixture) else [own]
        bounded = [
            part.family for part in parts if isinstance(part, Parametric) and part.family not in UNBOUNDED_FAMILIES
        ]
        if bounded and (node in spec.dag.latent or ("uniform" in bounded and spec.dag.latent & own.parents)):
            raise InputError(
                f"--task inference: node {node!r} is {bounded[0]}, so some latent values are impossible, and a flow "
                "gives every value some probability. Write the node in terms of a normal one."
            )


def prepare(spec: Spec, settings: Settings, **sources: Any) -> Dataset:
    """`sources` are keywords of `make_splits`. Flows for density fit every node, the others the observed."""
    entry, inference = settings.entry, settings.task == "inference"
    if (entry.latent or inference) and not spec.dag.latent:
        who = "--task inference" if inference else f"the model {entry.name}"
        raise InputError(
            f"{who} needs a latent node, and the graph {spec.name!r} has none. Mark one with --latent NAME."
        )
    if inference:
        _check_inference(spec)
    names = spec.dag.observed if entry.latent or inference else spec.dag.nodes
    size = 2 * len(spec.dag.nodes) if settings.train_size == "2G" else settings.train_size
    kinds: dict[str, Any] = {"text": entry.mixed, "keep_incomplete": entry.mixed}
    try:
        splits = make_splits(spec, names, **sources, **kinds, split_seed=settings.split_seed, train_size=size)
    except MissingColumns as error:
        if not spec.dag.latent.issuperset(error.names):
            raise
        raise InputError(
            f"the model {entry.name} fits every node, latent ones too, and the table has no column for "
            f"{', '.join(map(repr, error.names[:8]))}. To fit without them, use --model siren-vae."
        ) from None
    types = dict.fromkeys(names, "real") if inference else spec.types
    columns = Columns.fit(
        splits, names, types, raw=settings.raw, infer_positive=entry.infers_positive, exact_levels=entry.mixed
    )
    return Dataset(spec, splits, columns, settings.split_seed, check_outliers(splits, columns))
