"""Files that could be read as something else without a word."""

import numpy as np
import pandas as pd
import pytest

import bnflow_cli
from bnflow_cli.data.tables import Table, read_table
from bnflow_cli.discovery.table import header_names, usable_columns
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import load_spec


@pytest.fixture
def file(tmp_path):
    def write(text, name="file.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_decimal_comma_in_an_unused_column_shows_that_points_are_thousands(file):
    with pytest.raises(InputError, match=r"1\.493"):
        read_table(file("income;height\n1.493;1,59\n789;1,7\n"), ["income"])


def test_totals_are_found_above_a_closing_note_and_a_level_named_total_is_data(file):
    with pytest.raises(InputError, match="line 4: the row holds totals"):
        read_table(file("id,a\nx,1\ny,3\nTotal,4\nMean,2\n"), ["a"])
    assert len(read_table(file("cover,a\npartial,1\npartial,3\ntotal,2\n"), ["a"])) == 3


def test_an_edge_list_keeps_its_own_marks(file):
    dag = load_spec(file("from,edge,to\na,<->,b\nd,<--,c\nb,-->,c\n")).dag
    assert set(dag.edges) == {("U_a_b", "a"), ("U_a_b", "b"), ("c", "d"), ("b", "c")}
    assert load_spec(file('"from","to"\n"a","NA"\n"c",NA\n')).dag.parents == {"NA": ("a",), "a": (), "c": ()}
    for text in ("from,edge,to\na,---,b\n", "from,to,directed\na,b,False\n"):
        with pytest.raises(InputError, match="undirected"):
            load_spec(file(text))


def test_a_matrix_may_have_nodes_named_like_an_edge_lists_header(file):
    assert load_spec(file("cause,effect\n0,1\n0,0\n"), "row-to-column").dag.edges == (("cause", "effect"),)


def test_dagittys_latent_marks(file):
    text = 'dag {\nu [latent pos="1,2"]\nv [latent=true]\nw [latent=false]\nu -> w\nv -> w\n}'
    assert load_spec(file(text, "g.txt")).dag.latents == ("u", "v")


def test_writing_over_a_file_twice_keeps_the_first(file):
    path = file("my data")
    for graph in ("tree", "ecoli"):
        bnflow_cli.describe(graph, out=path)
    assert path.with_name("file.csv.bak").read_text() == "my data"


@pytest.mark.parametrize("title", ["Cell study 2024", "# exported by X", "Cell study,,"])
def test_learn_finds_the_header_under_a_title(file, title):
    assert header_names(Table.of(file(f"{title}\na,b,c\n1,2,3\n4,5,6\n")), ()) == ["a", "b", "c"]


def test_a_column_in_other_units_is_a_copy():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["b", "c"]).eval("f = 1.8 * c + 32")
    assert list(usable_columns(Table.of(rows), ["b", "c", "f"], ())) == ["b", "c"]


def test_learn_refuses_what_would_lose_a_column_or_the_graph(file, tmp_path):
    data = file("a,b,c\n1,2,3\n4,5,7\n")
    with pytest.raises(InputError, match="has a column 'b' already"):
        bnflow_cli.learn(data, rename={"a": "b"})
    with pytest.raises(InputError, match="a drawing would not keep"):
        bnflow_cli.learn(data, tmp_path / "g.png")


def test_learn_starts_from_a_graph_with_a_hidden_cause(file):
    rows = bnflow_cli.simulate("arithmetic-circuit", 200)[["z3", "x0", "z4"]]
    start = file("dag { z3 -> x0 x0 <-> z4 }", "g.txt")
    assert bnflow_cli.learn(rows, start=start).loc[0, "edge_list"] == "z3 -> x0"
