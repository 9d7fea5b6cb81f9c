"""The algorithms of a Dag, against brute force and against exact regressions on random graphs."""

import random
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest

from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Cycle, Dag, generations


def random_dag(seed):
    generator = random.Random(seed)
    order = generator.sample("abcdef", generator.randint(3, 6))
    edges = [edge for edge in combinations(order, 2) if generator.random() < 0.45]
    return Dag.from_edges(edges, order, [node for node in order if generator.random() < 0.25])


DAGS = [random_dag(seed) for seed in range(60)]


def subsets(nodes):
    return [set(chosen) for size in range(len(nodes) + 1) for chosen in combinations(sorted(nodes), size)]


def open_paths(dag, first, second, given):
    """Yield the paths that `given` does not block, by the definition."""
    graph = dag.to_networkx()

    def passes(before, node, after):
        if {before, after} <= set(dag.parents[node]):
            return bool(given & {node, *nx.descendants(graph, node)})
        return node not in given

    for path in nx.all_simple_paths(graph.to_undirected(), first, second):
        if all(map(passes, path, path[1:], path[2:])):
            yield path


def meets_back_door_criterion(dag, treatment, outcome, nodes):
    if nodes & {treatment, outcome, *dag.latent, *nx.descendants(dag.to_networkx(), treatment)}:
        return False
    return not any(path[1] in dag.parents[treatment] for path in open_paths(dag, treatment, outcome, nodes))


def test_from_edges_keeps_lone_nodes_and_refuses_a_cycle():
    dag = Dag.from_edges(iter([("b", "a"), ("b", "a")]), nodes=["lone"], latent=["b"])
    assert dag == Dag({"a": ("b",), "b": (), "lone": ()}, frozenset("b"))
    with pytest.raises(Cycle):
        Dag.from_edges([("a", "b"), ("b", "a")])


def test_ancestors_descendants_and_interventions():
    for dag in DAGS:
        paths = set(nx.transitive_closure_dag(dag.to_networkx()).edges)
        for nodes in subsets(dag.nodes):
            others = [node for node in dag.order if node not in nodes]
            assert dag.ancestors(iter(nodes)) == tuple(a for a in others if any((a, b) in paths for b in nodes))
            assert dag.descendants(nodes) == tuple(b for b in others if any((a, b) in paths for a in nodes))
            kept = [(parent, child) for parent, child in dag.edges if child not in nodes]
            assert dag.do(nodes) == Dag.from_edges(kept, dag.nodes, dag.latent)


def test_generations_are_the_earliest_that_the_parents_allow():
    assert generations({10: [9], 9: [], 2: [9], 1: [2, 9]}) == ((9,), (2, 10), (1,))
    assert generations({}) == ()
    for dag in DAGS:
        assert generations(dag.parents) == tuple(
            tuple(sorted(group)) for group in nx.topological_generations(dag.to_networkx())
        )


def test_d_separation_means_that_no_path_is_open():
    for dag in DAGS:
        first, *second = dag.nodes[:3]
        for given in subsets(dag.nodes[3:]):
            connected = [any(open_paths(dag, first, node, given)) for node in second]
            assert dag.d_separated(first, second[0], given) == (not connected[0])
            assert dag.d_separated([first], second, given) == (not any(connected))


def test_adjustment_sets_match_a_search_of_every_subset():
    cases = set()
    for dag in DAGS:
        for treatment, outcome in permutations(dag.nodes, 2):
            valid = [nodes for nodes in subsets(dag.nodes) if meets_back_door_criterion(dag, treatment, outcome, nodes)]
            assert [nodes for nodes in subsets(dag.nodes) if dag.is_adjustment_set(treatment, outcome, nodes)] == valid
            found = dag.adjustment_set(treatment, outcome)
            if not valid:
                cases.add("none")
                assert found is None
            elif dag.latent.isdisjoint(dag.parents[treatment]):
                cases.add("parents")
                assert found == dag.parents[treatment]
                assert set(found) in valid
            else:
                cases.add("minimal" if found else "empty")
                assert set(found) in valid
                assert not any(nodes < set(found) for nodes in valid)
    assert cases == {"none", "parents", "minimal", "empty"}


def test_regression_on_an_adjustment_set_recovers_the_total_effect():
    generator = np.random.default_rng(0)
    confounded_by_latents = 0
    for dag in map(random_dag, range(400)):
        index = dag.nodes.index
        weights = np.zeros((len(dag.nodes), len(dag.nodes)))
        for parent, child in dag.edges:
            weights[index(child), index(parent)] = generator.normal()
        effects = np.linalg.inv(np.eye(len(weights)) - weights)
        covariance = effects * generator.uniform(0.5, 2, len(weights)) @ effects.T
        for treatment, outcome in permutations(dag.observed, 2):
            found = dag.adjustment_set(treatment, outcome)
            if found is None:
                continue
            inputs = [index(node) for node in (treatment, *found)]
            slopes = np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, index(outcome)])
            assert slopes[0] == pytest.approx(effects[index(outcome), index(treatment)], abs=1e-9)
            confounded_by_latents += bool(found and dag.latent.intersection(dag.parents[treatment]))
    assert confounded_by_latents > 20


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("ancestors", [["rian"]], "'rian' is not a node. Did you mean 'rain'"),
        ("do", ["rian"], "'rian' is not a node"),
        ("d_separated", ["rain", "crop", ["rain"]], "must all differ"),
        ("adjustment_set", ["rian", "crop"], "'rian' is not a node"),
        ("is_adjustment_set", ["rain", "rain", []], "both the treatment and the outcome"),
    ],
)
def test_wrong_nodes_are_named(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(Dag.from_edges([("rain", "crop")]), method)(*arguments)
