import json

import numpy as np
import pandas as pd
import pytest

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.splits import make_splits
from bnflow_cli.data.tables import read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import spec_from_dict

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
KINDS = dict.fromkeys(TABLE, "real") | {
    "count": "integer",
    "dose": "categorical",
    "income": "positive",
    "time": "integer",
}


def fit(table=TABLE, stated=None, raw=False, infer_positive=True, **options):
    spec = spec_from_dict({"nodes": dict.fromkeys(table)})
    splits = make_splits(spec, list(table), data=table, **options)
    return Columns.fit(splits, list(table), stated or {}, raw=raw, infer_positive=infer_positive), splits


def test_kinds_are_inferred_and_reported():
    columns, _ = fit()
    assert columns.kinds == fit(train_size=4)[0].kinds == KINDS
    assert "categorical: dose; integer: count, time; positive: income" in columns.describe()
    assert fit(infer_positive=False)[0].kinds["income"] == "real"
    stated, _ = fit(TABLE[["count", "height"]], {"count": "real", "height": "positive"})
    assert (stated.describe(), stated.dequantised) == ("", False)


def test_a_few_rows_of_a_continuous_column_are_not_levels():
    assert fit(TABLE[["height"]].head(8))[0].kinds == {"height": "real"}


def test_what_falls_only_in_the_test_rows_does_not_stop_a_run():
    test = TABLE.head(1).assign(count=2.5, dose=7.0, income=0.0)
    columns, splits = fit(test=test)
    assert columns.kinds == KINDS | {"count": "real", "income": "real"}
    assert np.isfinite(columns.encode(splits.test)).all()


def test_training_rows_are_z_scored_in_any_units():
    columns, splits = fit()
    values, _ = columns.encode(splits.train, columns.held_out_offsets(len(splits.train), 0, "train"))
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(values.std(axis=0), 1, atol=0.05)


def test_raw_leaves_the_units_alone():
    values, log_jacobian = fit(TABLE[["count", "height"]], raw=True)[0].encode(TABLE)
    assert (values == TABLE[["count", "height"]].to_numpy()).all()
    assert not log_jacobian.any()


@pytest.mark.parametrize("raw", [False, True])
def test_decoding_undoes_encoding_and_its_noise(raw):
    columns, _ = fit(raw=raw, train_size=20)  # so that some incomes pass the training maximum
    columns = Columns.from_dict(json.loads(json.dumps(columns.to_dict())))
    assert columns == fit(raw=raw, train_size=20)[0]
    decoded = columns.decode(columns.encode(TABLE, np.random.default_rng(1).uniform(-0.49, 0.49, TABLE.shape))[0])
    pd.testing.assert_frame_equal(decoded, TABLE, rtol=1e-10, atol=0)


def test_log_jacobians_are_the_slopes_of_the_map():
    columns, _ = fit(train_size=20)
    values, log_jacobian = columns.encode(TABLE)
    step = TABLE[["height", "huge", "income", "tiny"]].abs() * 1e-7
    slopes = (columns.encode(TABLE.assign(**(TABLE[list(step)] + step)))[0] - values)[:, columns.cell_widths == 0]
    np.testing.assert_allclose(np.log(slopes / step), log_jacobian[:, columns.cell_widths == 0], atol=1e-4)
    widths = columns.encode(TABLE, 0.5)[0] - columns.encode(TABLE, -0.5)[0]
    np.testing.assert_allclose(widths, np.broadcast_to(columns.cell_widths, widths.shape))
    discrete = columns.cell_widths > 0
    np.testing.assert_allclose(np.log(widths[:, discrete]), log_jacobian[:, discrete])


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
    values, log_jacobian = columns.encode(holed)
    for result in (values, log_jacobian, columns.decode(values)):
        assert np.asarray(pd.isna(result)).tolist() == [[True] * 7, [False] * 7]


def test_held_out_noise_is_the_same_for_every_model():
    noise = fit()[0].held_out_offsets(50, 0, "test")
    alone, _ = fit(TABLE[["time"]], raw=True)
    assert (alone.held_out_offsets(50, 0, "test")[:, 0] == noise[:, 5]).all()
    for other in (alone.held_out_offsets(50, 1, "test"), alone.held_out_offsets(50, 0, "valid"), noise):
        assert (other[:, 0] != noise[:, 5]).all()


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
        (TABLE, {"stated": {"tiny": "positive"}}, "is not positive, but the column's type was stated"),
    ],
)
def test_a_column_with_no_density_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        fit(table, **options)
