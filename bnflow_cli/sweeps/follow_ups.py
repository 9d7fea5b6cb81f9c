"""The studies that a recipe asks for under `then`. Each leaves a receipt in its run, so that it is made only once."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnflow_cli.data.frames import csv_bytes
from bnflow_cli.data.reading.sources import Table
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.entry import Option
from bnflow_cli.store.runs import Files, Run
from bnflow_cli.studies.inversion_options import check_options
from bnflow_cli.sweeps.datasets import Reading
from bnflow_cli.sweeps.keys import FOLLOW_UPS, as_texts
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import task_of

if TYPE_CHECKING:
    from bnflow_cli.network import Network

QUICK_INVERTED_ROWS = 10
QUICK_MI_NODES = 20


@dataclass(frozen=True)
class FollowUp:
    """A study of a trained run, with its checked options."""

    name: str
    options: dict[str, Any]  # each has a type of its own
    true_rows: pd.DataFrame | None = None  # for mutual information, where the graph cannot simulate them

    def study(self, network: "Network") -> Files:
        """Make the study, and return its files."""
        from bnflow_cli.studies.invert import inversion_studies
        from bnflow_cli.studies.latents import activity, information
        from bnflow_cli.training.capabilities import with_posterior

        files: Files = {}
        if self.name == "invert":
            options = check_options(**self.options)
            for study in inversion_studies(network.objective, network.settings.model, network.test_rows, options):
                files |= study.files()
            return files
        model = with_posterior(network.objective, network.settings.entry)
        files["latents.csv"] = csv_bytes(activity(model, network.spec, network.test_rows))
        if self.options["mi"]:
            files["information.csv"] = csv_bytes(information(model, network.columns, network.spec, self.true_rows))
        return files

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


def _one_text(given: Mapping[str, object], key: str, default: object) -> str:
    return ",".join(as_texts(given.get(key, default), key))


def _invert(given: Mapping[str, Any], quick: bool) -> FollowUp:
    method = as_texts(given["method"], "method") if given.get("method") else None
    methods, alphas, rows = check_options(method, given.get("alpha"), _one_text(given, "rows", 100))
    if quick:
        alphas = [min(alphas, key=lambda alpha: abs(alpha - 1))]
        rows = QUICK_INVERTED_ROWS
    return FollowUp("invert", {"method": methods, "alpha": alphas, "rows": rows})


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
        if quick and len(spec.dag.nodes) > QUICK_MI_NODES:
            mi = False
        true_rows = None
        if mi and not spec.complete:
            true_rows = read_table(Table.for_spec(reading.data or str(spec.data), spec, reading.rename), spec.dag.nodes)
        return FollowUp(name, {"mi": mi}, true_rows)
