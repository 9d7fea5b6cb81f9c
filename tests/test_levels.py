"""Text columns, exact levels and incomplete training rows."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Abilities
from bnflow_cli.data.splits import make_splits
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import spec_from_dict

_generator = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "count": _generator.poisson(30, 200),
        "dose": _generator.choice([0.1, 0.5, 20], 200),
        "rain": _generator.normal(40, 5, 200),
        "soil": _generator.choice(["clay", "None", "sand"], 200),
    }
)


def fit(table=TABLE, types=None, **options):
    spec = spec_from_dict({"nodes": dict.fromkeys(table)}).with_overrides(types=types)
    splits = make_splits(spec, list(table), data=table, text=True, keep_incomplete=True, **options)
    return Columns.fit(splits, list(table), spec.types, Abilities(bends=True, softmax=True)), splits


def test_text_is_read_only_where_it_is_asked_for(tmp_path):
    (path := tmp_path / "a.csv").write_text("soil,code\nclay,01\n,2\n None ,3\n")
    assert read_table(path, ["soil", "code"], text=True).fillna("?").to_numpy().tolist() == [
        ["clay", 1],
        ["?", 2],
        ["None", 3],
    ]
    assert read_table(path, ["code"], text=["code"])["code"].tolist() == ["01", "2", "3"]
    with pytest.raises(InputError, match=r"line 2, column 'soil'.*--model grf-markov"):
        read_table(path, ["soil", "code"], text=["code"])


def test_only_a_stated_categorical_may_mix_text_and_numbers():
    table = TABLE.assign(soil=TABLE["soil"].replace("clay", "3"))
    with pytest.raises(InputError, match="'sand' is not a number"):
        fit(table)
    columns, splits = fit(table, {"soil": "categorical"}, test=TABLE.head(2).assign(soil=3.0))
    assert (columns.columns[3].levels, splits.test["soil"].tolist()) == (("3", "None", "sand"), ["3", "3"])


def test_levels_encode_as_their_indices_and_come_back():
    holed = TABLE.mask(np.random.default_rng(1).random(TABLE.shape) < 0.3)
    columns, splits = fit(holed)
    assert columns == Columns.from_dict(json.loads(json.dumps(columns.to_dict())))
    assert [column.softmax for column in columns.columns] == [False, False, False, True]
    assert (columns.columns[2].low, columns.columns[2].high) == (splits.train["rain"].min(), splits.train["rain"].max())
    values, _, _, log_jacobian = columns.encode(holed)
    np.testing.assert_equal(values[:, 3], holed["soil"].map({"None": 0, "clay": 1, "sand": 2}).to_numpy())
    assert not np.nansum(log_jacobian[:, [1, 3]])
    pd.testing.assert_frame_equal(columns.decode(values).astype({"count": float}), holed)
    with pytest.raises(InputError, match=r"row 0, column 'soil': 'Clay' is none of the levels None, clay, sand"):
        columns.encode(TABLE.assign(soil="Clay"))


def test_incomplete_training_rows_stay_and_the_test_rows_are_those_of_other_models():
    holed = TABLE[["count", "rain"]].astype(float)
    holed.loc[:59, "rain"] = holed.loc[:9, "count"] = np.nan
    kept = fit(holed)[1]
    dropped = make_splits(spec_from_dict({"nodes": dict.fromkeys(holed)}), list(holed), data=holed)
    assert (kept.test_id, kept.reference_sd.tolist()) == (dropped.test_id, dropped.reference_sd.tolist())
    assert kept.train.index.min() >= 10
    gaps = kept.train["rain"].isna().sum() + kept.valid["rain"].isna().sum()
    assert kept.n_dropped == dropped.n_dropped - gaps < dropped.n_dropped


def test_the_test_id_follows_text_too():
    splits, other = fit()[1], fit(TABLE.assign(soil=TABLE["soil"].str.upper()))[1]
    assert (splits.test_id != other.test_id, splits.reference_sd[3]) == (True, 1)


def test_an_id_is_refused():
    with pytest.raises(InputError, match="'soil' has 200 levels in 200 rows, like an id"):
        fit(TABLE.assign(soil=[f"plot {number}" for number in range(200)]))


def test_typed_values():
    count, dose, rain, soil = fit()[0].columns
    assert (soil.parse(" sand"), dose.parse("0.5000000001")) == ("sand", 0.5)
    replace(count, value_scale=100).check_value(1.5)
    refused = (soil, "snad", "'sand'"), (dose, 0.4, "nearest is 0.5"), (rain, "nan", "finite"), (count, 1.5, "whole")
    for column, value, message in refused:
        with pytest.raises(InputError, match=message):
            column.check_value(column.parse(value))
