"""Columns in odd units and shapes, from training to samples."""

import numpy as np
import pandas as pd
import pytest

import bnflow_cli
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Abilities
from bnflow_cli.data.splits import make_splits
from bnflow_cli.graph.spec import spec_from_dict

GRAPH = {"nodes": {"a": {}, "b": {"parents": ["a"]}}}
_generator = np.random.default_rng(0)
TABLE = pd.DataFrame(_generator.normal(size=(1000, 2)) @ [[1, 1], [0, 0.5]], columns=["a", "b"])
ZEROS = TABLE.assign(b=np.where(_generator.random(1000) < 0.8, 0, np.exp(TABLE["b"])))


def train(table, graph=GRAPH, epochs=30):
    return bnflow_cli.train(graph, "grf", data=table, epochs=epochs, blocks=3, width=30)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    options = {"epochs": 30, "blocks": 3, "width": 30, "results": tmp_path_factory.mktemp("usual")}
    return bnflow_cli.train(GRAPH, "grf", data=TABLE, **options)["nll"].item()


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1.7e9), (1e9, 1.7e18)])
def test_units_change_only_the_jacobian(usual, scale, offset):
    run = train(TABLE * scale + offset)
    assert run["nll"].item() - 2 * np.log(scale) == pytest.approx(usual, abs=0.01)
    assert ((bnflow_cli.sample(run) - offset) / scale).std().tolist() == pytest.approx(TABLE.std().tolist(), rel=0.15)


def test_an_outlier_is_named_and_does_not_choose_the_weights(usual, caplog):
    table, row = TABLE.copy(), make_splits(spec_from_dict(GRAPH), ["a", "b"], data=TABLE).valid.index[0]
    table.loc[row, "b"] = 110
    assert train(table)["nll"].item() == pytest.approx(usual, abs=0.02)
    assert f"row {row}, column 'b': 110 lies" in caplog.text


@pytest.mark.parametrize(("nodes", "rows"), [(GRAPH["nodes"], 30), ({"a": {}}, 1000), ({"a": {}, "b": {}}, 1000)])
def test_the_smallest_tables_and_graphs(nodes, rows):
    run = train(TABLE.head(rows), {"nodes": nodes}, epochs=10)
    # With no edge, or too few rows to learn it, each column is a normal on its own.
    apart = (1.42 + np.log(TABLE[list(nodes)].std())).sum()
    assert run["nll"].item() == pytest.approx(apart, abs=1.5 if rows == 30 else 0.15)
    assert list(bnflow_cli.sample(run, 3)) == list(nodes)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_spike_has_a_probability_and_the_other_values_a_density(sign):
    table = 7 + sign * ZEROS
    splits = make_splits(spec_from_dict(GRAPH), ["a", "b"], data=table)
    columns = Columns.fit(splits, ["b"], {}, Abilities(bends=True))
    values, low, high, log_jacobian = columns.encode(table)
    np.testing.assert_allclose(columns.decode(values)["b"], table["b"])
    slopes = (columns.encode(table + sign * 1e-7).values - values) / (sign * 1e-7)
    spike = (table[["b"]] == 7).to_numpy()
    assert np.array_equal(low < high, spike)
    np.testing.assert_allclose(np.exp(log_jacobian), np.where(spike, 1, slopes), rtol=1e-4)
    assert columns.decode([[-sign * 50.0]])["b"].item() == 7


def test_samples_of_a_column_of_mostly_zeros_are_mostly_zeros():
    run = bnflow_cli.train(GRAPH, "grf-markov", data=ZEROS, epochs=100)
    drawn = bnflow_cli.sample(run, 2000)["b"]
    assert ((drawn == 0).mean(), drawn.min()) == (pytest.approx(0.8, abs=0.06), 0)
    assert (bnflow_cli.query(run, given="b>0", draws=True, n=200)["b"] > 0).all()
