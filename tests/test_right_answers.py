"""Tables on which a careless default gives a confident wrong answer, each with the right one."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnflow_cli as bn
from bnflow_cli.errors import InputError

EDGE = [("x", "y")]
X, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, 2000))
LINEAR = pd.DataFrame({"x": X, "y": X + NOISE})
FACTORISED = {"gaussian": {}, "grf-markov": {"epochs": 40, "blocks": 4}, "gnf-a": {"epochs": 40, "blocks": 1}}


def fit(rows, model="grf-markov", graph=EDGE, **options):
    return bn.fit(graph, rows, model, **FACTORISED.get(model, {"epochs": 40, "blocks": 4}) | options)


def means(network, node, **question):
    answer = network.query(**question)
    return answer.loc[(answer["node"] == node) & answer["level"].isna(), "mean"].tolist()


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="rows.csv"):
        rows.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.mark.parametrize("model", ["gaussian", "grf-markov", "grf-plus", "gnf-s"])
def test_no_model_gains_by_piling_density_on_rounded_values(model):
    rows = LINEAR.assign(y=np.rint(2 * LINEAR["y"]) / 2)
    network = fit(rows[:1500], model, test=rows[1500:], epochs=None if model == "gaussian" else 100)
    x, y = rows[1500:].T.to_numpy()
    truth = -(stats.norm.logpdf(x) + np.log(stats.norm.cdf(y + 0.25 - x) - stats.norm.cdf(y - 0.25 - x))).mean()
    assert -0.02 < network.metrics["nll"] - truth < 0.1


@pytest.mark.parametrize("model", ["gaussian", "grf-markov", "grf-plus"])
@pytest.mark.parametrize("share", [0.02, 0.18, 0.7])
def test_a_floor_holds_at_any_share(model, share):
    drawn = fit(LINEAR.assign(y=(LINEAR["y"] - LINEAR["y"].quantile(share)).clip(0)), model).sample(10_000)["y"]
    assert (drawn.min(), (drawn == 0).mean()) == (0, pytest.approx(share, abs=0.03))


@pytest.mark.parametrize("model", FACTORISED)
def test_a_dose_is_read_by_its_value(model):
    dose = np.random.default_rng(1).choice([0, 1, 2, 5, 10, 100], 2000)
    network = fit(pd.DataFrame({"x": dose, "y": dose / 10 + NOISE}), model)
    assert means(network, "y", do="x=0,1,10,100") == pytest.approx([0, 0.1, 1, 10], abs=0.25)


def test_a_share_can_be_set_to_its_bounds():
    random = np.random.default_rng(0)
    x = random.uniform(size=2000)
    network = fit(pd.DataFrame({"x": x, "y": 2 * x + random.normal(0, 0.5, 2000)}))
    assert network.columns.kinds["x"] == "bounded"
    assert means(network, "y", do={"x": [0, 0.5, 1]}) == pytest.approx([0, 1, 2], abs=0.12)


def test_stated_levels_that_are_numbers_keep_their_values(saved):
    dose = np.resize([0.0, 1, 10, 100], 2000)
    rows = saved(pd.DataFrame({"x": dose, "y": dose / 10 + NOISE}))
    network = fit(rows, "gaussian", types={"x": "ordinal:0:1:5:10:100"})
    assert means(network, "y", do="x=0,1,10,100") == pytest.approx([0, 0.1, 1, 10], abs=0.1)
    assert means(network, "x") == pytest.approx([27.75], abs=1)


def test_a_small_sample_that_ends_near_a_hundred_has_no_ceiling():
    weights = 98.5 + 12 * (NOISE[:60] - NOISE[:60].max())
    network = fit(pd.DataFrame({"x": X[:60], "y": weights}), "gaussian")
    heavy = pd.DataFrame({"x": [0.0], "y": [115.0]})
    assert network.query(counterfactual=heavy, do="x=0")["y"].tolist() == pytest.approx([115], abs=0.01)


@pytest.mark.parametrize(
    ("values", "stated", "beyond"),
    [
        (10 * stats.norm.cdf(NOISE), {}, 10.5),
        (10 * stats.norm.cdf(NOISE), {"y": "bounded:0:"}, 10.5),
        (np.rint(30 + 6 * NOISE), {}, -1),
        (np.resize([5, 6, 7, 8, 9], 2000), {"y": "count"}, 10),
    ],
)
def test_a_guessed_bound_forbids_no_value_and_clips_no_counterfactual(values, stated, beyond, caplog):
    network = fit(pd.DataFrame({"x": X, "y": values}), types=stated, epochs=3)
    rows = pd.DataFrame({"x": 0.0, "y": [values[0], beyond]})
    assert np.isfinite(network.log_prob(rows)).all()
    assert means(network, "y", do={"y": beyond}) == [beyond]
    assert network.query(counterfactual=rows, do="x=0")["y"].isna().tolist() == [False, True]
    assert "1 of 2 rows get no answer, as the model holds 'y' to" in caplog.text


def test_gaussian_keeps_a_large_heap_on_a_fine_grid():
    network = fit(LINEAR.assign(y=np.where(OTHER < -0.25, 0, (1 + 3 * NOISE).round(2))), "gaussian")
    assert (network.sample(20_000)["y"] == 0).mean() == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("model", ["gaussian", "grf-plus"])
def test_censored_rows_make_no_suspect_and_are_kept_as_written(model, saved):
    total = X + OTHER + NOISE
    rows = saved(pd.DataFrame({"x": X, "z": OTHER, "y": np.where(total < 0, "<0", total.astype(str))}))
    network = fit(rows, model, [("x", "y"), ("z", "y")])
    summary = bn.score(network, rows, summary=True)
    assert summary["suspect"].isna().all() and summary["ks"].max() < 0.05
    assert (bn.score(network, rows, keep="y")["y"] == "<0").tolist() == (total < 0).tolist()


def test_the_first_updates_do_not_throw_off_the_means_of_a_small_table():
    rows = LINEAR[:60]
    for epochs in (1, 2, 4):
        network = bn.fit(EDGE, rows, all_rows=False, valid=LINEAR[60:69], test=LINEAR[69:80], epochs=epochs)
        assert network.sample(20_000).mean().tolist() == pytest.approx(rows.mean().tolist(), abs=0.05)


def test_doses_of_very_different_sizes_are_told_apart():
    rank = np.random.default_rng(1).integers(0, 5, 2000)
    network = fit(pd.DataFrame({"x": 10.0**rank, "y": rank + NOISE / 2}))
    assert means(network, "y", do="x=1,10,100") == pytest.approx([0, 1, 2], abs=0.2)


def test_the_mean_of_a_lognormal_is_not_shrunk():
    network = fit(pd.DataFrame({"x": X, "y": np.exp(X / 2 + NOISE)}), blocks=None)
    assert means(network, "y", do="x=1") == pytest.approx([np.e], abs=0.3)


@pytest.mark.parametrize("model", FACTORISED)
def test_rare_events_keep_their_rates(model):
    rows = pd.DataFrame(
        {"x": np.arange(4000) % 2, "y": 1 * (np.arange(4000) // 2 % 100 < 1 + 2 * (np.arange(4000) % 2))}
    )
    assert means(fit(rows, model), "y", do="x=0,1", n=100_000) == pytest.approx([0.01, 0.03], abs=0.004)


def test_gaussian_gives_the_effect_of_least_squares_on_skewed_earnings_with_zeros():
    rows = pd.DataFrame({"x": 1 * (X > 0), "y": np.where(OTHER < -0.5, 0, np.exp(NOISE * (1 + 0.3 * (X > 0))))})
    expected = rows.groupby("x")["y"].mean()
    network = fit(rows, "gaussian")
    assert means(network, "y", do="x=0,1", n=200_000) == pytest.approx(expected.tolist(), abs=0.02)


def test_gaussian_finds_the_slope_behind_a_rating_and_gives_its_mean():
    network = fit(LINEAR.assign(y=1 + np.searchsorted([-2, -0.5, 0, 1.5], LINEAR["y"])), "gaussian")
    answer = network.query(do="x=1").query("node == 'y'")
    truth = np.diff(stats.norm.cdf([-np.inf, -2, -0.5, 0, 1.5, np.inf], 1))
    np.testing.assert_allclose(answer["probability"][:5], truth, atol=0.03)
    assert answer["mean"].iloc[5] == pytest.approx(truth @ np.arange(1, 6), abs=0.06)


@pytest.mark.parametrize("model", FACTORISED)
def test_censored_cells_count_as_their_intervals(model, saved):
    x = np.where(X < -0.3, "<-0.3", X.astype(str))
    y = np.where(LINEAR["y"] > 1, "> 1", LINEAR["y"].astype(str))
    path = saved(pd.DataFrame({"x": x, "y": y}))
    network = fit(path, model)
    assert means(network, "y", do="x=0,1") == pytest.approx([0, 1], abs=0.15)
    assert (network.sample(10_000)["x"] < -0.3).mean() == pytest.approx(0.382, abs=0.04)
    rows = pd.DataFrame({"x": ["0.5", "<-0.3"], "y": [">1", None]})
    assert np.exp(network.log_prob(rows)).tolist() == pytest.approx([0.352 * 0.309, 0.382], rel=0.2)
    filled = network.query(impute=rows)
    assert filled.loc[0, "y"] > 1 and filled.loc[1, "x"] < -0.3
    again = network.query(counterfactual=rows[:1], do="x=1.5")
    assert again.loc[0, "y"] > 1.8 and again.loc[0, "y_sd"] > 0.2
    assert network.query(counterfactual=rows[1:], do="y=0").loc[1, "x"] == "<-0.3"


def test_other_flows_take_censored_cells_and_bands_stay_words(saved):
    path = saved(LINEAR.assign(y=np.where(LINEAR["y"] < 0, "<0", LINEAR["y"].astype(str))))
    assert (fit(path, "grf-plus").sample(5000)["y"] < 0).mean() == pytest.approx(0.5, abs=0.05)
    bands = saved(LINEAR.assign(x=np.where(X < 0, "<50", ">=50")))
    assert fit(bands, epochs=1).columns.by_name["x"].levels == ("<50", ">=50")


@pytest.mark.parametrize("model", FACTORISED)
def test_a_counterfactual_through_a_binary_node_or_a_floor_has_a_spread(model):
    row = pd.DataFrame({"x": [0.0], "y": [0]})
    binary = fit(LINEAR.assign(y=1 * (LINEAR["y"] > 0)), model)
    answers = binary.query(counterfactual=row, do="x=-1,0,1")
    assert answers["y_probability_1"].tolist() == [0, 0, pytest.approx(2 * stats.norm.cdf(1) - 1, abs=0.08)]
    floored = fit(LINEAR.assign(y=LINEAR["y"].clip(0)), model).query(counterfactual=row, do="x=1")
    truth = (1 - np.abs(NOISE)).clip(0)
    assert floored[["y", "y_sd"]].iloc[0].tolist() == pytest.approx([truth.mean(), truth.std()], abs=0.08)


def test_a_counterfactual_level_does_not_depend_on_the_names_of_the_levels():
    ranks = (np.stack([0 * X, X, -X]) + np.random.default_rng(2).gumbel(size=(3, 2000))).argmax(0)
    answers = []
    for names in (np.array(["a", "b", "c"]), np.array(["b", "c", "a"])):
        network = fit(pd.DataFrame({"x": X, "y": names[ranks]}))
        answer = network.query(counterfactual=pd.DataFrame({"x": [0.0], "y": names[2:]}), do="x=0,1")
        answers.append(answer[[f"y_probability_{name}" for name in names]].to_numpy())
    # The third level's chance falls from 1/3 to 0.09, and only the second gains.
    np.testing.assert_allclose(answers, [[[0, 0, 1], [0, 0.73, 0.27]]] * 2, atol=0.08)


def test_na_is_a_level_where_that_is_stated_and_is_counted_otherwise(saved, caplog):
    rows = LINEAR.assign(x=np.array(["NA", "EU", "APAC"])[np.arange(2000) % 3])
    path = saved(rows)
    for network in (fit(rows, epochs=1), fit(path, epochs=1, types={"x": "categorical"})):
        assert "NA" in set(network.sample()["x"])
        assert network.query(impute=path)["x"].tolist() == rows["x"].tolist()
    assert "missing" not in caplog.text
    assert set(fit(path, epochs=1).query(impute=path, n=100)["x"]) == {"EU", "APAC"}
    assert "the 667 cells that say 'NA' are taken as missing" in caplog.text


@pytest.mark.parametrize("model", ["gaussian", "grf-markov"])
def test_stated_codes_stay_as_written_and_have_no_order(model, saved):
    codes = np.array(["1.1", "1.10", "02139", "7"])[np.arange(2000) % 4]
    network = fit(
        saved(pd.DataFrame({"x": codes, "y": 3 * (codes == "1.10") + NOISE})), model, types={"x": "categorical"}
    )
    assert set(network.sample()["x"]) == set(codes)
    assert means(network, "y", do={"x": ["02139", "1.1", "1.10", "7"]}) == pytest.approx([0, 0, 3, 0], abs=0.2)


def test_spellings_of_a_level_are_one_but_genotypes_are_not(caplog):
    rows = pd.DataFrame(
        {"x": np.resize(["north", "south", "north", "North"], 60), "y": np.resize(["AA", "Aa", "aa"], 60)}
    )
    network = fit(rows, epochs=1)
    assert [column.levels for column in network.columns.columns] == [("north", "south"), ("AA", "Aa", "aa")]
    assert "'north', 'North' are taken as one level" in caplog.text
    assert np.isfinite(network.log_prob(rows.assign(x="NORTH"))).all()


def test_an_order_of_words_is_kept(saved):
    order = ["low", "middle", "high"]
    rows = LINEAR.assign(y=pd.cut(LINEAR["y"], [-9, -1, 1, 9], labels=order))
    for network in (fit(rows), fit(saved(rows), "gaussian", types={"y": "ordinal:low:middle:high"})):
        assert network.sample()["y"].dtype == pd.CategoricalDtype(order, ordered=True)
        answer = network.query(given="y>=middle").query("node == 'y'")
        assert (answer["level"].tolist(), answer["probability"].iloc[0]) == (order, 0)


def test_timestamps_of_whole_days_stay_so():
    days = LINEAR.assign(x=1_699_920_000 + 86_400 * np.rint(200 * X))
    assert not (fit(days, epochs=1).sample()["x"] % 86_400).any()


def test_a_level_that_only_the_test_rows_have_is_refused():
    rows = LINEAR.assign(x=np.where(X > 0, "a", "b"))
    network = fit(rows, test=rows[:5].assign(x="c"), epochs=1)
    for question in ({"do": "x=c"}, {"given": "x=c"}, {"impute": rows[:1].assign(x="c", y=np.nan)}):
        with pytest.raises(InputError, match="no training row has the level 'c'"):
            network.query(**question)


@pytest.mark.parametrize(("code", "rows"), [(-999, 2), (-999, 400), (999, 30), (-99, 5), (12345, 3)])
def test_a_code_for_missing_is_named_however_many_rows_have_it(code, rows, caplog):
    fit(LINEAR.assign(x=np.where(np.arange(2000) < rows, code, 50 + 10 * X)), "gaussian")
    assert f"{code}, which {rows} rows have, lies" in caplog.text and "--na" in caplog.text


def test_copies_of_a_continuous_row_stay_in_one_part_and_discrete_rows_do_not():
    copies = fit(LINEAR[:200].loc[np.arange(200).repeat(5)], "gaussian", all_rows=False)
    assert copies.columns.kinds == {"x": "real", "y": "real"}
    assert (copies.test_rows.unique(dim=0, return_counts=True)[1] == 5).all()
    discrete = fit(LINEAR.round(), "gaussian", all_rows=False, types={"*": "integer"})
    assert discrete.metrics["n_test"] == 400


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_skewed_column_with_zeros_trains_and_keeps_its_mean(decimals):
    x = np.exp(3 + 2 * X).round(decimals)
    rows = pd.DataFrame({"x": np.where(x == x.min(), 0, x), "y": np.log1p(x) + NOISE / 3})
    network = fit(rows, blocks=None, epochs=100, all_rows=False)
    drawn = network.sample(20_000)
    assert network.metrics["skipped"] == 0
    assert ((drawn.mean() - rows.mean()).abs() < 0.1 * rows.std()).all()
    assert drawn["x"].max() < 10 * x.max()


@pytest.mark.parametrize("model", ["grf-markov", "gnf-a", "grf-plus"])
def test_an_odd_row_leaves_the_others_their_scores(model, caplog):
    rows = LINEAR.assign(x=np.exp(X))
    network = fit(rows, model, epochs=2, blocks=3)
    new = pd.DataFrame({"x": [1, 0, 2, 1, np.nan], "y": [0, 0, 1, 1e200, np.nan]})
    scores = network.log_prob(new)
    np.testing.assert_allclose(scores[[0, 2]], network.log_prob(new.loc[[0, 2]]), atol=1e-5)
    assert scores[[1, 3]].tolist() == [-np.inf, -np.inf] and np.isnan(scores[4])
    assert "2 rows are impossible" in caplog.text and "row 1, column 'x': 0.0 is not positive" in caplog.text


@pytest.mark.parametrize("model", ["gaussian", "grf-markov", "grf-plus", "rf"])
def test_a_row_with_empty_cells_is_scored_by_its_known_ones(model):
    network = fit(LINEAR.assign(y=X + NOISE / 10), model, **({} if model == "gaussian" else {"epochs": 5}))
    grid = pd.DataFrame({"x": np.arange(-8, 8, 0.005), "y": 1.5})
    integral = np.log(np.exp(network.log_prob(grid)).sum() * 0.005)
    rows = pd.DataFrame({"x": [np.nan, 0.3, np.nan], "y": [1.5, np.nan, 1.5]})
    scores = network.log_prob(rows)
    assert scores[0] == pytest.approx(integral, abs=0.1) and scores[2] == pytest.approx(scores[0], abs=1e-4)
    across = pd.DataFrame({"x": 0.3, "y": grid["x"]})
    assert scores[1] == pytest.approx(np.log(np.exp(network.log_prob(across)).sum() * 0.005), abs=0.05)


def test_a_table_with_no_whole_row_is_tested_on_its_known_cells():
    rows = LINEAR.assign(z=LINEAR["y"] + OTHER).mask(np.arange(2000)[:, None] % 3 == np.arange(3))
    network = fit(rows, graph=[*EDGE, ("y", "z")], all_rows=False)
    # The three pairs of columns have covariances with determinants of 2, 2 and 1.
    assert network.metrics["n_test"] == 400
    assert network.metrics["nll"] == pytest.approx(np.log(2 * np.pi * np.e) + np.log(2) / 3, abs=0.12)


AGES = pd.DataFrame({"age": np.rint(50 + 10 * X), "years": np.rint(30 + 10 * X + 3 * NOISE)})
AGES["risk"] = AGES["age"] / 10 + AGES["years"] / 5 + OTHER
CONFOUNDED = [("age", "risk"), ("years", "risk")]


@pytest.mark.parametrize("model", ["gaussian", "grf-markov", "grf-plus"])
def test_dependent_roots_keep_their_joint_distribution(model, tmp_path):
    network = fit(AGES, model, CONFOUNDED)
    drawn = network.sample(10_000)
    np.testing.assert_allclose(drawn.corr(), AGES.corr(), atol=0.03)
    assert (drawn["years"] > drawn["age"]).mean() < 0.001
    pd.testing.assert_frame_equal(bn.load(network.save(tmp_path / "run")).sample(10_000), drawn)


@pytest.mark.parametrize("model", ["gaussian", "grf-markov"])
def test_dependent_roots_inform_but_do_not_cause_each_other(model):
    network = fit(AGES, model, CONFOUNDED)
    for root, other, apart in (("age", "years", -20), ("years", "age", 20)):
        high = AGES[root].mean().round() + 10
        assert means(network, other, do={root: high}) == pytest.approx([AGES[other].mean()], abs=1)
        assert means(network, other, given={root: high}) == pytest.approx([high + apart], abs=1.5)
        assert means(network, root, do={root: high}, given=f"{other}>40") == [high]
    assert means(network, "risk", do="age=60", versus="age=50") == pytest.approx([1], abs=0.2)
    filled = network.query(impute=pd.DataFrame({"age": [70], "years": [np.nan], "risk": [np.nan]}))
    assert filled.loc[0, "years"] == pytest.approx(50, abs=2)


def test_roots_that_are_independent_or_that_a_structure_leaves_apart_are_not_linked():
    assert fit(AGES.assign(years=NOISE), "gaussian", CONFOUNDED).objective.roots is None
    assert fit(AGES, "gaussian", CONFOUNDED, structure="empty").objective.roots is None


MIXED = {
    "group": "categorical(5, 3, 2)",
    "a": "normal(0, 1)",
    "treated": "bernoulli(sigmoid(a - 0.5))",
    "visits": "poisson(exp(0.5 * a + 0.5 * treated))",
    "choice": "categorical(1, exp(a), exp(treated - a), 0.5)",
    "cost": "lognormal(0.1 * visits + sin(2 * group), 0.5)",
}


def test_discrete_distributions_have_a_truth_that_grf_markov_nears():
    graph = {"nodes": {name: {"dist": dist} for name, dist in MIXED.items()}}
    network = bn.fit(graph, all_rows=False, epochs=20)
    assert 0 < network.metrics["excess"] < 0.1
    rows = bn.simulate(graph, 20_000)
    assert rows["group"].value_counts(normalize=True).tolist() == pytest.approx([0.5, 0.3, 0.2], abs=0.015)
    summary = bn.score(network, rows, summary=True)
    assert summary["excess"].between(-0.005, 0.05).all() and summary["ks"].max() < 0.04


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"dist": "bernoulli(1.5)"}, "p must be from 0 to 1"),
        ({"dist": "categorical(1)"}, "write categorical"),
        ({"dist": "categorical(0, 0)"}, "nor all zero"),
        ({"dist": "poisson(-1)"}, "the rate must be"),
        ({"mixture": [{"dist": "poisson(1)"}, {"dist": "normal(0, 1)"}]}, "all discrete or all continuous"),
    ],
)
def test_a_discrete_distribution_is_checked(node, message):
    with pytest.raises(InputError, match=message):
        bn.simulate({"nodes": {"a": node}}, 5)
