"""Runs stored in each released format open, whole, and give the figures that they gave then.

An archive is made once for each format, by running this file, and never made again.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_contract import SPEC, small

import bnflow_cli
from bnflow_cli.models.registry import MODELS
from bnflow_cli.store.runs import FORMAT_VERSION

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_runs_give_their_figures(version, tmp_path):
    shutil.unpack_archive(HERE / f"runs-format-{version}.zip", tmp_path)
    expected, report = pd.read_csv(tmp_path / "expected.csv"), bnflow_cli.report(results=tmp_path)
    assert (report["status"] == "ok").all() and (report["converged"] == 3).all()
    assert report["seeds"].sum() == expected["run"].nunique()
    for (name, rows, estimated), scores in expected.groupby(["run", "rows", "estimated"]):
        found = bnflow_cli.score(name, tmp_path / rows, results=tmp_path)["log_prob"]
        # An estimate depends on torch's random numbers, which may change between its releases.
        assert np.abs(found - scores["log_prob"].to_numpy()).mean() < (0.15 if estimated else 1e-4), name
        assert len(bnflow_cli.sample(name, 2, results=tmp_path)) == 2


def write_archive(folder):
    rows = bnflow_cli.simulate(SPEC, 1000).round(3)
    mixed = rows.assign(c=np.where(rows["c"] > 3, "high", "low"), d=rows["d"].round(), b=np.exp(rows["b"] / 5).round(4))
    cells = rows.assign(a=rows["a"].clip(1).round(1), b=np.where(rows["b"] > 9, 7, rows["b"]), c=rows["c"] // 4)
    cells["d"] = rows["d"].rank(pct=True) - 1e-4 * np.random.default_rng(0).random(len(rows))
    tables, expected = {"rows.csv": rows, "mixed.csv": mixed, "cells.csv": cells}, []
    cases = [(entry, task, "rows.csv", {}) for entry in MODELS.values() for task in entry.tasks]
    cases += [
        (MODELS["grf-markov"], "density", "mixed.csv", {}),
        *[(MODELS[model], "density", "cells.csv", {}) for model in ("grf-markov", "gaussian", "grf-plus")],
        (MODELS["grf"], "density", "rows.csv", {"hidden_layers": 2}),
    ]
    for entry, task, name, options in cases:
        rows = tables[name]
        rows[:20].to_csv(folder / name, index=False)
        settings = {"task": task, "options": small(entry, **options)} | ({"epochs": 20} if entry.updates else {})
        graph = [("a", "d"), ("b", "d"), ("c", "d")] if name == "cells.csv" else SPEC  # its roots are dependent
        run = bnflow_cli.train(graph, entry.name, data=rows[20:], test=folder / name, results=folder, **settings)
        bnflow_cli.invert(run, rows=3)
        labels = {"run": Path(run.loc[0, "run"]).name, "rows": name, "estimated": entry.latent or task == "inference"}
        expected.append(bnflow_cli.score(run, folder / name).assign(**labels))
    pd.concat(expected).to_csv(folder / "expected.csv", index=False)
    shutil.make_archive(str(HERE / f"runs-format-{FORMAT_VERSION}"), "zip", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_archive(Path(scratch))
