import contextlib
import pickle
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import builtin_names, dump_spec, load_spec, spec_from_dict

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("specs") / "crops.yaml"

    def load_text(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_spec(path)

    return load_text


def test_reads_a_plain_spec(tmp_path):
    (tmp_path / "crops.yaml").write_text(
        "data: rows/crops.csv\nnodes:\n  yield: {parents: [soil, rain], type: positive}\n"
        "  rain:\n  soil: {latent: true}\n  lone: ~\n  cost: {parents: yield}\n"
    )
    spec = load_spec(tmp_path / "crops.yaml")
    assert (spec.name, spec.data) == ("crops", tmp_path.resolve() / "rows/crops.csv")
    assert spec.dag.nodes == ("cost", "lone", "rain", "soil", "yield")
    assert spec.dag.order == ("lone", "rain", "soil", "yield", "cost")
    assert spec.dag.edges == (("rain", "yield"), ("soil", "yield"), ("yield", "cost"))
    assert (spec.dag.latents, spec.types, spec.complete) == (("soil",), {"yield": "positive"}, False)
    assert "data" not in dump_spec(spec, include_data=False)


def test_yaml_does_not_retype_names_or_numbers(load):
    spec = load("nodes:\n  on:\n  no:\n  010:\n  1:1.9: {linear: {weights: {010: 2, on: 1}, sd: 1e-3}}\n")
    assert spec.dag.nodes == ("010", "1:1.9", "no", "on")
    assert spec.distributions["1:1.9"].sd == 0.001
    assert load(dump_spec(spec)) == spec


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_what_windows_saves(load, encoding):
    assert load("nodes:\r\n  café:\r\n".encode(encoding)).dag.nodes == ("café",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the key 'nodes' is missing"),
        ("nodes: {}", "no nodes"),
        ("nodes: [a, b]", "nodes: expected names"),
        ("node: {a: }", "unknown key 'node'. Did you mean 'nodes'"),
        ("nodes: {a: [b]}", "node 'a': expected keys such as parents"),
        ("nodes: {a: {parent: [b]}}", "node 'a': unknown key 'parent'. Did you mean 'parents'"),
        ("nodes: {rain: , a: {parents: [rian]}}", "node 'a': its parent 'rian' .* Did you mean 'rain'"),
        ("nodes: {a: {type: intger}}", "node 'a': unknown type 'intger'. Did you mean 'integer'"),
        ("nodes: {a: {latent: maybe}}", "node 'a', latent: .*boolean, not 'maybe'"),
        ("nodes: {a: {parents: [c]}, b: {parents: [a]}, c: {parents: [b]}}", "a -> b -> c -> a"),
        ("nodes: {a: {parents: [a]}}", "cycle: a -> a"),
        ("nodes:\n  a:\n  a:\n", "line 3: the key 'a' appears twice"),
        ("nodes:\n  a: &x {}\n  b: *x\n", "line 3: aliases"),
        ("nodes:\n\ta:\n", "line 2"),
        ("nodes: {a: }\n---\nnodes: {b: }", "2 documents"),
        (b"PK\3\4\0\0\xff\x81", "not a text file"),
        ("nodes: {a: {dist: normal(0, 1)}}", "Put the formula in quotes"),
        ("nodes: {a: {dist: 'normall(0, 1)'}}", "node 'a': .*Did you mean 'normal'"),
        ("nodes: {a: {dist: 'normal(0)'}}", r"normal\(mean, sd\)"),
        ("nodes: {b: , a: {dist: 'normal(b, -1)'}}", "node 'a': .*sd must be positive"),
        ("nodes: {b: , a: {dist: 'student_t(b, 0, 1)'}}", "df of student_t"),
        ("nodes: {b: , a: {dist: 'normal(0, 1)', parents: [b]}}", "Leave parents out"),
        ("nodes: {a: {dist: 'normal(0, 1)', linear: {sd: 1}}}", "only one of dist and linear"),
        ("nodes: {a: {linear: {sd: 0}}}", "node 'a', linear, sd: .*greater than 0"),
        ("nodes: {a: {linear: {sd: 1, intercept: nan}}}", "intercept: .*finite"),
        ("nodes: {a: {mixture: [{weight: 1}]}}", "mixture, item 1: the key 'dist' is missing"),
        ("nodes: {a: {mixture: [{weight: -1, dist: 'normal(0, 1)'}]}}", "item 1: the weight must be"),
        pytest.param("[" * 50 + "]" * 50, "nested more than", id="deep"),
        pytest.param("#" * 4_000_001, "limit of 4 MB", id="large"),
        pytest.param("nodes:\n" + "".join(f"  n{i}:\n" for i in range(5001)), "limit is 5,000", id="wide"),
    ],
)
def test_a_fault_is_named_with_its_file_and_place(load, text, message):
    with pytest.raises(InputError, match=rf"crops\.yaml.*{message}"):
        load(text)


def test_a_bare_name_is_built_in_unless_a_file_is_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ecoli").mkdir()
    assert len(load_spec("ecoli").dag.nodes) == len(load_spec("ecoli.yaml").dag.nodes) == 44
    with pytest.raises(InputError, match="No such file"):
        load_spec("./ecoli.yaml")
    with pytest.raises(InputError, match="Did you mean 'protein'"):
        load_spec("protien")
    (tmp_path / "ecoli.yaml").write_text("nodes: {mine: }")
    assert load_spec("ecoli.yaml").dag.nodes == ("mine",)


def test_overrides_add_latents_and_replace_types():
    spec = spec_from_dict({"nodes": {"rain": {"type": "integer"}, 7: {"latent": True}, "soil": None}})
    changed = spec.with_overrides(["soil"], {"rain": "real"})
    assert (changed.dag.latents, changed.types) == (("7", "soil"), {"rain": "real"})
    with pytest.raises(InputError, match=r"--latent: .*Did you mean 'soil'"):
        spec.with_overrides(["soul"], {})
    with pytest.raises(InputError, match="--type rain=count: unknown type"):
        spec.with_overrides([], {"rain": "count"})


def test_a_wildcard_types_every_node_that_has_no_type_by_name():
    spec = spec_from_dict({"nodes": {"rain": {"type": "integer"}, "soil": None, "sun": None}})
    changed = spec.with_overrides(types={"sun": "positive", "*": "real"})
    assert changed.types == {"rain": "integer", "soil": "real", "sun": "positive"}
    with pytest.raises(InputError, match=r"--type \*=count: unknown type"):
        changed.with_overrides(types={"*": "count"})
    starred = spec_from_dict({"nodes": {"*": None, "soil": None}})
    assert starred.with_overrides(types={"*": "real"}).types == {"*": "real"}


@pytest.mark.parametrize("name", builtin_names())
def test_built_in_specs_survive_a_dump_and_a_pickle(load, name):
    spec = load_spec(name)
    assert load(dump_spec(spec)) == pickle.loads(pickle.dumps(spec)) == spec


@SEEDED
@given(st.lists(st.text(max_size=8).filter(str.strip), min_size=3, max_size=3, unique=True), st.floats(1e-300, 1e300))
def test_any_names_dump_canonically_and_load_back(load, names, number):
    first, second, third = names
    nodes = {
        first: {"latent": True},
        second: {"dist": f"normal(`{first.replace('`', '``')}`, {number!r})"},
        third: {"linear": {"weights": {second: -number, first: 1}, "sd": number}},
    }
    spec = spec_from_dict({"nodes": nodes})
    assert spec.dag.parents[second] == (first,)
    assert load(dump_spec(spec)) == spec
    assert dump_spec(spec_from_dict({"nodes": dict(reversed(nodes.items()))})) == dump_spec(spec)


KEYS = st.sampled_from(["a", "parents", "latent", "type", "dist", "linear", "mixture", "sd", "weights", "weight"])
VALUES = st.recursive(
    st.sampled_from([None, "", "a", "b", 1, 0.5, True, "normal(0, 1)", "real"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@SEEDED
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_entry_is_refused_or_round_trips(load, entry):
    try:
        spec = spec_from_dict({"nodes": {"a": None, "b": entry}})
    except InputError:
        return
    assert load(dump_spec(spec)) == spec


@SEEDED
@given(st.lists(st.sampled_from([*"{}[]:,-&*!?|>'\"#\n a", "nodes: ", "\n  ", "parents: ", "---\n"])).map("".join))
def test_broken_yaml_never_crashes(load, text):
    with contextlib.suppress(InputError):
        load(text)


def test_loading_a_spec_imports_no_heavy_library():
    script = (
        "import sys; from bnflow_cli.graph import inverse, linear, spec, variants; spec.load_spec('tree');"
        "sys.exit(' '.join({'torch', 'pandas', 'networkx'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
