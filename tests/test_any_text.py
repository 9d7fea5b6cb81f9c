"""Whatever a graph file or a table holds, the result is a value or a message."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bnflow_cli.data.tables import Table, read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import load_spec

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
OPENINGS = ["dag {", "digraph {", "Graph Nodes:\na;b\nGraph Edges:\n", "graph [ directed 1 ", "[", "from,to\n", "a,b\n"]
GRAPH_PARTS = [*'ab01{}[]|:;,"\n =\\', "->", "<->", " --> ", "[latent]", "node [ id 0 ]", "edge [ source 0 target 0 ]"]
TABLE_PARTS = [*'ab12,,;\t"\n\n\r .-é\0', "NA", "1e999", "True", "1,2\n", "a,b\n", "9" * 30]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "file.txt"


@SEEDED
@given(st.sampled_from(OPENINGS), st.lists(st.sampled_from(GRAPH_PARTS), max_size=12), st.sampled_from(["", "}", "]"]))
def test_a_graph_file(path, opening, parts, end):
    path.write_bytes("".join([opening, *parts, end]).encode())
    with suppress(InputError):
        assert load_spec(path, "row-to-column").dag.nodes


@SEEDED
@given(
    st.sampled_from(["", "a,b\n", "a b\n", "b;a\n"]),
    st.lists(st.sampled_from(TABLE_PARTS), max_size=12),
    st.sampled_from([(), ("a", "b")]),
    st.booleans(),
)
def test_a_table(path, header, parts, columns, text):
    path.write_bytes("".join([header, *parts]).encode())
    with suppress(InputError):
        table = read_table(Table(path, columns=columns), ["a"], ["b"], text=text)
        assert (list(table), table.index.is_monotonic_increasing) == (["a", "b"], True)
