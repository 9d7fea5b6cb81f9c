"""The installed command, as a shell user meets it."""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import bnflow_cli
from bnflow_cli.cli import app
from bnflow_cli.cli.flags import as_flag
from bnflow_cli.cli.keywords import NOT_PASSED, keywords
from bnflow_cli.errors import InputError
from bnflow_cli.ranges import parse_range, parse_seeds

ROOT = Path(__file__).parents[1]
PAIR = {"nodes": {"a": {"dist": "normal(50, 10)"}, "b": {"dist": "normal(2 * a, 1)"}}}
PROGRAM = typer.main.get_command(app)
COMMANDS = PROGRAM.commands


def read(done):
    return pd.read_csv(io.StringIO(done.stdout))


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.yaml").write_text("nodes:\n  a: {}\n  b: {parents: [a]}\n")
    bnflow_cli.simulate(PAIR, 400).assign(id=[f"{k:03}" for k in range(400)]).to_csv(tmp_path / "mine.csv", index=False)


def test_the_first_pipeline(shell):
    train = "bnflow train --graph ecoli.yaml --model grf --epochs 3 --seed 0:1"
    report = read(shell(f"{train} | tee train.csv | bnflow invert --alpha 0.8:1.2 | tee invert.csv | bnflow report"))
    trained, inverted = read(shell("cat train.csv")), read(shell("cat invert.csv"))
    assert inverted["alpha"].tolist() == [0.8, 0.9, 1.0, 1.1, 1.2] * 2
    assert report[["graph", "seeds", "converged"]].to_numpy().tolist() == [["ecoli", 2, 100]]
    assert report.loc[0, ["nll", "nll_sd"]].tolist() == pytest.approx([trained["nll"].mean(), trained["nll"].std()])
    methods = read(shell("bnflow invert latest --method newton,banach,exact")).set_index("method")
    assert methods["converged"].tolist() == [100] * 3
    assert methods.loc["newton", "iters_max"] < methods.loc["banach", "iters_max"]


def test_a_users_own_table_from_train_to_sample_and_score(shell, mine):
    sampled = read(
        shell("bnflow train --graph mine.yaml --data mine.csv --model grf --epochs 150 | bnflow sample --n 1000")
    )
    assert (list(sampled), len(sampled)) == (["a", "b"], 1000)
    assert sampled.mean().tolist() == pytest.approx([50, 100], rel=0.05)
    scored = shell("mv results/runs/* moved && bnflow score moved --data mine.csv --keep id --format jsonl")
    rows = [json.loads(line) for line in scored.stdout.splitlines()]
    assert [row["id"] for row in rows[:2]] == ["000", "001"]
    assert sum(row["log_prob"] for row in rows) / len(rows) == pytest.approx(-5.14, abs=0.2)


def test_an_empty_pipe_never_serves_an_older_run(shell):
    bnflow_cli.train("tree", "gaussian")
    assert "'latest' or --all" in shell("true | bnflow report", status=2).stderr
    assert "all stored runs" in shell("bnflow report").stderr
    assert "newest run" in shell("bnflow sample --n 1").stderr


def test_a_diverged_run_exits_1_all_the_way_down_the_pipe(shell):
    done = shell("bnflow train --graph tree --model grf --lr 1e4 --epochs 2 > failed.csv", status=1)
    assert "lower --lr" in done.stderr and "nan" not in shell("cut -d, -f2- failed.csv").stdout.lower()
    assert read(shell("bnflow invert < failed.csv | bnflow report", status=1))["status"].tolist() == ["failed"]


@pytest.mark.parametrize(
    "spec, options, message",
    [
        ("a: {parents: [b]}, b: {parents: [a]}", "--model grf", "cycle: a -> b -> a"),
        ("a: {}, b: {parents: [aa]}", "--model grf", "Did you mean 'a'"),
        ("a: {}, b: {parent: [a]}", "--model grf", "Did you mean 'parents'"),
        ("a: {}, b: {}", "--model gfr", "Did you mean 'grf'"),
        ("a: {}, c: {}", "--model grf", "--latent c"),
        ("a: {}, c: {latent: true}", "--model grf", "siren-vae"),
        ("a: {}, same: {}", "--model grf", "'same' is 1 in every row"),
        ("a: {}", "--model gaussian --blocks 2", "--blocks: the model gaussian has no such option"),
        ("a: {}", "--model gaussian --epochs 2", "--epochs: the model gaussian"),
        ("a: {}", "--model grf --set lipschitz=1.5", "--set lipschitz: expected a number from"),
        ("a: {}", "--model grf --dreg", "--dreg: the model grf"),
        ("a: {}", "--model rf --structure full", "does not use the graph"),
        ("a: {}", "--model grf --lr 0", "--lr"),
        ("a: {}", "--model vae", "needs a latent node"),
    ],
)
def test_bad_input_gets_one_message(shell, tmp_path, spec, options, message):
    (tmp_path / "g.yaml").write_text(f"nodes: {{{spec}}}")
    bnflow_cli.simulate(PAIR, 50).assign(same=1).to_csv(tmp_path / "d.csv", index=False)
    done = shell(f"bnflow train --graph g.yaml --data d.csv {options}", status=2)
    assert message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


@pytest.mark.parametrize("alpha", ["0:1", "2", "1.5:0.5", "fast"])
def test_a_bad_alpha(shell, alpha):
    assert shell(f"bnflow invert --alpha {alpha}", status=2).stderr.startswith(f"bnflow: --alpha {alpha}:")


@settings(derandomize=True, max_examples=100)
@given(st.integers(-500, 500), st.integers(0, 40), st.integers(1, 50))
def test_a_range_ends_exactly_at_its_end(first, steps, stride):
    values = parse_range(f"{first / 100}:{(first + steps * stride) / 100}:{stride / 100}", "--x")
    assert values == [(first + k * stride) / 100 for k in range(steps + 1)]


@settings(derandomize=True, max_examples=200)
@given(st.text("0123456789.:,-e nai", max_size=12))
def test_any_text_is_a_list_of_seeds_or_a_message(text):
    try:
        assert all(seed >= 0 for seed in parse_seeds(text))
    except InputError as error:
        assert str(error).startswith("--seed")


@pytest.mark.parametrize(
    "arguments, absent",
    [
        (["--help"], {"torch", "pandas", "rich"}),
        (["train", "--help"], {"torch", "pandas", "rich"}),
        (["--version"], {"torch", "pandas"}),
        (["list"], {"torch"}),
        (["graph", "tree"], {"torch"}),
        (["report", "--all"], {"torch"}),
    ],
)
def test_quick_commands_import_little(arguments, absent):
    bnflow_cli.train("tree", "gaussian")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bnflow_cli", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported and not imported & absent


def test_a_report_counts_a_run_once_and_pools_only_seeds(tmp_path):
    runs = [bnflow_cli.train("tree", "gaussian", seed="0,1"), bnflow_cli.train("tree", "gaussian", split_seed=1)]
    runs.append(bnflow_cli.train("tree", "gaussian", structure="empty"))
    folders = list(pd.concat(runs)["run"])
    shutil.copytree(folders[0], tmp_path / "copy")
    report = bnflow_cli.report([*folders, folders[0], tmp_path / "copy"])
    assert sorted(report[["structure", "split_seed", "seeds"]].to_numpy().tolist()) == [
        ["empty", 0, 1],
        ["true", 0, 2],
        ["true", 1, 1],
    ]
    assert report["test_id"].nunique() == 2
    assert report["nll_sd"].notna().sum() == 1

    record = json.loads((tmp_path / "copy/run.json").read_text())
    (tmp_path / "copy/run.json").write_text(json.dumps(record | {"code": "another"}))
    assert bnflow_cli.report([folders[1], tmp_path / "copy"])["code"].nunique() == 2


def test_a_report_flags_a_model_that_beats_the_truth():
    narrower = bnflow_cli.simulate(PAIR, 500) / 2
    assert bnflow_cli.report(bnflow_cli.train(PAIR, "gaussian", data=narrower))["status"].tolist() == ["suspect"]


def test_training_again_keeps_the_studies_and_a_new_study_replaces_the_last():
    run = bnflow_cli.train("tree", "grf", epochs=1)
    bnflow_cli.invert(run, alpha="0.5,1")
    bnflow_cli.invert(run, alpha=0.7)
    assert bnflow_cli.train("tree", "grf", epochs=1)["run"].equals(run["run"])
    assert bnflow_cli.report(run).loc[0, ["alpha_min", "alpha_max"]].tolist() == [0.7, 0.7]


def test_a_plugin_joins_in_and_a_run_never_loads_it(shell):
    plugin = f"--plugin {ROOT}/examples/skewed.py"
    assert (
        read(shell(f"bnflow train {plugin} --graph tree --model skewed --epochs 1 | bnflow query {plugin}"))[
            "node"
        ].nunique()
        == 7
    )
    assert "--plugin" in shell("bnflow sample latest", status=2).stderr
    assert read(shell("bnflow report --all"))["model"].tolist() == ["skewed"]
    assert "passed" in shell(f"pytest -q {ROOT}/tests/test_contract.py {plugin} -k skewed").stdout
    assert (ROOT / "examples/skewed.py").read_text() in (ROOT / "docs/plugins.md").read_text()


def test_an_installed_package_can_offer_a_model(shell, tmp_path):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text("[bnflow.models]\ntwin = extra:TWIN\n")
    builder = "bnflow_cli.models.families.gaussian:build"
    (tmp_path / "extra.py").write_text(
        f"from bnflow_cli import Model\nTWIN = Model('twin', '', '{builder}', 'parents', updates=0)"
    )
    assert read(shell("PYTHONPATH=.:$PYTHONPATH bnflow train --graph tree --model twin"))["status"].tolist() == ["ok"]


def test_a_wheel_carries_the_built_in_graphs_and_recipes(shell, tmp_path):
    shell(f"cd {ROOT} && python -m hatchling build -t wheel -d {tmp_path}")
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    where = (
        "from bnflow_cli.graph.spec import load_spec; data = load_spec('protein.yaml').data; print(data, data.exists())"
    )
    assert shell(f'PYTHONPATH=site python -c "{where}"').stdout.split() == [
        f"{tmp_path}/site/bnflow_cli/graphs/protein.csv",
        "True",
    ]
    line = "PYTHONPATH=site python -m bnflow_cli run figure3 --dry-run"
    assert set(read(shell(line))["graph"]) == {"tree"} and list(tmp_path.glob("site/bnflow_cli/**/papers.csv"))


def test_the_tutorials_commands_give_the_answers_that_it_tells_of(shell, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    text = (ROOT / "docs/tutorial.md").read_text()
    assert (ROOT / "examples/crops.yaml").read_text() in text
    commands = [line for line in text.splitlines() if line.startswith("bnflow ")]
    _, summary, little, much, effect, doses, counterfactual, filled = (read(shell(line)) for line in commands)

    def mean_yield(table):
        return table.loc[table["node"] == "yield", "mean"].tolist()

    assert summary["suspect"].isna().all()
    assert mean_yield(much) < mean_yield(little)
    assert mean_yield(effect) == pytest.approx([1.2], abs=0.2)
    assert mean_yield(doses) == sorted(set(mean_yield(doses)))
    assert len(counterfactual) == len(filled) == 2000
    assert filled[["soil", "rain"]].notna().all(axis=None)


def run_python_of(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), names)
    return names


def test_the_notebook_page_runs_and_its_answers_line_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_python_of("docs/python.md", tmp_path)
    fields = names["fields"]
    assert fields["log_prob"].notna().all() and fields.isna().any(axis=None)
    assert names["filled"].index.equals(fields.index)
    assert names["doses"].query("node == 'yield'")["mean"].iloc[-1] == pytest.approx(1.2, abs=0.2)
    assert names["gain"][fields["fertiliser"] < 70].mean() > 0.5


def test_a_report_does_not_pool_unlike_inversion_studies():
    runs = bnflow_cli.train("tree", "grf", epochs=1, train_size=500, seed="0:2")
    bnflow_cli.invert(runs[:1], rows=10)
    bnflow_cli.invert(runs[1:])
    assert bnflow_cli.report(runs).loc[0, ["rows", "converged", "converged_sd"]].tolist() == [100, 100, 0]


def help_page(*command):
    return CliRunner().invoke(app, [*command, "--help"], prog_name="bnflow").stdout


def examples(*command):
    lines = help_page(*command).partition("\nExamples:\n")[2].splitlines()
    return [line.strip() for line in lines if line and not line.startswith("  #")]


def parse(line):
    """Parse one command line without running it, and return its context."""
    program, name, *arguments = shlex.split(line)
    assert program == "bnflow"
    return COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_top_page_has_each_whole_summary_in_a_group(name):
    summary = COMMANDS[name].help.partition("\n\n")[0]
    assert summary.endswith(".") and COMMANDS[name].rich_help_panel
    assert re.search(rf"^  {name} +{re.escape(summary)}$", help_page(), re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_sentence_in_a_group(name):
    page = help_page(name)
    sections = {block.partition(":")[0]: " ".join(block.split()) for block in page.split("\n\n")}
    assert max(map(len, page.splitlines())) < 80
    for parameter in COMMANDS[name].params:
        assert re.fullmatch(r"[A-Z]\S* .*\.", parameter.help), parameter.name
        assert parameter.help in sections[parameter.rich_help_panel]


def test_a_page_gives_defaults_and_says_what_is_required_or_repeats():
    page = " ".join(help_page("learn").split())
    assert "to this file. Required." in page and "(poster). Default: search." in page
    assert "out of the graph. May be repeated." in page


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_every_page_has_examples_that_parse(command):
    assert examples(*command)
    for line in examples(*command):
        stages = line.partition(" > ")[0].split(" | ")
        assert {parse(stage).info_name for stage in stages} >= set(command)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_quick_examples_run(shell, name):
    needs_a_file_or_time = re.compile(r"\bmy\.|bnflow bench|--jobs")
    lines = [line for line in examples(name) if not needs_a_file_or_time.search(line)]
    for line in lines:
        if not line.startswith("bnflow train") and re.search("latest|--all", line):
            model = "grf" if name == "invert" else "grf-markov"
            bnflow_cli.train("tree", model, epochs=1, train_size=200)
        shell(re.sub(r"--model (grf|siren-vae)", r"\g<0> --epochs 1 --train-size 200", line))


def test_the_version(shell):
    assert shell("bnflow --version").stdout == f"bnflow {version('bnflow')}\n"


def test_only_options_with_a_value_are_passed_on():
    train = "bnflow train --graph g --model m --format csv"
    usual = {"graph": "g", "model": "m", "raw": False, "seed": "0", "device": "cpu"}
    assert keywords(parse(train)) == usual
    given = keywords(parse(f"{train} --all-rows --type a=b=real --type '*=integer'"))
    assert given == usual | {"all_rows": True, "types": {"a=b": "real", "*": "integer"}}
    with pytest.raises(InputError, match="--type real: expected NAME=VALUE"):
        keywords(parse(f"{train} --type real"))


def test_a_recipes_key_ends_at_the_first_equals_sign(monkeypatch):
    def run(options, **_):
        raise InputError(options)

    monkeypatch.setattr("bnflow_cli.api.run.run", run)
    result = CliRunner().invoke(app, "run study --set type=a=real --set type=b=integer")
    assert result.exception.args == ({"type": ["a=real", "b=integer"]},)


@pytest.mark.parametrize(
    "name, value, typed",
    [
        ("types", {"x": "real"}, "--type x=real"),
        ("types", {"*": "real", "my age": "integer"}, "--type '*=real' --type 'my age=integer'"),
        ("types", {}, "--type"),
        ("model", "grf-markov", "--model grf-markov"),
        ("data", "FILE", "--data FILE"),
        ("given", "age>50", "--given 'age>50'"),
        ("latent", ["a", "b"], "--latent a --latent b"),
        ("na", (-999, 0), "--na -999 --na 0"),
        ("blocks", 1, "--blocks 1"),
        ("weight_decay", 1e-5, "--weight-decay 1e-05"),
        ("all_rows", True, "--all-rows"),
        ("options", None, "--set"),
    ],
)
def test_a_message_spells_an_option_as_a_shell_needs_it(name, value, typed):
    assert as_flag(name, value) == typed


@pytest.mark.parametrize("name", COMMANDS)
def test_a_message_names_the_flag_that_the_command_has(name):
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "option" and parameter.name not in NOT_PASSED:
            assert as_flag(parameter.name) in parameter.opts
