import io
import os
import re
import runpy
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnflow_cli
from bnflow_cli import InputError
from bnflow_cli.cli.flags import as_flag
from bnflow_cli.graph.spec import builtin_names
from bnflow_cli.models.registry import MODELS
from bnflow_cli.options import as_keyword
from bnflow_cli.sweeps.plan import cell_settings, plan
from bnflow_cli.sweeps.recipe import RECIPE_FOLDER, Recipe

BNFLOW = Path(sys.executable).with_name("bnflow")
SMALL = "graph: tree\nmodel: grf\nblocks: 2\nepochs: 2\ntrain-size: 300\n"
PAPERS = [name for name in builtin_names(RECIPE_FOLDER) if name.startswith(("table", "figure", "poster"))]
FIGURES = ["seed", "status", "val_loss", "nll", "excess", "selected"]
# `stall` waits in its second run until it is killed. `crash` kills its process.
PLUGIN = """
import os, pathlib, time
import bnflow_cli

def stall(wiring, options):
    import torch
    from bnflow_cli.models.families.gaussian import LinearGaussian

    mark = pathlib.Path(os.environ.get("STALLED", "."))
    if torch.initial_seed() == 1 and not mark.exists():
        mark.with_suffix(".part").write_text(str(os.getpid()))
        mark.with_suffix(".part").rename(mark)
        time.sleep(600)
    return LinearGaussian(wiring)

def crash(wiring, options):
    os.kill(os.getpid(), 9)

bnflow_cli.register(bnflow_cli.Model("stall", "waits", stall, "parents"))
bnflow_cli.register(bnflow_cli.Model("crash", "dies", crash, "parents"))
"""


def read(done):
    return pd.read_csv(io.StringIO(done if isinstance(done, str) else done.stdout))


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)

    def write(text):
        (tmp_path / "r.yaml").write_text(text)
        return tmp_path / "r.yaml"

    return write


def wait_for(path, *processes):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline and all(process.poll() is None for process in processes)
        time.sleep(0.05)
    return path


def test_both_papers_have_their_recipes():
    tables, figures = (1, 2, 3, 4, 5, 8, 9, 10, 11), (3, 4, 5, 6, 14, 21)
    wanted = {*(f"table{n}" for n in tables), *(f"figure{n}" for n in figures), "poster-l1", "poster-uci", "study"}
    listed = bnflow_cli.catalogue().query("kind == 'recipe'")
    assert wanted <= set(listed["name"])


@pytest.mark.parametrize("name", builtin_names(RECIPE_FOLDER))
def test_a_built_in_recipe_is_valid(name, tmp_path, monkeypatch):
    assert (RECIPE_FOLDER / f"{name}.yaml").read_text().startswith(f"# bnflow run {name} ")
    monkeypatch.chdir(tmp_path)
    # One seed and one point of the search stand for the others.
    fewer = {"seed": ["0"]} | ({"lr": ["0.01"], "patience": ["10"]} if name in PAPERS else {})
    cells = Recipe.load(name).cells(fewer)
    # With stand-ins for the tables that are not shipped, no part is skipped.
    nodes = bnflow_cli.describe("mehra")["node"]
    rows = bnflow_cli.simulate({"nodes": {node: {"dist": "normal(0, 1)"} for node in nodes}}, 100)
    for table in {cell.options[key] for cell in cells for key in ("data", "test") if key in cell.options}:
        rows.to_csv(table, index=False)
    planned = bnflow_cli.run(name, options=fewer, dry_run=True)
    expected = sum(len(cell.seeds) for cell in cells if name != "study" or not cell_settings(cell.options).entry.latent)
    assert len(planned) == planned["run"].nunique() == expected
    assert (planned["status"] == "planned").all() and not (tmp_path / "results").exists()


def test_the_papers_recipes_leave_nothing_to_a_default_and_agree_on_the_parts_they_share():
    always = {"type", "raw", "split_seed", "task", "structure", "schedule", "lr", "batch_size", "ramp", "weight_decay"}
    shared = {}
    for name in PAPERS:
        parts = defaultdict(list)
        for cell in Recipe.load(name).cells({}):
            needed = always | MODELS[cell.options["model"]].options.keys() - {"budget"}
            needed.add("epochs" if cell.options["schedule"] == "cosine" else "patience")
            if cell.options["task"] == "inference":
                needed.add("tempering")
            assert not needed - cell.options.keys(), (name, cell.part)
            parts[cell.part].append(cell.options)
        for part, options in parts.items():
            assert shared.setdefault(part, options) == options, (name, part)


def test_reproduce_lists_every_shipped_part_that_has_no_result(monkeypatch, capsys):
    folder = Path(__file__).parent.parent / "results"
    monkeypatch.setattr(sys, "argv", ["reproduce.py", "--list"])
    runpy.run_path(str(folder / "reproduce.py"), run_name="__main__")
    listed = [line.split() for line in capsys.readouterr().out.splitlines()]
    for name in PAPERS:
        left = [part for recipe, parts, _ in listed if recipe == name for part in parts.split(",")]
        finished = set(pd.read_csv(folder / f"{name}.csv")["part"]) if (folder / f"{name}.csv").exists() else set()
        shipped = [part for part, (options, _) in Recipe.load(name).parts.items() if "data" not in options]
        assert sorted([*left, *finished]) == sorted(shipped), name


def test_reproduce_takes_a_divergence_for_a_result_but_not_a_crash(monkeypatch):
    train = runpy.run_path(str(Path(__file__).parent.parent / "results" / "reproduce.py"))["train"]
    runs = pd.DataFrame({"status": ["ok", "failed"], "params": [9, 9], "error": [None, "training diverged."]})
    monkeypatch.setattr(bnflow_cli, "run", lambda *_, **__: runs)
    assert len(train("table1", ["tree-grf-small"], "0:1", 1)) == 2
    runs.loc[1, ["params", "error"]] = [None, "its process died."]
    with pytest.raises(SystemExit, match="its process died"):
        train("table1", ["tree-grf-small"], "0:1", 1)


def test_a_part_without_its_table_is_skipped_with_word_of_how_to_supply_it(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    assert "mehra" not in set(bnflow_cli.run("table2", options={"seed": 0}, dry_run=True)["graph"])
    assert "--set mehra.data=FILE" in caplog.text
    with pytest.raises(InputError, match=r"nothing to run.*power-train\.csv"):
        bnflow_cli.run("poster-uci", dry_run=True)


def test_the_grid_its_parts_and_overrides(recipe):
    path = recipe(
        "graph: tree\nmodel: [grf, gaussian]\nseed: [1, 3:4]\nper-model: {grf: {lipschitz: 0.5:0.7:0.2}}\n"
        "parts:\n  a: {}\n  b: {model: grf, task: inference, seed: 0, set: {hidden-layers: [default, 2]}}\n"
    )
    planned = bnflow_cli.run(path, dry_run=True)
    assert planned.groupby(["part", "model"]).size().to_dict() == {
        ("a", "gaussian"): 3,
        ("a", "grf"): 6,
        ("b", "grf"): 4,
    }
    assert set(planned["lipschitz"].dropna()) == {"0.5", "0.7"}
    # An override reaches only the models that use it.
    changed = bnflow_cli.run(
        path, dry_run=True, options={"lr": "0.1,0.2", "lipschitz": 0.9, "a.seed": 7}, only={"part": "a"}
    )
    assert changed[["model", "seed"]].to_numpy().tolist() == [["grf", 7], ["grf", 7], ["gaussian", 7]]


def test_models_with_options_of_their_own_are_chosen_among(recipe):
    path = recipe("graph: [tree, ecoli]\nmodel: [gnf-a, grf]\nchoose: model\nper-model: {grf: {blocks: [2, 3]}}")
    contests = Counter(request.contest for request in plan(Recipe.load(path), {}, {}, False))
    assert list(contests.values()) == [3, 3]


def test_only_matches_resolved_values_and_set_reaches_a_step():
    only = {"task": "density", "model": "grf", "budget": 5000, "lr": "1e-2"}
    changes = {"alpha": "0.5,1", "seed": 0, "lr": "0.01,0.001", "patience": 10}
    (request,) = plan(Recipe.load("table3"), changes, only, False)
    assert request.follow_ups[0].options == {"method": [], "alpha": [0.5, 1.0], "rows": 100}


def test_a_word_names_every_part_that_holds_it(recipe, tmp_path, caplog):
    parts = "  own-a: {data: own.csv}\n  own-b: {data: own.csv}\n  own-b-2: {data: own.csv}\n  town: {}"
    loaded = Recipe.load(recipe(f"{SMALL}supply: Bring it.\nparts:\n{parts}"))
    assert [request.cell.part for request in plan(loaded, {}, {}, False)] == ["town"]
    assert caplog.text.count("Skipped") == 1 and "own.data" in caplog.text
    bnflow_cli.simulate("tree", 500).to_csv(tmp_path / "mine.csv", index=False)
    for word, expected in (("own", ["own-a", "own-b", "own-b-2"]), ("b", ["own-b", "own-b-2"]), ("own-b", ["own-b"])):
        requests = plan(loaded, {"own.data": tmp_path / "mine.csv"}, {"part": word}, False)
        assert [request.cell.part for request in requests] == expected


def test_python_values_stay_values(recipe, tmp_path):
    table = tmp_path / "rows, 0:2.csv"
    bnflow_cli.simulate("tree", 100).to_csv(table, index=False)
    (tmp_path / "g.yaml").write_text("nodes: {z0: {}, z1: {parents: [z0]}, z2: {parents: [z1]}}")
    rates = np.array([0.01, 0.001], dtype=np.float32)
    options = {"data": table, "lr": rates, "width": np.int64(20), "train_size": None, "drop_edge": [("z0", "z1")]}
    options |= {"graph": tmp_path / "g.yaml"}
    options |= {"raw": np.True_, "seed": range(2), "then": {"invert": {"alpha": np.array([0.5, 1])}}}
    requests = plan(Recipe.load(recipe(SMALL)), options, {"raw": True}, False)
    assert [request.planned.settings.lr for request in requests] == rates.repeat(2).tolist()
    planned = requests[0].planned
    assert planned.settings.raw and planned.settings.train_size is None and planned.settings.options["width"] == 20
    assert list(planned.data.spec.dag.edges) == [("z1", "z2")] and planned.row["n_train"] == 70
    assert requests[0].follow_ups[0].options["alpha"] == [0.5, 1]


def test_tempering_reaches_only_inference_and_all_rows_has_rows_of_its_own(recipe):
    path = recipe(
        "graph: tree\nmodel: grf\ntype: {'*': real}\nparts:\n"
        "  a: {all-rows: [false, true]}\n  b: {task: [density, inference]}\n  c: {model: gaussian}\n"
    )
    runs = [request.planned for request in plan(Recipe.load(path), {"tempering": 7, "ramp": 3}, {}, False)]
    assert [run.settings.tempering for run in runs] == [None, None, None, 7, None]
    assert [run.settings.ramp for run in runs] == [3, 3, 3, 3, None]
    assert runs[0].row["n_train"] < runs[1].row["n_train"]
    assert runs[0].data.spec.types == dict.fromkeys(runs[0].data.spec.dag.nodes, "real")


def test_a_damaged_run_is_trained_again(recipe):
    path = recipe("graph: tree\nmodel: gaussian\ntrain-size: 100\nseed: 0:5")
    folders = [Path(run) for run in bnflow_cli.run(path)["run"]]
    names = ["weights.safetensors", "test_rows.safetensors", "report.safetensors", "graph.yaml", "run.json"]
    for folder, name in zip(folders, names, strict=False):
        (folder / name).write_bytes((folder / name).read_bytes()[:-4])
    again = bnflow_cli.run(path)
    assert again["reused"].tolist() == [False] * 5 + [True] and (again["status"] == "ok").all()
    assert all(bnflow_cli.load(folder) for folder in folders)


@pytest.mark.parametrize("spelling, spelled", [(as_flag, "--method newton"), (as_keyword, "method='newton'")])
def test_a_worker_spells_options_as_its_parent_does(recipe, monkeypatch, spelling, spelled):
    monkeypatch.setattr("bnflow_cli.options.spelling", spelling)
    runs = bnflow_cli.run(recipe("graph: tree\nmodel: gaussian\nthen: {invert: {method: newton}}"))
    assert runs.loc[0, "error"].startswith(f"invert: {spelled}: ")


def test_a_trial_on_a_small_table_does_not_compare_with_a_real_run(recipe, tmp_path):
    bnflow_cli.simulate("tree", 100).to_csv(tmp_path / "rows.csv", index=False)
    path = recipe("graph: tree\ndata: rows.csv\nmodel: gaussian")
    (trial,), (real,) = (plan(Recipe.load(path), {}, {}, quick) for quick in (True, False))
    assert trial.planned.data.test_id == real.planned.data.test_id
    assert trial.planned.hashes["train_id"] != real.planned.hashes["train_id"]


def test_a_recipes_files_lie_beside_it(recipe, tmp_path):
    (tmp_path / "tree").write_text("name: mine\nnodes: {a: {}, b: {parents: [a]}}")
    pd.DataFrame({"A 1": range(50), "b": [k * k % 17.5 for k in range(50)]}).to_csv(tmp_path / "rows.csv", index=False)
    planned = bnflow_cli.run(recipe("graph: tree\ndata: rows.csv\nrename: {A 1: a}\nmodel: grf"), dry_run=True)
    assert planned[["graph", "n_train"]].to_numpy().tolist() == [["mine", 35]]


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("[1, 2]", {}, "must be a mapping"),
        ("graph: tree", {}, "no model"),
        ("model: grf", {}, "no graph"),
        (SMALL + "epoch: 3", {}, "Did you mean 'epochs'"),
        (SMALL + "lr: [0.1, fast]", {}, "'fast'"),
        (SMALL + "lr: {a: 1}", {}, "lr: expected a value"),
        (SMALL + "parts: {odd: {model: gaussian}}", {}, "part odd.*gaussian"),
        (SMALL + "data: gone.csv", {}, "gone.csv"),
        (SMALL + "choose: lr", {}, "no values to choose among"),
        (SMALL + "choose: train-size", {}, "do not compare"),
        (SMALL + "all-rows: [true, false]\nchoose: all-rows", {}, "do not compare"),
        ("graph: tree\nmodel: [grf, gaussian]\nall-rows: true\nchoose: model", {}, "gaussian holds none out"),
        (SMALL, {"tempering": 5}, "no model .* has such an option"),
        (SMALL, {"data": pd.DataFrame({"a": [1]})}, "path of its file"),
        (SMALL + "type: [real]", {}, "expected NAME=VALUE"),
        (SMALL + "then: {invert: {alpha: 5}}", {}, "between 0 and 2"),
        (SMALL + "then: [latents]", {}, "no latents"),
        (SMALL + "then: [sample]", {}, "unknown step"),
        ("graph: ecoli\nmodel: [grf, vae]\nchoose: model", {}, "different rows or columns"),
        (SMALL + "data: a.csv\nsupply: Ask.\nparts: {a: {}, b: {data: default}}", {"a.data": "typo.csv"}, "typo.csv"),
        (SMALL, {"device": "cuda:99"}, "--device cuda:99"),
        (SMALL + "l1: 4", {}, "structure: learned"),
        (SMALL + "structure: learned\nl1: 4", {}, "belongs to --method poster"),
        (SMALL, {"bins": 4}, "no model .* has such an option"),
        (SMALL, {"nowhere.lr": 4}, "no part 'nowhere'"),
        (SMALL + "seed: 0:9999\nlr: 1:9999\nwidth: 1:9999", {}, "the limit is 10,000"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_run(recipe, tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        bnflow_cli.run(recipe(text), options=options)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    "line",
    ["plugin: {0}/evil.py", "lr: !!python/object/apply:os.mkdir ['{0}/ran']", "lr: __import__('os').mkdir('{0}/ran')"],
)
def test_a_recipe_cannot_run_code(recipe, tmp_path, line):
    (tmp_path / "evil.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    with pytest.raises(InputError):
        bnflow_cli.run(recipe(SMALL + line.format(tmp_path)))
    assert not (tmp_path / "ran").exists()


def test_a_choice_goes_by_validation_loss_and_only_it_is_followed_up_and_reported(recipe, shell):
    path = recipe(SMALL + "seed: 0:1\nlr: [1e-5, 0.02, 1e6]\nchoose: lr\nthen: {invert: {rows: 5}}")
    done = shell("bnflow run r.yaml > runs.csv; s=$?; cat runs.csv; exit $s", status=1)
    runs = read(done)
    assert runs["status"].tolist() == ["ok"] * 4 + ["failed"] * 2 and "left" in done.stderr
    assert runs["selected"].tolist() == [False, False, True, True, False, False]
    assert runs.groupby("lr")["val_loss"].mean().idxmin() == 0.02
    assert [(Path(run) / "inversion-newton.csv").exists() for run in runs["run"]] == runs["selected"].tolist()
    report = read(shell("bnflow report < runs.csv"))
    assert report[["seeds", "rows"]].to_numpy().tolist() == [[2, 5]]
    assert report.loc[0, "nll"] == pytest.approx(runs["nll"][2:4].mean())

    # `train` makes the very same run. A study made by hand is replaced by the recipe's.
    alone = bnflow_cli.train("tree", "grf", blocks=2, epochs=2, train_size=300, lr=0.02)
    assert alone.loc[0, ["run", "nll"]].tolist() == [runs.loc[2, "run"], pytest.approx(runs.loc[2, "nll"], abs=1e-9)]
    bnflow_cli.invert(alone, rows=7)
    again = bnflow_cli.run(path)
    assert again["reused"].all() and bnflow_cli.report(again)[["seeds", "rows"]].to_numpy().tolist() == [[2, 5]]
    assert bnflow_cli.report(alone).loc[0, "rows"] == 5


def test_workers_import_nothing_from_the_current_folder(recipe, shell, tmp_path):
    (tmp_path / "select.py").write_text("open('imported', 'w')")
    shell(f"bnflow run {recipe(SMALL)}")
    assert not (tmp_path / "imported").exists()


def test_a_killed_sweep_resumes(recipe, shell, tmp_path):
    recipe("graph: tree\nmodel: stall\nepochs: 1\nseed: 0:2")
    line, env = "run r.yaml --plugin plugin.py", os.environ | {"STALLED": str(tmp_path / "stalled")}
    with subprocess.Popen(
        [BNFLOW, *line.split()], cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as sweep:
        wait_for(tmp_path / "stalled", sweep)
        sweep.kill()
        sweep.communicate(timeout=30)  # the worker holds the pipes too, so it has ended as well
    (first,) = (tmp_path / "results" / "runs").glob("tree*/run.json")
    before, runs = first.read_bytes(), read(shell(f"bnflow {line}"))
    assert runs[["status", "reused"]].to_numpy().tolist() == [["ok", True], ["ok", False], ["ok", False]]
    assert first.read_bytes() == before
    forced = read(shell(f"bnflow {line} --force --set seed=0"))
    assert not forced.loc[0, "reused"] and forced.loc[0, "nll"] == runs.loc[0, "nll"] and first.read_bytes() != before


def test_a_run_that_kills_its_worker_costs_no_other(recipe, shell):
    recipe("graph: tree\nmodel: [stall, crash]\nepochs: 1\nseed: 0:1")
    line = "bnflow run r.yaml --plugin plugin.py --jobs 2"
    report = read(shell(f"{line} | tee runs.csv | bnflow report", status=1))
    assert report.set_index("model")[["seeds", "failed"]].to_dict("split")["data"] == [[2, 0], [0, 2]]
    assert read(shell("cat runs.csv"))["error"].str.contains("died").tolist() == [False, False, True, True]
    assert read(shell(f"{line} --dry-run"))["status"].tolist() == ["ok", "ok", "planned", "planned"]


def test_a_trial_learns_graphs_and_follows_up(recipe, tmp_path):
    path = recipe(
        "graph: tree\nseed: 0:4\nparts:\n"
        "  a: {model: gnf-a, blocks: 1, structure: [learned, full], learn: poster, normalizer: affine, l1: [0, 1000]}\n"
        "  c: {model: gaussian, structure: learned, min-gain: [0.01, 1000]}\n"
        "  b: {model: vae, then: {latents: {mi: true}}}\n"
    )
    runs = bnflow_cli.run(path, quick=True)
    assert (
        runs["structure"].tolist() == ["learned", "learned", "full", "learned", "learned", "true"]
        and runs["error"].isna().all()
    )
    assert (runs[["seed", "n_train", "n_test"]] == [0, 200, 200]).all(axis=None) and runs["epochs"].max() == 2
    edges = [len(bnflow_cli.load(run).structure.edges) for run in runs["run"][2:5]]
    assert edges[0] == 21 > edges[1] > edges[2] == 0
    assert "paper_nll" not in bnflow_cli.report(runs, plots=tmp_path / "plots")
    kinds = {re.sub(r"\d*$", "", file.stem.rpartition("-")[2]) for file in (tmp_path / "plots").iterdir()}
    assert kinds == {"graph", "learned", "losses", "learning", "samples", "activity", "information", "l", "min_gain"}


def test_a_cluster_that_loses_a_worker_gives_the_local_figures(recipe, shell, tmp_path):
    recipe(SMALL.replace("blocks: 2\n", "").replace("grf", "[stall, grf]") + "seed: 0:2\nthen: {invert: {rows: 5}}")
    started = []

    def start(name, *words):
        """Each in a folder of its own."""
        (tmp_path / name).mkdir()
        env = os.environ | {"STALLED": str(tmp_path / "stalled"), "BNFLOW_RESULTS": str(tmp_path / name / "results")}
        words = [sys.executable, "-m", "dask", *map(str, words), "--host", "127.0.0.1", "--no-dashboard"]
        words += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
        started.append(subprocess.Popen(words, cwd=tmp_path / name, env=env, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "scheduler", "--port", 0)
        for name in ("one", "two"):
            start(name, "worker", "--nthreads", 2, "--no-nanny")
        wait_for(tmp_path / "scheduler.json", *started)
        time.sleep(0.2)
        address = re.search(r"tcp://127\.0\.0\.1:\d+", (tmp_path / "scheduler.json").read_text())[0]
        line = [BNFLOW, "run", "r.yaml", "--plugin", "plugin.py", "--scheduler", address]
        started.append(sweep := subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        victim = int(wait_for(tmp_path / "stalled", *started).read_text())
        assert victim in (started[1].pid, started[2].pid)
        os.kill(victim, signal.SIGKILL)
        remote = read(sweep.communicate(timeout=240)[0])
    finally:
        for process in started:
            process.kill()
            process.wait()
    local = read(shell("bnflow run r.yaml --plugin plugin.py --results here"))
    assert sweep.returncode == 0 and len(remote) == 6
    pd.testing.assert_frame_equal(remote[FIGURES], local[FIGURES], check_exact=True)
    assert bnflow_cli.report(remote)["converged"].tolist() == [5, 5]
    assert not list(tmp_path.glob("[ot][nw][eo]/results"))
