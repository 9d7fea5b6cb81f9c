import itertools
import logging
import random
import runpy
import subprocess
import sys
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import torch

import bnflow_cli
from bnflow_cli import InputError
from bnflow_cli.data.batch import Batch
from bnflow_cli.discovery import learn as learning
from bnflow_cli.discovery import learner, poster, search
from bnflow_cli.discovery.methods import POSTER_NORMALIZERS, make_learning
from bnflow_cli.discovery.mixtures import LinearFits, MixtureDensity
from bnflow_cli.discovery.orders import OrderSearch
from bnflow_cli.discovery.problem import EdgeMasks, normal_scores
from bnflow_cli.graph.edges import parse_edges
from bnflow_cli.graph.inputs import as_spec
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.training.dataset import prepare
from bnflow_cli.training.settings import Learning, make_settings

ROOT = Path(__file__).parent.parent
METHODS = [{"method": "search"}, {"method": "poster", "normalizer": "affine"}]
TRUTH = "m -> c; z -> a; z -> m"


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(search, "SEARCH_ROUNDS", ((200, 0.025), (100, 0.02)))
    monkeypatch.setattr(poster, "WARM_UP_UPDATES", 100)
    monkeypatch.setattr(poster, "STAGE_UPDATES", 25)
    monkeypatch.setattr(poster, "PRUNING_UPDATES", 300)
    monkeypatch.setattr(learner, "MEASURING_UPDATES", 150)


@pytest.fixture
def hasty(monkeypatch):
    """Too short to learn much, so the graph hangs on every random number."""
    monkeypatch.setattr(search, "SEARCH_ROUNDS", ((15, 0.025), (5, 0.02)))
    monkeypatch.setattr(poster, "WARM_UP_UPDATES", 5)
    monkeypatch.setattr(poster, "MOST_STAGES", 1)
    monkeypatch.setattr(poster, "PRUNING_UPDATES", 10)
    monkeypatch.setattr(poster, "LEAST_PROBABILITY", 0.76)
    monkeypatch.setattr(learner, "MEASURING_UPDATES", 1)


def cells(rows=3_000):
    """`a` is uncorrelated with its parent, and `free` has no edge."""
    z, free, *noise = np.random.default_rng(0).normal(size=(5, rows))
    m = np.sin(2 * z) + 0.3 * noise[1]
    return pd.DataFrame({"z": z, "a": abs(z) + 0.3 * noise[0], "m": m, "c": 2 * m**2 + 0.3 * noise[2], "free": free})


def edges(data, **options):
    return bnflow_cli.learn(data, **options)["edge_list"].item()


@pytest.mark.parametrize("method", ["search", "poster"])
def test_it_finds_a_nonlinear_graph_and_its_density(method, tmp_path):
    row = bnflow_cli.learn(cells() * 10, tmp_path / "g.yaml", method=method).iloc[0]
    assert row["edge_list"] == TRUTH
    dag = load_spec(tmp_path / "g.yaml").dag
    assert dag.parents == {"a": ("z",), "c": ("m",), "free": (), "m": ("z",), "z": ()}
    entropy = 2.5 * np.log(2 * np.pi * np.e) + 3 * np.log(0.3) + 5 * np.log(10)
    assert entropy - 3 * row["nll_se"] < row["nll"] < entropy + 0.3


@pytest.mark.parametrize("method", METHODS)
def test_units_and_column_order_change_nothing(method, hasty):
    table = cells(400).round(3).assign(skewed=lambda t: np.exp(3 * t["z"]), level=lambda t: t["a"].round())
    other = table.assign(z=(table["z"] * 1000).round(), skewed=table["skewed"] * 1000).iloc[:, ::-1]
    assert edges(table, **method) == edges(other, **method) != edges(table, seed=1, **method)


def test_the_test_rows_do_not_choose_the_graph(hasty):
    table = cells(400)
    assert edges(table, test=table[:50]) == edges(table, test=table[50:300] * [1, -1, 1, -1, 1])


@pytest.mark.parametrize("method", METHODS)
def test_required_edges_stay_and_forbidden_ones_go(method, hasty, tmp_path):
    (tmp_path / "known.yaml").write_text("nodes: {c: {}, free: {parents: [c]}}")
    found = edges(cells(400), require=["free,z", tmp_path / "known.yaml"], forbid=["*,m", ("m", "z")], **method)
    assert {"free -> z", "c -> free"} <= set(found.split("; "))
    assert "-> m" not in found and "m -> z" not in found and "z -> c" not in found


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("parent", "child"), ["xy", "yx"])
def test_a_starting_graph_settles_what_the_data_cannot_and_loses_a_false_edge(method, parent, child):
    x, noise, w = np.random.default_rng(0).normal(size=(3, 3_000))
    start = {"nodes": {parent: {}, child: {"parents": [parent]}, "w": {"parents": [child]}}}
    assert edges(pd.DataFrame({"x": x, "y": x + noise, "w": w}), start=start, **method) == f"{parent} -> {child}"


@pytest.mark.parametrize("form", [list, iter, np.array, networkx.DiGraph, as_spec, lambda pairs: [as_spec(pairs)]])
def test_required_edges_and_the_start_may_be_any_form_of_graph(form, hasty):
    pairs = [("c", "free"), ("free", "z")]
    assert edges(cells(60), require=form(pairs), start=networkx.DiGraph(pairs), min_gain=9) == "c -> free; free -> z"


def test_a_star_types_every_column(hasty, tmp_path):
    bnflow_cli.learn(cells(60).round(), tmp_path / "g.yaml", types={"*": "real", "Z": "integer"}, ignore="free")
    assert load_spec(tmp_path / "g.yaml").types == {"a": "real", "c": "real", "m": "real", "z": "integer"}


def test_a_fit_learns_the_same_graph_as_the_command(hasty):
    table = cells(200).assign(kind=lambda t: np.where(t["z"] > 0, "high", "low"))
    spec = as_spec({"nodes": {name: {} for name in table}})
    data = prepare(spec, make_settings("grf-markov", None, {}), table)
    found = learning.learn_structure(data, make_learning({}), 0)
    assert "; ".join(map(" -> ".join, found.edges)) == edges(table)


def test_a_fit_learns_from_the_complete_rows(hasty):
    table = cells(200)[["z"]].assign(kind=lambda t: np.where(t["z"] > 0, "high", "low"))
    table.loc[:9, "kind"] = None
    data = prepare(as_spec([("z", "kind")]), make_settings("grf-markov", None, {}), table)
    assert len(learning.learn_structure(data, make_learning({}), 0).edges) == 1


def test_the_options_of_learning_may_be_texts():
    assert make_learning({"min_gain": "0", "max_parents": "3", "l1": None}) == Learning("search", 0.0, 3)
    assert make_learning({"learn": "poster", "l1": "2", "effort": "0.5"}) == Learning("poster", l1=2.0, effort=0.5)
    for wrong in ({"effort": 0}, {"effort": 2}, {"min_gain": "nan"}, {"l1": 1}, {"learn": ""}, {"gain": 1}):
        with pytest.raises(InputError):
            make_learning(wrong)


def test_torch_waits_until_the_input_is_checked():
    script = """
import sys, bnflow_cli as bn
try:
    bn.learn(bn.simulate("tree", 15))
except bn.InputError as error:
    assert "too few" in str(error)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_range_gives_a_row_each_and_writes_the_chosen_graph(tmp_path):
    table = bnflow_cli.learn(cells(), tmp_path / "g.yaml", min_gain="5,0.05")
    assert table[["min_gain", "edges", "chosen"]].to_numpy().tolist() == [[5, 0, False], [0.05, 3, True]]
    assert table["val_nll"][0] > table["val_nll"][1] + 1
    assert len(load_spec(tmp_path / "g.yaml").dag.edges) == 3


def test_a_tie_in_validation_goes_to_the_sparser_graph():
    wobble = np.resize([1.0, -1.0], 100)
    assert learning._sparsest_of_the_best([9, 4, 2], [0 * wobble, wobble + 0.05, wobble + 0.5]) == 1


def test_an_untidy_table_gives_a_spec_that_trains(hasty, tmp_path, caplog):
    table = cells(300).assign(row_id=range(300), name=[f"n{k}" for k in range(300)], one=1, day="", copy=lambda t: t.a)
    table["kind"] = np.where(table["z"] > 0, "high", "low")
    table["day"] = pd.date_range("2020-01-01", periods=300).astype(str)
    table["rare"] = table["free"].where(table["z"] > 1)
    table.loc[:9, "c"] = -999
    table.to_csv(tmp_path / "t.csv")
    with caplog.at_level(logging.WARNING, "bnflow"):
        row = bnflow_cli.learn(tmp_path / "t.csv", tmp_path / "g.yaml", na=-999).iloc[0]
    spec = load_spec(tmp_path / "g.yaml")
    assert spec.dag.nodes == ("a", "c", "free", "kind", "m", "row_id", "z")
    assert row["n_dropped"] == 10 and "row_id" not in row["edge_list"] and "kind" in row["edge_list"]
    for said in ("'one' (constant)", "'name' (text", "'day' (text", "'copy' (a copy", "'rare' (mostly", "no name"):
        assert said in caplog.text
    run = bnflow_cli.train(tmp_path / "g.yaml", "grf-markov", epochs=1, backend="reference").iloc[0]
    assert (run["status"], run["n_test"]) == ("ok", row["n_test"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "serach"}, "Did you mean 'search'"),
        ({"l1": 4}, "--l1 belongs to --method poster"),
        ({"method": "poster", "normalizer": "afine"}, "Did you mean 'affine'"),
        ({"min_gain": -1}, "from 0 to"),
        ({"max_parents": 0}, "from 1 up"),
        ({"types": {"a": "rael"}}, "Did you mean 'real'"),
        ({"types": {"fre": "real"}}, "--type: 'fre' is not among"),
        ({"require": ["a,c", "c,a"]}, "--require: the graph has a cycle"),
        ({"require": "a,c", "forbid": "*,c"}, "a -> c is both"),
        ({"require": "a-"}, "PARENT,CHILD or a graph"),
        ({"forbid": "a,fre"}, "Did you mean 'free'"),
        ({"forbid": "a,a"}, "two different"),
        ({"start": "tree"}, "--start: 'x0' is not among"),
        ({"ignore": ["a", "c", "m", "z"]}, "two usable columns"),
        ({"out": "t.csv"}, "is an input"),
        ({"out": "s.yaml", "start": "s.yaml"}, "is an input"),
        ({"out": "s.yaml", "require": "s.yaml"}, "is an input"),
        ({"out": "nowhere/g.yaml"}, "No such file"),
        ({"data": "headless.csv"}, "--columns"),
        ({"data": "typo.csv"}, "line 2, column 'z'"),
        ({"data": cells(15)}, "too few"),
    ],
)
def test_bad_input_is_refused_before_any_learning(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(learner.Learner, "measured_graph")
    table = cells(50)
    table.to_csv("t.csv", index=False)
    table.to_csv("headless.csv", index=False, header=False)
    table.assign(z=["oops", *table["z"][1:]]).to_csv("typo.csv", index=False)
    Path("s.yaml").write_text("nodes: {a: {}, c: {parents: [a]}}")
    with pytest.raises(InputError, match=message):
        bnflow_cli.learn(**{"data": "t.csv"} | options)


def test_an_edge_may_join_names_that_hold_its_signs():
    assert parse_edges("a,b,c:d", "--forbid", ["a,b", "c:d", "a"]) == {("a,b", "c:d")}


def test_the_search_over_orderings_finds_the_best_one():
    generator, nodes = random.Random(0), range(6)
    sets = [frozenset(parents) for size in nodes for parents in itertools.combinations(nodes, size)]
    table = {(node, parents): generator.random() for node in nodes for parents in sets}
    others = [frozenset(nodes) - {node} for node in nodes]
    orders = OrderSearch(lambda node, sets: [table[node, s] for s in sets], others, [frozenset()] * 6, 5)
    best = max(orders.total(list(order)) for order in itertools.permutations(nodes))
    stuck = min((orders.climb(generator.sample(nodes, 6), nodes) for _ in range(20)), key=orders.total)
    assert orders.total(stuck) < best - 1e-6
    assert orders.total(orders.best(stuck, 60, generator)) == pytest.approx(best)


@torch.no_grad()
@pytest.mark.parametrize("kind", ["mixtures", *POSTER_NORMALIZERS])
def test_the_measured_densities_integrate_to_one(kind):
    torch.manual_seed(0)
    graph = torch.tensor([[False, False], [True, False]])
    if kind == "mixtures":
        density = MixtureDensity(graph, torch.randn(100, 2).cumsum(1) / 2)
    else:
        density = poster.GatedFlow(EdgeMasks(graph, graph, graph), kind)
        density.frozen, density.additive = True, False
    for parameter in density.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    axis = torch.linspace(-10, 10, 101)
    mass = density.evaluate(density.row_losses, Batch(torch.cartesian_prod(axis, axis))).neg().exp().sum() * 0.2**2
    assert mass.item() == pytest.approx(1, abs=0.01)


@torch.no_grad()
def test_scoring_one_set_agrees_with_training():
    torch.manual_seed(0)
    rows = torch.randn(30, 4).cumsum(1)
    density = MixtureDensity(torch.ones(4, 4).tril(-1).bool() & (torch.arange(4) != 1), rows)
    density.networks.last.normal_()
    columns, line = rows.T[None], LinearFits(*(part[3, :, 0] for part in density.fits))
    expected = density.networks(columns, columns, density.fits)[:, 3]
    torch.testing.assert_close(density.networks.of_one_set(3, columns, columns, line), expected, atol=1e-3, rtol=1e-3)


def test_wild_and_tied_columns_go_by_rank_and_skewed_ones_by_their_log():
    torch.manual_seed(0)
    plain = torch.rand(500, dtype=torch.float64)
    inputs, targets = normal_scores(
        torch.stack([plain * 1e200, 1 / (plain - 0.5), plain.round(), (9 * plain).exp()], 1)
    ).unbind(1)
    torch.testing.assert_close(inputs[:, 0], ((plain - plain.mean()) / plain.std()).float())
    torch.testing.assert_close(inputs[:, 3], inputs[:, 0])
    assert inputs[:, 1].abs().max() < 3.2
    assert (len(inputs[:, 2].unique()), len(targets[:, 2].unique())) == (2, 500)


def test_the_command_writes_a_spec_that_the_next_commands_take(shell, tmp_path):
    cells(60)[["z", "a"]].to_csv(tmp_path / "t.csv", index=False)
    done = shell(
        "bnflow learn --data t.csv --out g.yaml --require a,z >rows.csv"
        " && bnflow train --graph g.yaml --data t.csv --model gaussian"
    )
    assert pd.read_csv(tmp_path / "rows.csv")["edge_list"].item() == "a -> z"
    assert ",ok,g,gaussian," in done.stdout


def test_eight_pairs_is_what_its_script_makes(capsys):
    runpy.run_path(str(ROOT / "graphs/eight-pairs.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == load_spec("eight-pairs").data.read_text().splitlines()


def test_a_random_graph_has_the_size_asked_for():
    spec = runpy.run_path(str(ROOT / "recipes/random-graph.py"))["random_spec"](0, 6, 9)
    assert (len(spec.dag.nodes), len(spec.dag.edges), spec.complete) == (6, 9, True)
