"""The studies that a recipe asks for under `then`. Each leaves a receipt in its run, so that it is made only once."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from bnflow_cli.data.frames import csv_bytes
from bnflow_cli.data.reading.sources import Table
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.entry import Option
from bnflow_cli.store.runs import Files, Run
from bnflow_cli.studies.inversion_options import InversionOptions, check_options
from bnflow_cli.sweeps.datasets import Reading
from bnflow_cli.sweeps.keys import FOLLOW_UPS, as_texts
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import task_of

if TYPE_CHECKING:
    from bnflow_cli.network import Network

QUICK_INVERTED_ROWS = 10
QUICK_MI_NODES = 20


class FollowUp(ABC):
    """A study of a trained run."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def options(self) -> dict[str, object]:
        """The checked options, as the receipt records them."""

    @abstractmethod
    def study(self, network: "Network") -> Files:
        """Make the study, and return its files."""

    def receipt(self, files: Mapping[str, bytes]) -> Files:
        """Return the file that records which options made these files."""
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}
        return {f"step-{self.name}.json": json.dumps({"options": self.options, "files": digests}, indent=1).encode()}

    def is_done(self, run: Run) -> bool:
        """Return whether a run has the study with these options, and no later study in its place."""
        try:
            with run.reading(f"step-{self.name}.json") as path:
                stored = path.read_bytes()
                files = {name: run.read(name) for name in json.loads(stored)["files"]}
        except InputError:
            return False
        return self.receipt(files) == {path.name: stored}


@dataclass(frozen=True)
class Invert(FollowUp):
    """The study of `invert`."""

    name = "invert"
    inversion: InversionOptions

    @property
    def options(self) -> dict[str, object]:
        """The methods, the step sizes and the number of rows."""
        return dict(zip(FOLLOW_UPS[self.name], self.inversion, strict=True))

    def study(self, network: "Network") -> Files:
        """Invert by each method."""
        from bnflow_cli.studies.invert import inversion_studies

        files: Files = {}
        for study in inversion_studies(network.objective, network.settings.model, network.test_rows, self.inversion):
            files |= study.files()
        return files


@dataclass(frozen=True)
class Latents(FollowUp):
    """The studies of `latents`."""

    name = "latents"
    mi: bool
    true_rows: pd.DataFrame | None = None  # for mutual information, where the graph cannot simulate them

    @property
    def options(self) -> dict[str, object]:
        """Whether the mutual information is wanted."""
        return {"mi": self.mi}

    def study(self, network: "Network") -> Files:
        """Measure each latent's activity and, if it is wanted, the mutual information."""
        from bnflow_cli.studies.latents import activity, information
        from bnflow_cli.training.capabilities import with_posterior

        model = with_posterior(network.objective, network.settings.entry)
        files = {"latents.csv": csv_bytes(activity(model, network.spec, network.test_rows))}
        if self.mi:
            files["information.csv"] = csv_bytes(information(model, network.columns, network.spec, self.true_rows))
        return files


def _one_text(given: Mapping[str, object], key: str, default: object) -> str:
    return ",".join(as_texts(given.get(key, default), key))


def _invert(given: Mapping[str, Any], quick: bool) -> Invert:
    methods = as_texts(given["method"], "method") if given.get("method") else None
    options = check_options(methods, given.get("alpha"), _one_text(given, "rows", 100))
    if quick:
        alpha = min(options.alphas, key=lambda alpha: abs(alpha - 1))
        options = InversionOptions(options.methods, [alpha], QUICK_INVERTED_ROWS)
    return Invert(options)


def make_follow_up(
    name: str, given: Mapping[str, object], spec: Spec, settings: Settings, reading: Reading, quick: bool
) -> FollowUp:
    """Check a follow-up's options against the runs that it will study."""
    if name not in FOLLOW_UPS:
        raise InputError(f"then: unknown step {name!r}.{did_you_mean(name, FOLLOW_UPS)}")
    with located(f"then: {name}"):
        for key in given:
            if key not in FOLLOW_UPS[name]:
                raise InputError(f"unknown option {key!r}.{did_you_mean(key, FOLLOW_UPS[name])}")
        if name == "invert":
            return _invert(given, quick)
        if not task_of(settings).infers_latents:
            raise InputError(f"{settings.model} has no latents to infer. Put the step under per-model.")
        mi = Option(None, kind=bool).parse(_one_text(given, "mi", False), "mi")
        if not mi or (quick and len(spec.dag.nodes) > QUICK_MI_NODES):
            return Latents(mi=False)
        if spec.complete:
            return Latents(mi=True)
        table = Table.for_spec(reading.data or str(spec.data), spec, reading.rename)
        return Latents(mi=True, true_rows=read_table(table, spec.dag.nodes))
