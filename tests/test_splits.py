import numpy as np
import pandas as pd
import pytest

from bnflow_cli.data.splits import make_splits
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import load_spec, spec_from_dict

SPEC = spec_from_dict({"nodes": {"a": {}, "b": {"parents": ["a"]}}})
NAMES = ["a", "b"]


def table(rows=200, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=NAMES)


def sizes(splits):
    return len(splits.train), len(splits.valid), len(splits.test)


@pytest.mark.parametrize(
    ("given", "expected"),
    [([], (140, 20, 40)), (["test"], (180, 20, 7)), (["valid"], (160, 7, 40)), (["valid", "test"], (200, 7, 7))],
)
def test_only_the_parts_not_given_are_held_out(given, expected):
    splits = make_splits(SPEC, NAMES, data=table(), **{part: table(7, seed=len(part)) for part in given})
    assert sizes(splits) == expected
    assert pd.concat([splits.train, splits.valid, splits.test])["a"].is_unique


def test_the_test_id_follows_the_test_rows_and_scored_columns():
    first = make_splits(SPEC, NAMES, data=table()).test_id
    assert len(first) == 12
    assert make_splits(SPEC, NAMES, data=table()[["b", "a"]].assign(extra=1)).test_id == first
    assert make_splits(SPEC, NAMES, data=table(), split_seed=1).test_id != first
    assert make_splits(SPEC, ["a"], data=table()).test_id != first


def test_train_size_cuts_training_and_validation_only():
    whole, small, smaller = (make_splits(SPEC, NAMES, data=table(), train_size=size) for size in (None, 30, 11))
    assert (sizes(small), sizes(smaller)) == ((30, 15, 40), (11, 5, 40))
    assert set(smaller.train.index) < set(small.train.index) < set(whole.train.index)
    assert small.test_id == whole.test_id
    np.testing.assert_allclose(small.reference_sd, table().drop(whole.test.index).std())


def test_incomplete_rows_are_dropped_after_the_split(caplog):
    whole, holed = make_splits(SPEC, NAMES, data=table()), table()
    holed.loc[:29, "b"] = np.nan
    splits = make_splits(SPEC, NAMES, data=holed)
    assert splits.n_dropped == 30
    assert splits.test.index.tolist() == [row for row in whole.test.index if row >= 30]
    assert "30 of 200 rows have an empty cell, in 'b'" in caplog.text


def test_simulated_rows_keep_their_latents_and_may_be_many():
    spec = load_spec("arithmetic-circuit")
    splits, more = (make_splits(spec, spec.dag.observed, train_size=size) for size in (None, 12_000))
    assert (sizes(splits), sizes(more)) == ((10_000, 5_000, 5_000), (12_000, 5_000, 5_000))
    assert tuple(splits.test) == spec.dag.nodes
    assert pd.concat([more.train, more.valid, more.test])["z0"].is_unique
    assert splits.test_id == more.test_id != make_splits(spec, spec.dag.observed, split_seed=1).test_id


def test_a_spec_brings_its_own_table():
    spec = load_spec("protein")
    assert sizes(make_splits(spec, spec.dag.nodes)) == (5226, 747, 1493)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--data"),
        ({"data": table(3)}, "too few complete rows"),
        ({"data": table(), "train_size": 141}, "only 140 training rows"),
        ({"data": table(), "train_size": 1}, "from 2 up"),
        ({"data": table(), "split_seed": -1}, "--split-seed"),
        ({"data": table().assign(b=table(60)["b"])}, r"140 of 200 rows .* 'b' \(140\).*--latent"),
    ],
)
def test_an_impossible_split_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        make_splits(SPEC, NAMES, **options)
