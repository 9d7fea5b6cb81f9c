import numpy as np
import pandas as pd
import pytest
import torch

import bnflow_cli
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import load_spec


def linear(sd=1.0, **weights):
    return {"linear": {"intercept": 1, "weights": weights, "sd": sd}}


# c confounds t and y. do(t) moves y by 1 for each unit, and seeing t by 1 + 2 * 1.5 / 3.25.
CONFOUNDED = {"nodes": {"c": linear(), "t": linear(c=1.5), "y": linear(c=2, t=1), "w": linear(y=-0.5)}}
MEAN = pd.Series({"c": 1, "t": 2.5, "y": 5.5, "w": -1.75})


def table(run, **question):
    return bnflow_cli.query(run, **question).set_index("node")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("queries")


@pytest.fixture(scope="module", params=["gaussian", "grf-markov", "gnf-a", "gnf-s", "gnf-m"])
def confounded(request, store):
    settings = {"gaussian": {}, "grf-markov": {"epochs": 15}}.get(request.param, {"blocks": 1, "epochs": 5})
    return bnflow_cli.train(CONFOUNDED, request.param, results=store, **settings)


@pytest.fixture(scope="module")
def gaussian(store):
    return bnflow_cli.train(CONFOUNDED, "gaussian", results=store)


def test_doing_and_seeing_match_their_closed_forms_and_differ(confounded):
    done, seen = table(confounded, do="t=4"), table(confounded, given="t=4")
    assert done.loc["y", ["mean", "sd"]].tolist() == pytest.approx([7, 5**0.5], abs=0.1 * 5**0.5)
    assert done.loc["c", "mean"] == pytest.approx(1, abs=0.1)
    assert done.loc["t", ["mean", "sd"]].tolist() == [4, 0]
    sd = (1 + 4 / 3.25) ** 0.5
    assert seen.loc["y", ["mean", "sd"]].tolist() == pytest.approx([7 + 1.5 * 3 / 3.25, sd], abs=0.1 * sd)
    assert seen.loc["y", "q95"] - seen.loc["y", "q05"] == pytest.approx(2 * 1.645 * sd, rel=0.1)


def test_counterfactuals_match_the_closed_form(confounded):
    rows = bnflow_cli.simulate(CONFOUNDED, 200, seed=3)
    answer = bnflow_cli.query(confounded, counterfactual=rows, do={"t": 3})
    assert answer["c"].tolist() == rows["c"].tolist()
    assert (answer["y"] - (rows["y"] + 3 - rows["t"])).abs().median() < 0.1
    assert (answer["w"] - (rows["w"] - (3 - rows["t"]) / 2)).abs().median() < 0.1


def test_evidence_applies_after_the_intervention(gaussian):
    # Under do(t = 4), y - 7 = 2 (c - 1) + noise.
    assert table(gaussian, do="t=4", given="y=9").loc["c", "mean"] == pytest.approx(1 + 2 * 2 / 5, abs=0.04)


def test_inequalities_reach_into_the_tail(gaussian):
    assert table(gaussian, given="c>1").loc["c", "mean"] == pytest.approx(1 + (2 / np.pi) ** 0.5, abs=0.04)
    draws = bnflow_cli.query(gaussian, given=["c>6", "c<=6.5"], draws=True, n=500)
    assert len(draws) == 500 and draws["c"].between(6, 6.5).all()


def test_a_dose_response_and_its_paired_effect(gaussian):
    effect = bnflow_cli.query(gaussian, do="t=0:3:1.5", versus="t=0").query("node == 'y'")
    assert effect["do_t"].tolist() == [0, 1.5, 3]
    assert effect["mean"].tolist() == pytest.approx([0, 1.5, 3], abs=0.08)
    assert effect["sd"].max() < 1e-4


def test_the_stated_error_covers_the_spread_over_seeds(gaussian):
    answers = pd.DataFrame(table(gaussian, given="w=-5", n=2000, seed=seed).loc["c"] for seed in range(25))
    assert 0.5 < answers["mean"].std() / answers["mc_se"].mean() < 1.4


def test_all_of_ecolis_observed_nodes_as_evidence(store):
    spec, row = load_spec("ecoli"), bnflow_cli.simulate("ecoli", 1, seed=4).iloc[0]
    answer = table(
        bnflow_cli.train(spec, "gaussian", results=store), given=row[list(spec.dag.observed)].to_dict(), n=2000
    )
    system, latent = linear_system(spec), np.isin(spec.dag.nodes, spec.dag.latents)
    gain = system.covariance[latent][:, ~latent] @ np.linalg.inv(system.covariance[~latent][:, ~latent])
    mean = system.mean[latent] + gain @ (row.to_numpy() - system.mean)[~latent]
    sd = np.sqrt((system.covariance[latent][:, latent] - gain @ system.covariance[~latent][:, latent]).diagonal())
    assert np.abs((answer.loc[list(spec.dag.latents), "mean"] - mean) / sd).max() < 0.2
    assert answer["ess"].min() > 600


def test_hopeless_evidence_fails_clearly_and_far_values_are_pointed_out(gaussian, caplog):
    with pytest.raises(RunFailed, match="effective sample size"):
        bnflow_cli.query(gaussian, given="c>1e6", n=200)
    assert "outside the training range of 'c'" in caplog.text


@pytest.mark.parametrize(
    "question, message",
    [
        ({"do": "tt=1"}, "no node 'tt'. Did you mean 't'"),
        ({"do": "t>1"}, "only = goes here"),
        ({"do": "t=high"}, "finite number"),
        ({"do": ["t=1", "t=2"]}, "set twice"),
        ({"given": "t=1,5"}, "expected one value"),
        ({"do": "t=1", "given": "t=2"}, "already fixed"),
        ({"given": ["t>2", "t<1"]}, "no value of 't'"),
        ({"do": "t=1", "versus": "c=1"}, "needs a --do"),
        ({"counterfactual": MEAN.to_frame().T}, "needs a --do"),
    ],
)
def test_bad_questions(gaussian, question, message):
    with pytest.raises(InputError, match=message):
        bnflow_cli.query(gaussian, **question)


@pytest.mark.parametrize("model, settings", [("grf", {}), ("gnf-a", {"blocks": 2}), ("rf", {})])
def test_a_model_that_does_not_factorise_is_refused(model, settings):
    with pytest.raises(InputError, match=r"cannot answer queries: .* grf-markov"):
        bnflow_cli.query(bnflow_cli.train(CONFOUNDED, model, epochs=1, train_size=100, **settings), do="t=1")


def test_imputation_gives_the_conditional_and_leaves_known_cells_alone(gaussian):
    rows = pd.DataFrame([MEAN + 0.1, MEAN, MEAN]).assign(id=["007", "b", "c"])
    rows.loc[1, "w"] = rows.loc[2, ["c", "t", "y", "w"]] = np.nan
    rows.loc[1, "y"] = 7.5
    filled = bnflow_cli.query(gaussian, impute=rows, keep="id", n=4000)
    assert filled.loc[0, ["id", *MEAN.index, "w_sd"]].tolist() == ["007", *(MEAN + 0.1), 0]
    assert filled.loc[1, ["y", "w", "w_sd"]].tolist() == pytest.approx([7.5, -2.75, 1], abs=0.07)
    assert filled.loc[2, "c_sd"] == pytest.approx(1, abs=0.05)
    copies = bnflow_cli.query(gaussian, impute=rows, draws=True, n=5)
    assert copies.groupby("row")["w"].nunique().tolist() == [1, 5, 5]


def test_interventions_and_counterfactuals_match_the_true_arithmetic_circuit(store):
    run, generator = (
        bnflow_cli.train("arithmetic-circuit", "grf-markov", epochs=60, results=store),
        np.random.default_rng(0),
    )
    z0, noise = generator.laplace(5, 1, 200_000), generator.normal(size=(3, 200_000))
    z3 = z0 * -1.5 + 0.1 * noise[0]
    truth = {"z3": z3, "z2": np.tanh(z0 - 4.3) + 0.1 * noise[1], "z5": np.tanh(z3 + 7 + 2 * noise[2])}
    answer = table(run, do="z1=-1.5")
    for node, values in truth.items():
        assert answer.loc[node, ["mean", "sd"]].tolist() == pytest.approx(
            [values.mean(), values.std()], abs=0.1 * values.std()
        )
    rows = bnflow_cli.simulate("arithmetic-circuit", 500, seed=2)
    other = bnflow_cli.query(run, counterfactual=rows, do="z1=-1.5")
    moved = rows["z0"] * (-1.5 - rows["z1"])
    z5 = rows["z5"] - np.tanh(rows["z3"] + rows["z4"]) + np.tanh(rows["z3"] + moved + rows["z4"])
    for node, values in {"x0": rows["x0"] + moved, "z5": z5}.items():
        assert (other[node] - values).abs().mean() < 0.1 * values.std()


def test_gaps_that_depend_on_the_outcome_do_not_bias_the_effect():
    rows = bnflow_cli.simulate(CONFOUNDED, 6000, seed=1)
    rows.loc[rows["y"] > rows["y"].quantile(2 / 3), "c"] = np.nan
    graph = {"nodes": {"c": {}, "t": {"parents": ["c"]}, "y": {"parents": ["c", "t"]}}}
    rows["c"] = rows["c"].fillna(bnflow_cli.simulate(CONFOUNDED, 6000, seed=1)["c"].where(np.arange(6000) % 10 == 0))
    kept, dropped = (
        bnflow_cli.train(graph, "grf-markov", data=rows, epochs=60),
        bnflow_cli.train(graph, "gaussian", data=rows),
    )
    assert kept.loc[0, "n_train"] == 4200 > dropped.loc[0, "n_train"]
    assert table(kept, do="t=2.5").loc["y", "mean"] == pytest.approx(5.5, abs=0.1 * 5**0.5)
    assert table(dropped, do="t=2.5").loc["y", "mean"] < 5.5 - 0.2 * 5**0.5


@pytest.fixture(scope="module")
def mixed(store):
    generator, count = np.random.default_rng(0), 4000
    soil, rain = generator.choice(["clay", "loam", "sand"], count, p=[0.5, 0.3, 0.2]), generator.normal(size=count)
    crop = rain + 2 * (soil == "loam") + 0.5 * generator.normal(size=count)
    rows = pd.DataFrame(
        {"soil": soil, "rain": rain, "crop": crop, "pest": 7 * (generator.logistic(size=count) < 2 * rain)}
    )
    rows.loc[::7, "soil"] = None
    graph = {"nodes": {"soil": {}, "rain": {}, "crop": {"parents": ["soil", "rain"]}, "pest": {"parents": ["rain"]}}}
    return bnflow_cli.train(graph, "grf-markov", data=rows, epochs=40, results=store), rows, graph


def test_categorical_parents_and_children(mixed):
    run, rows, _ = mixed
    answer = bnflow_cli.query(run, do=["soil=loam", "rain=1"]).set_index(["node", "level"])
    # The share among the 400 training rows near that rain has a standard error of 0.018.
    assert answer.loc[("pest", "7"), "probability"] == pytest.approx(1 / (1 + np.exp(-2)), abs=3 * 0.018)
    assert answer.loc["crop", "mean"].item() == pytest.approx(3, abs=0.1)
    seen = bnflow_cli.query(run, given=["crop=2", "rain=0"]).set_index(["node", "level"])
    assert seen.loc[("soil", "loam"), "probability"] > 0.95
    shares = bnflow_cli.sample(run, 5000)["soil"].value_counts(normalize=True).sort_index()
    assert shares.tolist() == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    gaps = rows[rows["soil"].isna() & (rows["crop"] - rows["rain"] > 1.8)].head(20)
    assert set(bnflow_cli.query(run, impute=gaps)["soil"]) == {"loam"}
    assert bnflow_cli.invert(run)["converged"].tolist() == [100]


def test_the_masses_of_a_categorical_nodes_levels_sum_to_one(mixed):
    run, rows, _ = mixed
    scored = bnflow_cli.score(run, pd.concat([rows[1:2].assign(pest=level) for level in (0, 7)]), by_node=True)
    assert np.exp(scored["log_prob_pest"]).sum() == pytest.approx(1, abs=1e-5)
    assert scored.filter(like="log_prob_").sum(axis=1).tolist() == pytest.approx(scored["log_prob"].tolist())


def test_a_counterfactual_gives_the_chances_of_a_level_and_other_models_refuse_text(mixed):
    run, rows, graph = mixed
    chances = bnflow_cli.query(run, counterfactual=rows.dropna()[:50], do="rain=0").filter(like="pest_probability_")
    np.testing.assert_allclose(chances.sum(axis="columns"), 1)
    assert set(bnflow_cli.query(run, counterfactual=rows.dropna()[:5], do="soil=sand")["soil"]) == {"sand"}
    with pytest.raises(InputError, match="grf-markov"):
        bnflow_cli.train(graph, "grf", data=rows)


def test_a_markov_term_has_no_gradient_outside_its_family():
    model = bnflow_cli.load(bnflow_cli.train("ecoli", "grf-markov", epochs=1))
    flow = model.objective.flow
    jacobian = torch.autograd.functional.jacobian(flow.log_prob, model.test_rows[:1])[0, :, 0]
    assert torch.equal(jacobian != 0, flow.wiring.adjacency() | torch.eye(44, dtype=torch.bool))


def test_the_summary_names_a_missing_parent():
    rows = bnflow_cli.simulate(CONFOUNDED, 3000)
    graph = {"nodes": {"c": {}, "t": {"parents": ["c"]}, "y": {"parents": ["t"]}, "w": {"parents": ["y"]}}}
    summary = bnflow_cli.score(bnflow_cli.train(graph, "gaussian", data=rows), rows, summary=True).set_index("node")
    assert summary["suspect"].dropna().to_dict() == {"y": "c"}
    assert summary["ks"].max() < 0.03


@pytest.mark.parametrize(
    "model, settings",
    [
        ("gaussian", {}),
        ("gnf-a", {"blocks": 1, "epochs": 20}),
        ("grf-markov", {"epochs": 20, "types": {"t": "integer"}}),
    ],
)
def test_the_effect_of_a_rare_binary_treatment_is_not_shrunk(model, settings):
    generator = np.random.default_rng(0)
    c, noise = generator.normal(size=(2, 6000))
    t = generator.logistic(size=6000) + c > 2
    graph = {"nodes": {"c": {}, "t": {"parents": ["c"]}, "y": {"parents": ["c", "t"]}}}
    run = bnflow_cli.train(
        graph, model, data=pd.DataFrame({"c": c, "t": 1000 + t, "y": 2 * t + c + noise / 2}), **settings
    )
    assert table(run, do="t=1001", versus="t=1000").loc["y", "mean"] == pytest.approx(2, abs=0.1)
