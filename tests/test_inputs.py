"""Graphs, edges and lists of numbers, as a Python caller gives them."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.edges import parse_edge, parse_edges
from bnflow_cli.graph.inputs import as_spec
from bnflow_cli.ranges import parse_range, parse_seeds

PAIRS = [(1, 2), (2, 3)]


@pytest.mark.parametrize(
    "graph",
    [
        PAIRS,
        set(PAIRS),
        iter(PAIRS),
        np.array(PAIRS),
        nx.DiGraph(PAIRS),
        nx.DiGraph(PAIRS).edges,
        nx.MultiDiGraph(PAIRS * 2),
        {"nodes": {1: None, 2: {"parents": [1]}, 3: {"parents": [2]}}},
    ],
)
def test_each_form_gives_the_same_graph(graph):
    assert as_spec(graph).dag == Dag.from_edges([("1", "2"), ("2", "3")])


def test_a_digraph_keeps_its_marks_and_lone_nodes():
    graph = nx.DiGraph([("soil", "crop")])
    graph.add_node("soil", latent=np.True_, colour="brown")
    graph.add_node(("plot", 1), type="integer", latent=None)
    spec = as_spec(graph)
    assert spec.dag == Dag.from_edges([("soil", "crop")], ["('plot', 1)"], ["soil"])
    assert spec.types == {"('plot', 1)": "integer"}
    assert as_spec(spec) is spec


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.Graph(PAIRS), "undirected"),
        (nx.DiGraph([(1, "1")]), "both called '1'"),
        ([], "no nodes"),
        *(
            (other, "a graph is a file, .* pairs")
            for other in (None, 3, ["ab"], [(1, 2, 3)], [{1, 2}], np.eye(3), pd.DataFrame(PAIRS))
        ),
    ],
)
def test_what_is_no_graph_is_refused(graph, message):
    with pytest.raises(InputError, match=message):
        as_spec(graph)


@pytest.mark.parametrize("dropped", ["3,1", "3 -> 1", ["3:1"], [(3, 1)], [["3", "1"]], np.array([[3, 1]])])
@pytest.mark.parametrize("form", [list, nx.DiGraph])
def test_an_edge_to_drop_is_a_text_or_a_pair(form, dropped):
    assert as_spec(form([*PAIRS, (3, 1)]), drop_edges=dropped) == as_spec(PAIRS)


def test_edges_cannot_be_dropped_from_a_spec():
    with pytest.raises(InputError, match="not to a Spec"):
        as_spec(as_spec(PAIRS), drop_edges="1,2")


def test_an_edge_is_found_whatever_signs_its_names_hold():
    edges = [("a,b", "c:d"), ("a", "b->c")]
    for edge, sign in itertools.product(edges, [",", ", ", "->", " -> ", ":"]):
        assert parse_edge(sign.join(edge), "edge", edges) == edge
    for wrong in ("a,b", "*,c:d", ("a", "b", "c"), 3):
        with pytest.raises(InputError, match="no such edge"):
            parse_edge(wrong, "edge", edges)


def test_edges_between_columns_take_wildcards_and_any_letter_case():
    columns = ["a", "b,c", "Rain"]
    assert parse_edges("b,c, rain", "edge", columns) == parse_edges(("b,c", "Rain"), "edge", columns)
    assert parse_edges("* -> a", "edge", columns) == {("b,c", "a"), ("Rain", "a")}
    assert parse_edges("*,a", "edge", [*columns, "*"]) == {("*", "a")}
    for wrong, message in (("a,rian", "Did you mean 'Rain'"), ("a,a", "two different"), ("a", "PARENT,CHILD")):
        with pytest.raises(InputError, match=f"edge {wrong}: .*{message}"):
            parse_edges(wrong, "edge", columns)


def test_numbers_are_taken_as_they_are():
    grid = np.linspace(0, 1, 7, dtype=np.float32)
    assert parse_range(grid, "x") == parse_range(pd.Series(grid), "x") == grid.tolist()
    assert parse_range(1e-300, "x") == [1e-300]
    assert parse_seeds(np.array(3)) == parse_seeds(np.int64(3)) == [3]
    assert parse_seeds([4, "0:2", 1]) == [4, 0, 1, 2]


@pytest.mark.parametrize("given", [None, True, np.nan, 1.5, -1, 10**400, [], [1, None], itertools.count(), "0:1e50"])
def test_what_is_no_seed_is_refused(given):
    with pytest.raises(InputError, match=r"^--seed"):
        parse_seeds(given)
