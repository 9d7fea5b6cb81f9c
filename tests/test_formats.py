"""Graph files in and out, and the comparison of two graphs."""

from xml.etree import ElementTree

import pytest

import bnflow_cli
from bnflow_cli.errors import InputError
from bnflow_cli.graph.compare import compare
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec, load_spec
from bnflow_cli.graph.writing import write_graph

PLAIN = Dag({"a": (), "b": ("a",), "c": ("a", "b"), "lone": ()})
HIDDEN = Dag(PLAIN.parents, frozenset("a"))
GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="n" for="node" attr.name="name" attr.type="string"/>
<key id="l" for="node" attr.name="latent" attr.type="boolean"/>
<graph edgedefault="directed">
<node id="n0"><data key="n">a</data><data key="l">true</data></node><node id="n1"><data key="n">b</data></node>
<node id="n2"><data key="n">c</data></node><node id="n3"><data key="n">lone</data></node>
<edge source="n0" target="n1"/><edge source="n0" target="n2"/><edge source="n1" target="n2"/></graph></graphml>"""
GML = """Creator "igraph"
graph [ directed 1 node [ id 0 label "a" observed "no" ] node [ id 1 label "b" ] node [ id 2 label "c" ]
node [ id 3 label "lone" ] edge [ source 0 target 1 ] edge [ source 0 target 2 ] edge [ source 1 target 2 ] ]"""
MATRIX = "a,b,c,lone\n0,1,1,0\n0,0,1,0\n0,0,0,0\n0,0,0,0\n"
FILES = {
    "edges.csv": ('"Cause","Effect"\n"a","b"\n"a","c"\n"b","c"\n"lone",\n', PLAIN),
    "swapped.csv": ("My graph\n;to;from;weight\n1;b;a;0,5\n2;c;a;1\n\n3;c;b;2\n4;lone;;\n", PLAIN),
    "marked.tsv": ("source\ttarget\tlatent\na\tb\tTRUE\na\tc\t\nb\tc\t\nlone\n", HIDDEN),
    "matrix.csv": (MATRIX, PLAIN),
    "titled.csv": ("My graph\nmade by,me\n" + MATRIX, PLAIN),
    "trailing.csv": (MATRIX.replace("\n", ",\n"), PLAIN),
    "labelled.csv": (",a,b,c,lone\nb,0,0,-0.7,0\nlone,0,0,0,0\na,0,1,2,0\nc,0,0,0,0\n", PLAIN),
    "r.txt": ('"a" "b" "c" "lone"\n"a" 0 1 1 0\n"b" 0 0 1 0\n"c" 0 0 0 0\n"lone" 0 0 0 0\n', PLAIN),
    "bnlearn.txt": ('[1] "[a][lone][b|a][c|a:b]"\n', PLAIN),
    "dagitty.txt": (
        'dag {\nbb="0,0,1,1"\na [latent,pos="1,-2"]\n"lone" [pos="[latent]"]\na->{b c}; c <- b [u]\n}',
        HIDDEN,
    ),
    "tetrad.txt": (
        "Graph Nodes:\n(a);b;c;lone\n\nGraph Edges:\n1. a --> b dd nl\n2. c <-- a\n3. b --> c\n\n"
        "Graph Attributes:\nBIC: -1\n",
        HIDDEN,
    ),
    "g.dot": (
        "// mine\ndigraph G { node [latent=true]; a; node [latent=false]; subgraph cluster_1 { a -> {b c} }\n"
        "c -> b [dir=back]; lone -> a [style=invis] }",
        HIDDEN,
    ),
    "labels.txt": (
        "digraph { edge [dir=both, arrowtail=none]; 0 [label=a]; 1 [label=b]; 2 [label=c]; 3 [label=lone];"
        "0 -> 1 -> 2; 0 -> 2 }",
        PLAIN,
    ),
    "g.graphml": (GRAPHML, HIDDEN),
    "g.gml": (GML, HIDDEN),
    "spec.txt": ("nodes:\n  a:\n  b: {parents: a}\n  c: {parents: [a, b]}\n  lone:\n", PLAIN),
}


@pytest.fixture
def load(tmp_path):
    def load_text(text, file="g.txt", encoding="utf-8", **options):
        (tmp_path / file).write_bytes(text.encode(encoding))
        return load_spec(tmp_path / file, **options).dag

    return load_text


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("file", FILES)
def test_each_format_keeps_edges_latents_and_lone_nodes(load, file, encoding, end):
    text, expected = FILES[file]
    assert load(text.replace("\n", end), file, encoding, adjacency="row-to-column") == expected


def test_two_spellings_of_a_name_are_pointed_out(load, caplog):
    assert len(load("from,to\nrain,crop\nRain,flood\n").nodes) == 4
    assert "'rain' and 'Rain' are read as two nodes" in caplog.text


def test_a_matrix_needs_its_direction(load):
    with pytest.raises(InputError, match="row-to-column if a -> b, or --adjacency column-to-row if b -> a"):
        load(MATRIX)
    assert set(load(MATRIX, adjacency="column-to-row").edges) == {edge[::-1] for edge in PLAIN.edges}


@pytest.mark.parametrize(
    "text", ["dag { b <-> a }", "digraph { a -> b [dir=both] }", "Graph Nodes:\na;b\nGraph Edges:\n1. a <-> b"]
)
def test_a_two_headed_edge_becomes_a_latent_parent(load, text):
    assert load(text) == Dag({"U_a_b": (), "a": ("U_a_b",), "b": ("U_a_b",)}, frozenset({"U_a_b"}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pdag { a -- b }", "a -- b is undirected"),
        ("graph { a -- b }", "a -- b is undirected"),
        ("digraph { a -> b [dir=none] }", "a -- b is undirected"),
        ("Graph Nodes:\na;b\nGraph Edges:\n1. a o-> b", "a o-> b is undirected"),
        (GML.replace("directed 1", ""), "a -- b is undirected"),
        (GRAPHML.replace('"directed"', '"undirected"'), "a -- b is undirected"),
        ("source,target,type\na,b,Undirected\n", "a -- b is undirected"),
        ("a,b\nb,c\nc,d\n", "needs a header such as source,target"),
        ("a,b\nb,c\n", "needs a header such as source,target"),
        ("source,target\na,b,c\nb,c\n", "line 2: the row has 3 cells"),
        (MATRIX.replace("0,0,1,0", "0,0,x,0"), "line 3, column 'c'"),
        (",a,b\na,0,1\nz,0,0\n", "row names differ"),
        ("[a][b|z]", "'z' is not a node"),
        ("[a][b|a", "model string"),
        ("dag { a -> b", "never closed"),
        ("dag {\na -> \n}", "line 3: did not expect '}'"),
        ("digraph {\na -> }", "not valid DOT.*line 2"),
        ("Graph Nodes:\na;b\nGraph Edges:\n1. a --> z", "line 4: 'z' is not among"),
        (GRAPHML[:-9], "not valid GraphML"),
        (GML.replace('"b"', '"a"'), "both called 'a'"),
        ("", "empty"),
    ],
)
def test_a_faulty_file_is_named_with_its_cause(load, capfd, text, message):
    with pytest.raises(InputError, match=rf"g\.txt: .*{message}"):
        load(text)
    assert not capfd.readouterr().err


def test_a_cycle_is_broken_by_the_option_that_its_message_offers(load):
    text = "from,to\na,b\nb,c\nc,a\n"
    with pytest.raises(InputError, match=r"a -> b -> c -> a\. .*--drop-edge c,a"):
        load(text)
    for edge in ("c,a", "c->a"):
        assert load(text, drop_edges=[edge]).edges == (("a", "b"), ("b", "c"))
    with pytest.raises(InputError, match="a,c: there is no such edge"):
        load(text, drop_edges=["a,c"])
    with pytest.raises(InputError, match="distribution of 'b' needs 'a'"):
        load("nodes:\n  a:\n  b:\n    dist: normal(a, 1)", drop_edges=["a,b"])


ODD = ["=1+1", 'say "a,b"', "back\\slash\\", "<b>&amp;", "%1", "größe; 5", "two\nlines", "010", "node", "\\N"]


@pytest.mark.parametrize("names", [ODD, ["0", "1", "2"], ["node", "a b", "<b>", "c:d"]])
@pytest.mark.parametrize("suffix", [".yaml", ".dot", ".csv"])
def test_a_written_graph_reads_back_whatever_its_names(tmp_path, suffix, names):
    dag = Dag({name: tuple(names[1:position]) for position, name in enumerate(names)}, frozenset(names[1:2]))
    write_graph(Spec("g", None, dag), tmp_path / f"g{suffix}")
    assert load_spec(tmp_path / f"g{suffix}").dag == dag
    assert "\n=" not in (tmp_path / f"g{suffix}").read_text()


def test_drawings_show_names_as_text_and_mark_the_differences(tmp_path):
    graph, truth = ({"nodes": dict.fromkeys(ODD) | {"010": {"parents": [parent]}}} for parent in ODD[:2])
    bnflow_cli.compare(graph, truth, out=tmp_path / "g.svg")
    drawing = ElementTree.parse(tmp_path / "g.svg")
    assert {text.text for text in drawing.iterfind(".//{*}text")} >= set(ODD) - {"two\nlines"}
    assert {"edge missing", "edge extra"} < {group.get("class") for group in drawing.iterfind(".//{*}g")}
    bnflow_cli.describe(graph, out=tmp_path / "g.png")
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


def test_out_never_loses_a_file(tmp_path):
    spec, data, other = (tmp_path / name for name in ("g.yaml", "rows.csv", "other.yaml"))
    for path, text in ((spec, "data: rows.csv\nnodes: {a: }"), (data, "a\n1\n"), (other, "# notes")):
        path.write_text(text)
    for out in (spec, data):
        with pytest.raises(InputError, match="is an input"):
            bnflow_cli.describe(spec, out=out)
    for _ in range(2):
        bnflow_cli.describe(spec, out=other)
    assert (tmp_path / "other.yaml.bak").read_text() == "# notes"
    assert "data: rows.csv" in other.read_text()
    with pytest.raises(InputError, match="No such file"):
        bnflow_cli.describe(spec, out=tmp_path / "gone" / "g.yaml")


def test_compare_counts_a_reversed_edge_once_and_ignores_letter_case():
    found = Dag({"A": ("B",), "B": (), "C": ("B",), "lone": ("A", "B")})
    comparison = compare(found, PLAIN)
    assert (comparison.missing, comparison.reversed) == ((("A", "C"),), (("B", "A"),))
    assert comparison.figures() == {
        "shd": 4,
        "missing": 1,
        "extra": 2,
        "reversed": 1,
        "precision": 0.5,
        "recall": 2 / 3,
    }
    assert compare(Dag({"x": (), "X": ("x",)}), Dag({"x": ("X",), "X": ()})).shd == 1


def test_compare_needs_the_same_nodes():
    other = Dag({"a": (), "b": ("a",), "c": ("a", "b"), "alone": ()})
    with pytest.raises(InputError, match=r"first has 'alone'.*second has 'lone'.*--rename"):
        compare(other, PLAIN)
    assert compare(other, PLAIN, {"alone": "lone"}).shd == compare(other, PLAIN, {"lone": "alone"}).shd == 0


def test_compare_drops_an_edge_only_from_the_graph_with_the_cycle(shell, tmp_path):
    (tmp_path / "found.txt").write_text("[b][a|b]")
    (tmp_path / "true.csv").write_text("from,to\na,b\nb,a\n")
    lines = shell("bnflow graph found.txt --compare true.csv --drop-edge b,a").stdout.splitlines()
    assert lines[0].startswith("shd,missing,extra,reversed,precision,recall,")
    assert lines[1] == "1,0,0,1,1.0,1.0,,,b -> a"
