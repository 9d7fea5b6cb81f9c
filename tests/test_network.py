"""The fitted model in memory, as a notebook uses it."""

import ast
import inspect
import io
import json
import operator
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import bnflow_cli as bn
from bnflow_cli.data.kinds import KINDS
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.registry import MODELS
from bnflow_cli.options import as_keyword

TRUTH = {
    "nodes": {
        "age": {"dist": "normal(50, 10)"},
        "dose": {"dist": "normal(age / 25, 1)"},
        "weight": {"dist": "normal(2 * dose + age / 10, 1)"},
    }
}
EDGES = [("age", "dose"), ("age", "weight"), ("dose", "weight")]
ROWS = bn.simulate(TRUTH, 600).set_axis([f"patient {number % 590}" for number in range(600)])


@pytest.fixture(scope="module")
def network():
    return bn.fit(EDGES, ROWS, "gaussian")


def test_fit_uses_every_row_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer = bn.fit(nx.DiGraph(EDGES), ROWS, "gaussian").query(do={"dose": 3}, versus={"dose": 2})
    least_squares = np.linalg.lstsq(ROWS[["dose", "age"]].assign(one=1), ROWS["weight"])[0][0]
    assert answer.set_index("node").loc["weight", "mean"] == pytest.approx(least_squares, rel=1e-4)
    assert not list(tmp_path.iterdir())


def test_a_trained_model_learns_from_the_rows_that_chose_its_length():
    """Only the rows that validate the first pass have the second level, whose mean is far from the first's."""
    rows = pd.DataFrame({"group": "common", "y": np.random.default_rng(0).normal(size=400)})
    validating = np.random.default_rng(0).permutation(400)[:40]
    rows.loc[validating[:20], "group"] = "rare"
    rows["y"] += 2 * (rows["group"] == "rare") + 3 * (before := pd.Series(np.random.default_rng(1).normal(size=400)))
    network = bn.fit([("group", "y"), ("before", "y")], rows.assign(before=before), epochs=150, blocks=2)
    answer = network.query(do={"group": "rare"}, versus={"group": "common"}).set_index("node")
    assert answer.loc["y", "mean"] == pytest.approx(2, abs=0.7)
    assert (network.metrics["n_train"], network.metrics["n_test"], "nll" in network.metrics) == (400, 0, False)


def test_all_rows_still_tests_on_a_table_that_is_given():
    test = bn.simulate(TRUTH, 100, seed=1)
    row = bn.train(EDGES, "gaussian", data=ROWS, test=test, all_rows=True).iloc[0]
    assert (row["n_train"], row["n_test"]) == (600, 100)
    assert row["nll"] == pytest.approx(-bn.fit(EDGES, ROWS, "gaussian").log_prob(test).mean(), abs=1e-5)
    with pytest.raises(bn.InputError, match="does not go with --all-rows"):
        bn.train(EDGES, "gaussian", data=ROWS, all_rows=True, train_size=100)


def test_answers_about_a_frame_are_on_its_index(network):
    holed = ROWS.assign(weight=ROWS["weight"].mask(np.arange(600) % 100 == 0))
    scores = network.log_prob(holed)
    answers = [
        scores,
        bn.score(network, bn.Table(holed), by_node=True),
        network.query(counterfactual=ROWS, do={"dose": 1}),
        bn.query(network, impute=holed),
    ]
    assert all(answer.index.equals(ROWS.index) for answer in answers)
    assert answers[3]["weight"].mask(holed["weight"].isna()).equals(holed["weight"])
    assert network.query(impute=holed, draws=True, n=2).index.equals(ROWS.index.repeat(2))


def test_answers_about_a_file_are_counted_from_zero(network, tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv")
    assert network.log_prob(tmp_path / "rows.csv").equals(network.log_prob(ROWS).reset_index(drop=True))


@pytest.mark.parametrize(
    "values", [np.linspace(1, 3, 3), np.arange(1, 4), range(1, 4), pd.Series([1, 2, 3]), [np.float32(1), 2, "3"], "1:3"]
)
def test_an_intervention_takes_numpy_values(network, values):
    pd.testing.assert_frame_equal(network.query(do={"dose": values}, n=100), network.query(do="dose=1,2,3", n=100))


def test_a_level_is_set_by_its_value_whatever_signs_it_holds():
    rows = pd.DataFrame({"a=b": np.tile(["x,y", "x", "y"], 20), "share": np.tile([0.1, 0.3], 30)})
    network = bn.fit([("a=b", "share")], rows, epochs=2)
    drawn = network.query(do={"a=b": ["x,y", "x"], "share": np.linspace(0, 1, 11)[3]}, draws=True, n=1)
    assert drawn.to_numpy().tolist() == [["x,y", 0.3], ["x", 0.3]]


def test_every_function_of_runs_takes_a_network(tmp_path):
    network = bn.fit("tree", bn.simulate("tree", 300), "siren-vae", epochs=2, blocks=1, all_rows=False)
    rows = bn.sample(network, 5).set_axis(list("abcde"))
    assert bn.load(network) is network
    assert bn.score([network, bn.load(network, backend="reference")], rows)["run"].nunique() == 2
    assert list(bn.latents(network, data=rows).index) == list("abcde")
    assert bn.invert(network, rows=5)["converged"].tolist() == [5]
    assert bn.report(network)[["nll", "converged"]].to_numpy().tolist() == [[network.metrics["nll"], 5]]
    assert not (tmp_path / "results").exists()
    with pytest.raises(bn.InputError, match="expected a Network or a run's folder, not this int"):
        bn.sample(5)


@pytest.mark.parametrize("model", ["gaussian", "grf-markov"])
def test_a_saved_network_is_a_run_like_any_other(model, tmp_path, shell):
    network = bn.fit(
        EDGES, ROWS.assign(dose=ROWS["dose"].round()), model, **{} if model == "gaussian" else {"epochs": 3}
    )
    loaded = bn.load(network.save(tmp_path / "mine"))
    assert type(loaded) is type(network)
    assert loaded.metrics == {name: value for name, value in network.metrics.items() if value is not None}
    pd.testing.assert_frame_equal(loaded.sample(20), network.sample(20))
    loaded.save(tmp_path / "copy")
    for path in (tmp_path / "mine").iterdir():
        assert path.name == "run.json" or path.read_bytes() == (tmp_path / "copy" / path.name).read_bytes()
    assert ",ok," in shell("bnflow invert copy | bnflow report --html page.html").stdout


def test_saving_replaces_a_run_with_its_studies_and_spares_any_other_folder(network, tmp_path):
    other = bn.fit(EDGES[:1], ROWS, "gaussian").save(tmp_path / "model")
    bn.invert(other)
    (other / "notes.txt").write_text("mine")
    assert bn.load(network.save(other)).columns.names == network.columns.names
    assert not list(other.glob("inversion-*")) and (other / "notes.txt").exists()
    (tmp_path / "graph.yaml").write_text("mine")
    with pytest.raises(bn.InputError, match="holds other files"):
        network.save(tmp_path)
    assert (tmp_path / "graph.yaml").read_text() == "mine"


def test_a_fit_that_diverges_raises():
    with pytest.raises(bn.RunFailed, match="diverged"):
        bn.fit(EDGES, ROWS, "grf", lr=1e4, epochs=4)


def test_fits_side_by_side_give_what_they_give_alone():
    holed = ROWS.assign(dose=ROWS["dose"].round().mask(np.arange(600) % 9 == 0))
    jobs = [("grf-markov", holed, ()), ("rf", ROWS, ()), ("siren-vae", ROWS, "age"), ("grf", ROWS, ())]

    def fitted(job):
        model, rows, latent = job
        return bn.fit(EDGES, rows, model, latent=latent, epochs=4, blocks=2).sample(3).to_numpy().tolist()

    with ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(fitted, jobs)) == list(map(fitted, jobs))


def test_a_run_records_the_back_end_that_really_ran():
    rows = ROWS.assign(dose=ROWS["dose"].round())  # the step's kernel has no indicators for a parent's codes
    runs = [bn.train(EDGES, "gaussian", data=rows, types=types).iloc[0] for types in ({}, {"dose": "categorical"})]
    assert [run["backend"] for run in runs] == ["fused", "reference"]
    assert json.loads(Path(runs[1]["run"], "run.json").read_text())["options"]["backend"] == "fused"


def test_an_unknown_type_is_refused_wherever_it_is_stated():
    with pytest.raises(bn.InputError, match=r"node 'a': unknown value 'intger'\. Did you mean 'integer'"):
        bn.describe({"nodes": {"a": {"type": "intger"}}})
    with pytest.raises(bn.InputError, match="node 'age': unknown value 'tally'"):
        bn.fit(EDGES, ROWS, types={"age": "tally"})


def test_kinds_are_tried_from_the_most_particular_to_the_most_general():
    order = ["count", "ordinal", "integer", "rounded", "spiked", "positive", "bounded", "real"]
    assert [kind for kind in KINDS if kind in order] == order and list(KINDS)[-1] == "real"


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_keeps_its_support_and_its_stored_form(kind, tmp_path):
    """Each kind is tried on those of these columns that it accepts, which must be at least one."""
    draws = np.random.default_rng(0).normal(size=300)
    candidates = [draws, np.exp(draws), np.rint(draws + 5), draws.clip(0), 1 / (1 + np.exp(-draws))]
    networks = []
    for values in candidates:
        with suppress(bn.InputError):
            stated = kind + {"rounded": ":0.5", "bounded": ":0:1"}.get(kind, "")
            networks.append(bn.fit({"nodes": {"x": {"type": stated}}}, pd.DataFrame({"x": values}), "gaussian"))
    assert networks
    for network in networks:
        assert bn.load(network.save(tmp_path / "run")).columns == network.columns
        assert np.isfinite(network.log_prob(network.sample(500))).all()


def test_pandas_objects_serve_as_names_and_as_evidence(network):
    row = ROWS.iloc[0]
    assert network.query(given=row[["age", "dose"]]).equals(network.query(given=row[["age", "dose"]].to_dict()))
    rows = ROWS.head(3).assign(a=1, b=2)
    assert {"a", "b"} <= set(network.query(impute=rows, keep=rows.columns[3:]))


def test_columns_may_be_named_by_numbers():
    rows = pd.DataFrame(ROWS.to_numpy()).assign(id=1).rename(columns={"id": 3})
    numbered = bn.fit([(0, 1), (0, 9), (1, 9)], rows, "gaussian", types={0: "real"}, rename={2: 9})
    assert numbered.structure.adjustment_set(1, 9) == ("0",) and not numbered.structure.d_separated(0, 9, 1)
    answer = numbered.query(counterfactual=rows.rename(columns={2: 9}), do={1: 2}, keep=3)
    assert (answer["1"] == 2).all() and "3" in answer


@pytest.mark.parametrize("table", [ROWS.iloc[0], ROWS.to_dict("list")], ids=["Series", "dict"])
def test_what_is_no_table_is_refused_by_name(network, table):
    with pytest.raises(bn.InputError, match=f"not this {type(table).__name__}"):
        network.log_prob(table)


def test_a_plugin_flow_needs_only_the_two_documented_methods(monkeypatch):
    class Shift(Flow):
        def __init__(self, wiring, options):
            super().__init__(wiring)
            self.shift = torch.nn.Parameter(torch.zeros(wiring.size))

        def forward(self, x, context):
            return x - self.shift, torch.zeros_like(x)

        def inverse(self, y, context):
            return y + self.shift

    monkeypatch.setitem(MODELS, "shift", bn.Model("shift", "", Shift, "parents"))
    shifted = bn.fit(EDGES, ROWS, "shift", epochs=1)
    assert shifted.sample(2000)["age"].mean() == pytest.approx(ROWS["age"].mean(), abs=1)
    assert bn.invert(shifted)["converged"].tolist() == [100]


def test_a_models_graph_can_be_fitted_again_and_on_fewer_rows(network):
    again = bn.fit(network.structure.do("dose"), ROWS, "gaussian", train_size=50)
    assert again.structure.edges == (("age", "weight"), ("dose", "weight")) and again.metrics["n_train"] == 50


def test_the_second_pass_learns_as_much_as_the_first_despite_a_ramp():
    network = bn.fit(EDGES, ROWS, "gnf-a", blocks=2, epochs=40)
    curve = pd.read_csv(io.BytesIO(network.attachments["history.csv"]))
    first = curve["lr"][: curve["val_loss"].idxmin() + 1].sum()
    assert curve["lr"][curve["val_loss"].isna()].sum() == pytest.approx(first, rel=0.2)


def test_a_save_that_is_interrupted_never_leaves_a_mixture_of_two_models(network, tmp_path, monkeypatch):
    other = bn.fit(EDGES, ROWS * 100, "gaussian")
    replace = Path.replace
    for interrupted in other.files():
        folder = network.save(tmp_path / interrupted)

        def failing(path, target, interrupted=interrupted):
            if path.name == interrupted:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", failing)
            other.save(folder)
        with pytest.raises(bn.InputError, match="damaged"):
            bn.load(folder)


def test_another_programs_run_json_is_not_a_run(network, tmp_path):
    (tmp_path / "run.json").write_text('{"theirs": 1}')
    with pytest.raises(bn.InputError, match="other files"):
        network.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def test_a_plugin_is_known_by_its_file_through_a_partial():
    models = [bn.Model("mine", "", builder, "all") for builder in (json.dumps, partial(json.dumps, indent=1), re.sub)]
    plain, through_partial, other = (model.source_id() for model in models)
    assert plain == through_partial != other


def test_a_summary_has_the_excess_of_a_spec_with_mixtures():
    rows = bn.simulate("tree", 2000, seed=1)
    network = bn.fit("tree", model="gaussian", test=rows)
    assert bn.score(network, rows, summary=True)["excess"].sum() == pytest.approx(network.metrics["excess"], abs=1e-4)


def test_in_python_a_message_names_keywords(monkeypatch):
    monkeypatch.setattr("bnflow_cli.options.spelling", as_keyword)
    with pytest.raises(bn.InputError, match=r"`batch_size`: expected a whole number"):
        bn.fit(EDGES, ROWS, batch_size=0)
    with pytest.raises(bn.InputError, match=re.escape("train with types={'dose': 'real'}")):
        bn.fit(EDGES, ROWS.round(), "gaussian").query(impute=ROWS.assign(age=50))


def test_only_the_command_line_spells_a_flag():
    package = Path(bn.__file__).parent
    for path in set(package.rglob("*.py")) - set(package.glob("cli/*.py")):
        texts = (node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant))
        flagged = [text for text in texts if re.search(r"(?<![-\w])--[a-z]", str(text))]
        assert not flagged or path == package / "benchmarks" / "commands.py", path  # that file times command lines


METHODS = ["Network.log_prob", "Network.sample", "Network.query", "Network.save"]


@pytest.mark.parametrize("name", [*sorted(set(bn.__all__) - {"InputError", "RunFailed"}), *METHODS])
def test_what_users_call_documents_each_argument_and_has_an_example(name):
    function = operator.attrgetter(name)(bn)
    docstring = inspect.getdoc(function)
    assert ">>> " in docstring
    for argument in inspect.signature(function).parameters.keys() - {"self"}:
        assert re.search(rf"^    \**{argument}: \S", docstring, re.MULTILINE), argument
