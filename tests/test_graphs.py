import random
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from bnflow_cli.data.simulate import simulate
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.distributions import log_density
from bnflow_cli.graph.inverse import eliminate, faithful_inverse
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import builtin_names, load_spec, spec_from_dict
from bnflow_cli.graph.variants import STRUCTURES, with_structure

SIZES = {
    "arithmetic-circuit": (8, 8, 6),
    "arithmetic-circuit-2": (15, 17, 5),
    "arth": (107, 150, 40),
    "ecoli": (44, 59, 15),
    "ecoli70": (46, 70, 0),
    "eight-pairs": (16, 8, 0),
    "mehra": (10, 10, 3),
    "protein": (11, 20, 0),
    "tree": (7, 8, 6),
}


def arrays(spec, rows):
    return {name: column.to_numpy() for name, column in simulate(spec, rows, seed=0).items()}


@pytest.mark.parametrize("name", builtin_names())
def test_built_in_graphs_have_their_published_sizes(name):
    dag = load_spec(name).dag
    assert (len(dag.nodes), len(dag.edges), len(dag.latents)) == SIZES[name]


@pytest.mark.parametrize(
    ("name", "entropy"),
    [("arithmetic-circuit", 1.080), ("arithmetic-circuit-2", 7.531), ("tree", 8.595), ("ecoli", 40.092)],
)
def test_simulated_rows_have_the_reference_entropy(name, entropy):
    spec = load_spec(name)
    nll = -log_density(spec, arrays(spec, 100_000))
    assert nll.mean() == pytest.approx(entropy, abs=3 * nll.std() / len(nll) ** 0.5)


@pytest.mark.parametrize(("name", "of_all", "of_observed"), [("ecoli", 40.092, 35.011), ("arth", 36.533, 37.023)])
def test_linear_systems_have_the_reference_entropies(name, of_all, of_observed):
    spec = load_spec(name)
    system, nodes = linear_system(spec), spec.dag.nodes
    for subset, entropy in ((nodes, of_all), (spec.dag.observed, of_observed)):
        indices = [nodes.index(node) for node in subset]
        at_mean = system.marginal_log_density(system.mean[None, indices], indices)[0]
        assert len(indices) / 2 - at_mean == pytest.approx(entropy, abs=1e-3)
    values = arrays(spec, 5000)
    table = np.column_stack(list(values.values()))
    np.testing.assert_allclose(system.marginal_log_density(table, range(len(nodes))), log_density(spec, values))
    np.testing.assert_allclose(table.var(axis=0), system.covariance.diagonal(), rtol=0.1)


def test_only_linear_gaussian_specs_have_a_linear_system():
    nodes = {"b": {"dist": "normal(1, 2)"}, "a": {"linear": {"weights": {"b": 3}, "sd": 1}}}
    system = linear_system(spec_from_dict({"nodes": nodes}))
    np.testing.assert_allclose(system.mean, [3, 1])
    np.testing.assert_allclose(system.covariance, [[37, 12], [12, 4]])
    assert linear_system(load_spec("tree")) is None
    assert linear_system(load_spec("protein")) is None


@pytest.mark.parametrize(
    ("pair", "centres", "variance"),
    [
        (("z0", "z1"), [(1, 1), (-1, -1)], 0.2),
        (("z2", "z3"), [(0, 1.5), (1, 1), (1.5, 0), (1, -1), (0, -1.5), (-1, -1), (-1.5, 0), (-1, 1)], 0.1),
    ],
)
def test_trees_pairs_are_mixtures_of_round_gaussians(pair, centres, variance):
    distributions = load_spec("tree").distributions
    points = np.random.default_rng(0).uniform(-3, 3, (200, 2))
    values = dict(zip(pair, points.T, strict=True))
    actual = sum(sum(distributions[node].log_density(values[node], values, np)) for node in pair)
    distances = np.square(points[:, None] - np.array(centres)).sum(axis=2)
    np.testing.assert_allclose(
        actual, np.log(np.exp(-distances / (2 * variance)).mean(axis=1) / (2 * np.pi * variance))
    )


def closure(dag):
    return set(nx.transitive_closure_dag(dag.to_networkx()).edges)


def test_structures_keep_the_nodes_and_have_their_edge_counts():
    dag = load_spec("ecoli").dag
    variants = {structure: with_structure(dag, structure, seed=0) for structure in STRUCTURES}
    assert {(variant.nodes, variant.latent) for variant in variants.values()} == {(dag.nodes, dag.latent)}
    counts = {"true": 59, "full": 946, "empty": 0, "random": 59, "rewired": 59, "reduced": 47, "coupling": 484}
    assert {structure: len(variant.edges) for structure, variant in variants.items()} == counts
    assert set(dag.edges) < set(variants["full"].edges)
    assert variants["coupling"].parents[dag.order[-1]] == tuple(sorted(dag.order[:22]))
    for structure in ("random", "rewired"):
        assert with_structure(dag, structure, 0) == variants[structure] != with_structure(dag, structure, 1)
    with pytest.raises(InputError, match="Did you mean 'rewired'"):
        with_structure(dag, "rewire", 0)


@pytest.mark.parametrize(("name", "movable"), [("protein", 10), ("ecoli", 12), ("tree", 2), ("mehra", 0)])
def test_rewiring_and_reducing_keep_every_ancestor(name, movable):
    dag = load_spec(name).dag
    rewired, reduced = with_structure(dag, "rewired", 0), with_structure(dag, "reduced", 0)
    assert closure(rewired) == closure(reduced) == closure(dag)
    assert len(set(rewired.edges) - set(dag.edges)) == len(dag.edges) - len(reduced.edges) == movable


def test_rewiring_a_nearly_complete_graph_moves_what_it_can():
    dag = Dag({"a": (), "b": ("a",), "c": ("a", "b"), "d": ("b", "c")})
    rewired = with_structure(dag, "rewired", 0)
    assert len(rewired.edges) == 5
    assert set(rewired.edges) - set(dag.edges) == {("a", "d")}


def test_forward_elimination_of_the_student_network():
    parents = {"D": "", "I": "", "G": "DI", "S": "I", "L": "G", "J": "SL", "H": "GJ"}
    student = Dag({node: tuple(own) for node, own in parents.items()}, frozenset("DIGSL"))
    inverse = eliminate(student, student.parents)
    expected = {"D": "GI", "I": "GS", "S": "GJL", "G": "HJL", "L": "HJ", "H": "", "J": ""}
    assert inverse == Dag({node: tuple(own) for node, own in expected.items()}, student.latent)


def random_dag(seed):
    generator = random.Random(seed)
    order = generator.sample("abcdefghijk", generator.randint(2, 11))
    parents = {node: tuple(other for other in order[:at] if generator.random() < 0.3) for at, node in enumerate(order)}
    return Dag(parents, frozenset(node for node in order if generator.random() < 0.6))


def test_inverses_of_random_graphs_assert_only_true_independences():
    for dag in map(random_dag, range(150)):
        graph = dag.to_networkx()
        modes = [eliminate(dag, dag.parents), eliminate(dag, dag.children)]
        assert len(faithful_inverse(dag).edges) == min(len(inverse.edges) for inverse in modes)
        for inverse in modes:
            assert (inverse.nodes, inverse.latent) == (dag.nodes, dag.latent)
            assert not any(inverse.parents[node] for node in dag.observed)
            known = set(dag.observed)
            for node in filter(dag.latent.__contains__, inverse.order):
                parents = set(inverse.parents[node])
                assert nx.is_d_separator(graph, {node}, known - parents, parents)
                known.add(node)


def test_elimination_matches_a_plain_version_that_caches_nothing():
    for dag in map(random_dag, range(150)):
        moral, expected = nx.moral_graph(dag.to_networkx()), {}
        while left := dag.latent - expected.keys():
            ready = [node for node in left if left.isdisjoint(dag.parents[node])]
            _, chosen = min((len(nx.complement(moral.subgraph(moral[node])).edges), node) for node in ready)
            expected[chosen] = tuple(sorted(moral[chosen]))
            moral.add_edges_from(combinations(expected[chosen], 2))
            moral.remove_node(chosen)
        assert eliminate(dag, dag.parents).parents == dict.fromkeys(dag.observed, ()) | expected
