import json

import numpy as np
import pandas as pd
import pytest

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Abilities
from bnflow_cli.data.splits import make_splits
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import spec_from_dict
from bnflow_cli.training.dataset import Dataset

_generator = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "count": _generator.poisson(6, 400),
        "dose": _generator.choice([0.1, 0.5, 20], 400),
        "height": _generator.normal(170, 8, 400),
        "huge": _generator.normal(0, 1e200, 400),
        "income": _generator.lognormal(10, 1, 400),
        "time": 1_700_000_000_000 + _generator.integers(0, 5000, 400),
        "tiny": _generator.normal(0, 1e-9, 400),
    }
)
KINDS = dict.fromkeys(TABLE, "real") | {"count": "count", "dose": "ordinal", "income": "positive", "time": "integer"}
CONTINUOUS = ["height", "huge", "income", "tiny"]


def fit(table=TABLE, stated=None, raw=False, bends=True, **options):
    spec = spec_from_dict({"nodes": dict.fromkeys(table)})
    splits = make_splits(spec, list(table), data=table, **options)
    return Columns.fit(splits, list(table), stated or {}, Abilities(bends), raw), splits


def inferred(values, stated=None, **options):
    return fit(pd.DataFrame({"x": values}), stated and {"x": stated}, **options)[0].columns[0]


def test_kinds_are_inferred_and_reported():
    columns, _ = fit()
    assert columns.kinds == fit(train_size=4)[0].kinds == fit(bends=False)[0].kinds == KINDS
    assert "count: count; ordinal: dose; integer: time; positive: income" in columns.describe()
    stated, _ = fit(TABLE[["count", "height"]], {"count": "real", "height": "positive"})
    assert (stated.describe(), stated.by_name["count"].masses) == ("", None)


NORMAL = _generator.normal(size=2000)
UNIFORM = _generator.random(2000)
HEAPED = np.where(UNIFORM < 0.3, 5 * np.rint(2 * NORMAL), 10 * NORMAL)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (NORMAL, {"kind": "real", "floor": None, "ceiling": None, "heaps": (), "step": 0, "bend": None}),
        (np.rint(3 * NORMAL) / 2, {"kind": "rounded", "step": 0.5, "origin": 0, "floor": None, "heaps": ()}),
        (np.rint(3 * NORMAL) * 2.54 + 1, {"step": 2.54}),
        (NORMAL.round(1).astype(np.float32), {"step": 0.1, "origin": 0}),
        (np.where(UNIFORM < 0.02, NORMAL, NORMAL.round(1)), {"step": 0.1, "origin": 0}),
        (np.where(UNIFORM < 0.2, NORMAL, NORMAL.round(1)), {"kind": "spiked", "step": 0}),
        (NORMAL.clip(np.sort(NORMAL)[-8]), {"kind": "spiked"}),
        (NORMAL.round(6), {"kind": "real"}),
        (np.rint(50 * NORMAL) * 86_400 + 1_700_000_000, {"kind": "integer", "step": 86_400}),
        (np.ceil(31 * UNIFORM), {"floor": 1, "ceiling": 31}),
        (np.rint(3 * NORMAL), {"floor": None, "ceiling": None}),
        (NORMAL.clip(-2.6, 1), {"kind": "spiked", "floor": -2.6, "ceiling": 1}),
        (np.where(UNIFORM < 0.02, 0, NORMAL), {"kind": "spiked", "floor": None, "heaps": (0,)}),
        (np.where(UNIFORM < 0.1, 20, np.rint(20 + 8 * NORMAL)), {"heaps": (20,)}),
        (_generator.poisson(0.9, 2000), {"kind": "count", "ceiling": None}),
        (_generator.integers(0, 5, 2000), {"kind": "ordinal"}),
        (100 * UNIFORM, {"kind": "bounded", "floor": 0, "ceiling": 100}),
    ],
)
def test_what_the_values_show_is_found(values, expected):
    column = inferred(values)
    assert {name: getattr(column, name) for name in expected} == expected


def test_every_common_round_value_is_a_heap():
    assert {-10, -5, 0, 5, 10} <= set(inferred(HEAPED).heaps) <= set(range(-40, 40, 5))


@pytest.mark.parametrize("values", [-np.exp(2 * NORMAL), np.exp(2 * NORMAL) - 5, NORMAL / UNIFORM])
def test_heavy_tails_of_either_sign_are_drawn_in(values):
    assert np.abs(inferred(values).point(values)).max() < 0.7 * np.abs(values - values.mean()).max() / values.std()


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ("bounded", "write bounded:LOW:HIGH"),
        ("bounded:1:0", "write bounded:LOW:HIGH"),
        ("bounded:0:0.5", "is not from 0 to 0.5"),
        ("rounded:0", "the step"),
        ("count:3", "nothing may follow"),
        ("count", "not a whole number"),
        ("ordinal:a:a", "each level once"),
    ],
)
def test_a_stated_type_is_checked(stated, message):
    with pytest.raises(InputError, match=message):
        inferred(UNIFORM, stated)


@pytest.mark.parametrize(
    ("stated", "low", "high"), [("bounded:-1:2", -1, 2), ("bounded:0:", 0, 1), ("bounded::3", 0, 3)]
)
def test_stated_bounds_hold_and_may_be_reached(stated, low, high):
    column = inferred(UNIFORM, stated)
    assert column.decode(np.array([-1e3, 1e3])) == pytest.approx([low, high])
    ends = column.encode(np.array([low, high], float))
    assert np.isfinite(ends.values).all() and (ends.low < ends.high).all()


def test_a_few_rows_of_a_continuous_column_are_not_levels():
    assert fit(TABLE[["height"]].head(8))[0].kinds == {"height": "real"}


def test_what_falls_only_in_the_test_rows_does_not_stop_a_run():
    test = TABLE.head(1).assign(count=2.5, dose=7.0, income=0.0)
    columns, splits = fit(test=test)
    assert np.isfinite(columns.encode(splits.test, closed=True)).all()


def test_training_rows_are_z_scored_in_any_units():
    columns, splits = fit()
    _, low, high, _ = columns.encode(splits.train, closed=True)
    values = low + (high - low) * np.random.default_rng(0).random(low.shape)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(values.std(axis=0), 1, atol=0.1)


def test_raw_leaves_the_units_alone():
    encoded = fit(TABLE[["count", "height"]], raw=True)[0].encode(TABLE)
    assert (encoded.values == TABLE[["count", "height"]].to_numpy()).all()
    assert not encoded.log_jacobian.any()


@pytest.mark.parametrize("raw", [False, True])
def test_decoding_undoes_encoding_anywhere_in_a_cell(raw):
    columns, _ = fit(raw=raw, train_size=20)  # so that some incomes pass the training maximum
    columns = Columns.from_dict(json.loads(json.dumps(columns.to_dict())))
    assert columns == fit(raw=raw, train_size=20)[0]
    _, low, high, _ = columns.encode(TABLE, closed=True)
    decoded = columns.decode(low + (high - low) * np.random.default_rng(1).uniform(0.01, 0.99, TABLE.shape))
    pd.testing.assert_frame_equal(decoded, TABLE, rtol=1e-10, atol=0)


def test_log_jacobians_are_the_slopes_of_the_map_or_the_widths_of_the_cells():
    columns, _ = fit(train_size=20)
    values, low, high, log_jacobian = columns.encode(TABLE, closed=True)
    continuous = TABLE.columns.isin(CONTINUOUS)
    step = TABLE[CONTINUOUS].abs() * 1e-7
    slopes = (columns.encode(TABLE.assign(**(TABLE[CONTINUOUS] + step)), closed=True).values - values)[:, continuous]
    np.testing.assert_allclose(np.log(slopes / step), log_jacobian[:, continuous], atol=1e-4)
    np.testing.assert_allclose(np.log((high - low)[:, :2]), log_jacobian[:, :2])
    # A millisecond is too narrow for float32, so it counts as a density times its width.
    assert (low == high)[:, 5].all() and log_jacobian[:, 5] == pytest.approx(
        -np.log(columns.columns[5].scale), abs=1e-3
    )


def test_wild_samples_land_in_the_support():
    columns, splits = fit()
    low, high = (columns.decode(np.full((1, 7), value)).iloc[0] for value in (-1000.0, 10.0))
    assert (low["count"], low["dose"], high["dose"]) == (0, 0.1, 20)
    assert low["income"] > 0
    assert splits.train["income"].max() < high["income"] < 10 * splits.train["income"].max()


def test_empty_cells_pass_through():
    columns, _ = fit()
    holed = TABLE.head(2).astype(float)
    holed.iloc[0] = np.nan
    values, low, high, log_jacobian = columns.encode(holed)
    for result in (values, log_jacobian, columns.decode(values)):
        assert np.asarray(pd.isna(result)).tolist() == [[True] * 7, [False] * 7]
    assert (low[0] == -np.inf).all() and (high[0] == np.inf).all()


def test_held_out_noise_is_the_same_for_every_model():
    def shares(names, split_seed, raw):
        columns, splits = fit(TABLE[names], raw=raw)
        data = Dataset(None, splits, columns, split_seed)
        cells = data.encode(splits.test, closed=True).cells
        return ((data.parts["test"].rows - cells.low) / (cells.high - cells.low))[:, names.index("count")]

    np.testing.assert_allclose(shares(["dose", "count"], 0, False), shares(["count"], 0, True), atol=1e-4)
    assert np.abs(shares(["count"], 0, False) - shares(["count"], 1, False)).mean() > 0.2


@pytest.mark.parametrize(("name", "value"), [("dose", 0.7), ("income", -3.0), ("count", 2.5)])
def test_a_value_outside_the_support_is_named(tmp_path, name, value):
    TABLE.head(1).assign(**{name: value}).to_csv(tmp_path / "new.csv")
    with pytest.raises(InputError, match=rf"new\.csv, line 2, column '{name}': {value} .*--type {name}=real"):
        fit()[0].encode(read_table(tmp_path / "new.csv", list(TABLE)))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(height=0.1), {}, "'height' is 0.1 in every row"),
        (TABLE.assign(tiny=TABLE["height"]), {}, "'height' and 'tiny' are identical"),
        (TABLE.assign(height=0.1), {"test": TABLE}, "'height' is 0.1 in all 360 training rows"),
        (TABLE, {"stated": {"tiny": "positive"}}, "is not positive, as the column's type was stated"),
    ],
)
def test_a_column_with_no_density_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        fit(table, **options)
