"""Masks, budgets, the spectral bound, schedules and divergence."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bnflow_cli
from bnflow_cli.data.batch import Batch
from bnflow_cli.graph.spec import load_spec, spec_from_dict
from bnflow_cli.kernels import reference
from bnflow_cli.models.mlp import masked_mlp, mlp_size
from bnflow_cli.models.normalizers import Monotonic, Spline, clenshaw_curtis
from bnflow_cli.models.registry import MODELS
from bnflow_cli.models.stack import graph_units
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.training.dataset import prepare
from bnflow_cli.training.loop import mean_loss
from bnflow_cli.training.objectives.inference import first_beta
from bnflow_cli.training.schedules import TrainingPlateau
from bnflow_cli.training.settings import make_settings
from bnflow_cli.training.tasks import build_objective
from bnflow_cli.training.update import Update
from conftest import random_wiring

PAIRS = {
    "nodes": {
        name: {"dist": formula}
        for k in range(4)
        for name, formula in ((f"a{k}", "laplace(0, 1)"), (f"b{k}", f"normal(tanh(a{k}), {0.05 * (k + 1)})"))
    }
}


def size(flow):
    return sum(parameter.numel() for parameter in flow.parameters())


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 9), st.integers(0, 20), st.integers(0, 3), st.integers(1, 40), st.integers(0, 99))
def test_every_edge_has_a_path_and_no_other_pair_has(nodes, edges, context, width, seed):
    wiring = random_wiring(nodes, edges, context, seed)
    units = graph_units(wiring, width)
    paths = {(source, target) for unit in units for source in unit.reads for target in unit.writes}
    assert paths == {(source, node) for node, parents in enumerate(wiring.parents) for source in (node, *parents)}
    assert len(units) == max(width, nodes + sum(map(bool, wiring.parents)))
    for depth in (1, 3):
        network = masked_mlp(nodes + context, wiring.parents, width, "elu", "reference", depth)
        assert size(network) == mlp_size(wiring.parents, width, depth)


@pytest.mark.parametrize("model", [name for name, entry in MODELS.items() if "budget" in entry.options])
@pytest.mark.parametrize("graph", ["tree", "ecoli"])
def test_budgets_are_kept_and_mostly_used(model, graph):
    dag, entry = load_spec(graph).dag, MODELS[model]
    for budget in (5_000, 15_000):
        asked = entry.resolve({"budget": budget})
        flow, sized = entry.build(Wiring.of(dag, dag.nodes), asked)
        assert budget / 4 < size(flow) <= budget
        assert asked == entry.resolve({"budget": budget}) != sized
        assert size(entry.build(Wiring.of(dag, dag.nodes), sized)[0]) == size(flow)


def test_a_graph_too_large_for_the_budget_goes_over_it_and_says_so(caplog):
    run = bnflow_cli.train("arth", "grf", budget=300, epochs=1, train_size=100)
    assert run.loc[0, "params"] > 300
    assert "over the budget of 300" in caplog.text


@pytest.mark.parametrize("graph", ["arithmetic-circuit", PAIRS], ids=["connected", "disconnected"])
def test_the_spectral_bound_holds_after_training(graph):
    model = bnflow_cli.load(bnflow_cli.train(graph, "grf", epochs=20, options={"lipschitz": 0.9}))
    flow = model.objective.flow
    blocks = reference.blocks(flow.layout, flow.weights.double(), flow.vectors.double(), None)
    norms = torch.stack([torch.linalg.svdvals(matrix)[0] for block in blocks for matrix in (block.into, block.out)])
    assert norms.max().item() == pytest.approx(0.9, abs=1e-5)


def test_power_iteration_keeps_up_on_a_disconnected_graph():
    """Through a long epoch, with no exact norm to correct it."""
    model = bnflow_cli.load(bnflow_cli.train(PAIRS, "grf", epochs=1))
    objective, rows = model.objective.train(), Batch(model.test_rows)
    update = Update(objective)
    for rate in torch.linspace(0.01, 0, 3000):
        update(rows[torch.randint(len(rows), (100,))], rate)
    with torch.no_grad():
        estimated, exact = objective.row_losses(rows).mean(), objective.eval().row_losses(rows).mean()
    assert abs(exact - estimated) < 0.1


def test_deep_blocks_are_bounded_too():
    run = bnflow_cli.train(PAIRS, "grf", epochs=1, blocks=2, options={"hidden_layers": 2, "lipschitz": 0.5})
    blocks = bnflow_cli.load(run).objective.flow.blocks()
    norms = [torch.linalg.svdvals(matrix)[0].item() for block in blocks for matrix in block.matrices]
    assert max(norms) == pytest.approx(0.5, abs=1e-5)


def test_grf_learns_what_a_gaussian_cannot():
    grf, gaussian = bnflow_cli.train("tree", "grf", epochs=30), bnflow_cli.train("tree", "gaussian")
    assert grf.loc[0, "test_id"] == gaussian.loc[0, "test_id"]
    assert 0 < grf.loc[0, "excess"] < 0.25 < 0.6 < gaussian.loc[0, "excess"]


def test_the_gaussian_is_exact_on_a_linear_network():
    row = bnflow_cli.train("ecoli", "gaussian").iloc[0]
    assert row["params"] == 59 + 2 * 44
    assert abs(row["excess"]) < 0.02


def test_units_move_the_nll_by_their_jacobian_alone():
    rows = bnflow_cli.simulate(PAIRS, 500)
    graph = {"nodes": {"a0": {}, "b0": {"parents": ["a0"]}}}
    plain, scaled = (bnflow_cli.train(graph, "grf", data=rows * unit + 7 * unit, epochs=2) for unit in (1, 1e6))
    assert scaled.loc[0, "nll"] - plain.loc[0, "nll"] == pytest.approx(2 * np.log(1e6), abs=1e-3)
    assert scaled.loc[0, "nll_z"] == pytest.approx(plain.loc[0, "nll_z"], abs=1e-3)


def test_plateau_cuts_the_rate_tenfold_down_to_a_millionth_and_keeps_the_best_weights():
    run = bnflow_cli.train("tree", "grf", schedule="plateau", patience=2, train_size=200, blocks=2)
    history = pd.read_csv(f"{run.loc[0, 'run']}/history.csv")
    assert history["lr"].unique() == pytest.approx([1e-2, 1e-3, 1e-4, 1e-5])
    assert run.loc[0, "val_loss"] == pytest.approx(history["val_loss"].min(), abs=1e-5)
    assert history["val_loss"].iloc[-1] > history["val_loss"].min()


def test_training_plateau_heeds_the_training_loss_alone():
    schedule = TrainingPlateau(0.01, None, patience=2)
    rates = []
    for loss in (5, 4, 3, 2.9999, 2.9998, 2):
        assert schedule.goes_on(100, loss)
        rates.append(schedule.rate)
    assert rates == pytest.approx([0.01] * 4 + [0.001] * 2)


@pytest.mark.parametrize("model, ramp, share", [("grf", 4, 0.25), ("gnf-a", None, 0.001), ("gnf-a", 0, 1)])
def test_a_stated_ramp_replaces_the_models_own(model, ramp, share):
    row = bnflow_cli.train("tree", model, blocks=2, epochs=1, train_size=100, lr=0.001, ramp=ramp).iloc[0]
    assert pd.read_csv(f"{row['run']}/history.csv").loc[0, "lr"] == pytest.approx(0.001 * share)


def test_training_leaves_the_callers_random_numbers_alone():
    torch.manual_seed(1)
    expected = torch.rand(3)
    torch.manual_seed(1)
    bnflow_cli.sample(bnflow_cli.train("tree", "grf", epochs=1, train_size=100), 5)
    assert torch.equal(torch.rand(3), expected)


@pytest.mark.parametrize("model", ["grf", "grf-plus", "gnf-a", "sccnf", "siren-vae"])
def test_a_run_that_diverges_fails_and_gives_no_figures(model, caplog):
    row = bnflow_cli.train("tree", model, lr=1e4, epochs=4, train_size=1000).iloc[0]
    assert row["status"] == "failed"
    assert row[["nll", "val_loss", "excess"]].isna().all()
    assert "lower --lr" in caplog.text


def test_clenshaw_curtis_is_exact_for_polynomials():
    points, weights = clenshaw_curtis(8, torch.float64, torch.device("cpu"))
    assert [(weights @ points**k).item() for k in range(9)] == pytest.approx([1 / (k + 1) for k in range(9)])


def test_the_monotonic_integral_settles_far_from_zero():
    torch.manual_seed(0)
    normalizer, c = Monotonic().double(), torch.randn(1, 1, 9, dtype=torch.float64)
    normalizer.from_point.data *= 8
    grid = torch.linspace(0, 86, 200_001, dtype=torch.float64)[:, None]
    with torch.no_grad():
        exact = c[0, 0, 0] + torch.trapezoid(normalizer(grid, c.expand(len(grid), 1, 9))[1].exp()[:, 0], grid[:, 0])
        coarse, settled = normalizer(grid[-1:], c)[0].item(), normalizer.eval()(grid[-1:], c)[0].item()
    assert abs(settled - exact) < 1e-4 * abs(exact) < abs(coarse - exact)


def test_the_spline_gives_a_far_value_a_usable_density():
    spline, x = Spline(), torch.tensor([[86.0], [-1e4]])
    c = torch.zeros(2, 1, spline.conditions)
    y, log_slope = spline(x, c)
    assert (y.square() / 2 - log_slope).max() < 100
    torch.testing.assert_close(spline.inverse(y, c), x, rtol=1e-4, atol=0)


def test_the_roulette_estimate_and_its_gradient_are_unbiased():
    torch.manual_seed(0)
    entry = MODELS["rf"]
    flow, _ = entry.build(Wiring(((),) * 3), entry.resolve({"blocks": 1, "width": 6, "lipschitz": 0.8}))
    flow.blocks.layers[1].values.data *= 30
    x, weights = torch.randn(20, 3), flow.blocks.layers[1].values

    def value_and_gradient():
        log_det = flow(x)[1].sum(1).mean()
        return torch.cat([log_det[None], torch.autograd.grad(log_det, weights)[0][0]]).detach()

    flow.eval()
    exact = value_and_gradient()
    flow.train()
    estimate = torch.stack([value_and_gradient() for _ in range(600)]).mean(0)
    assert (estimate - exact).norm() < 0.1 * exact.norm()


def test_inference_nears_the_true_evidence_of_a_linear_network():
    row = bnflow_cli.train("ecoli", "grf", task="inference", epochs=15).iloc[0]
    assert row["oracle"] == pytest.approx(35.011, abs=0.25)
    assert 0 < row["excess"] < 0.15
    assert np.isnan(row["nll"])


def test_tempering_keeps_a_deep_flow_out_of_a_false_mode():
    """z0 * z1 is also fitted with both signs flipped, but z0's prior is laplace(5, 1)."""
    shares = {}
    for tempering in (0, None):
        run = bnflow_cli.train("arithmetic-circuit", "grf", task="inference", blocks=27, epochs=12, tempering=tempering)
        means = bnflow_cli.latents(run, data=bnflow_cli.simulate("arithmetic-circuit", 200))
        shares[tempering] = (means["z0_mean"] < 0).mean()
    assert shares[0] > 0.9
    assert shares[None] < 0.02


def test_tempering_ends_on_the_true_density_and_never_touches_validation():
    spec = load_spec("arithmetic-circuit")
    settings = make_settings("grf", {"blocks": 3}, {"task": "inference"})
    data = prepare(spec, settings)
    objective, _ = build_objective(settings, spec, spec.dag, data.columns)
    rows = Batch(torch.from_numpy(data.parts["train"].rows[:50]))
    untempered = mean_loss(objective, rows)
    assert objective.begin_warmup(updates_per_epoch=100, epochs=None) == 20
    assert objective.begin_warmup(updates_per_epoch=2, epochs=8) == 2
    assert mean_loss(objective, rows) == untempered
    betas = []
    for _ in range(5):
        Update(objective.train()).gradient(rows)
        betas.append(objective.beta.item())
    assert betas == pytest.approx([first_beta(spec) ** power for power in (0.75, 0.5, 0.25, 0, 0)], rel=1e-4)


def test_tempering_starts_lower_where_the_links_are_tighter():
    def linked(sd):
        return spec_from_dict(
            {"nodes": {"z": {"latent": True, "dist": "normal(0, 1)"}, "x": {"dist": f"normal(z, {sd})"}}}
        )

    assert first_beta(linked(10)) == 1
    assert first_beta(linked(0.01)) == pytest.approx(first_beta(linked(0.1)) / 100, rel=0.05)
    with pytest.raises(bnflow_cli.InputError, match="only --task inference"):
        bnflow_cli.train("tree", "grf", tempering=100)


def test_inference_gives_a_nonlinear_spec_the_same_evidence_as_its_linear_twin():
    """A formula hides the linearity, and so takes the general path through the true density."""
    latent = {"z": {"latent": True, "dist": "normal(3, 2)"}}
    linear = {"nodes": latent | {"x": {"linear": {"intercept": 1, "weights": {"z": 5}, "sd": 4}}}}
    formula = {"nodes": latent | {"x": {"dist": "normal(1 + 5 * z, 4)"}}}
    known, unknown = (
        bnflow_cli.train(graph, "gnf-a", task="inference", epochs=3).iloc[0] for graph in (linear, formula)
    )
    assert np.isnan(unknown["oracle"])
    assert unknown["neg_elbo"] == pytest.approx(known["oracle"], abs=0.01)


def test_a_categorys_codes_are_only_labels_and_a_mass_is_not_ranked_with_a_density():
    rows = pd.DataFrame({"a": np.random.default_rng(0).integers(3, size=300)})
    graph = {"nodes": {"a": {}}}
    plain, coded = (bnflow_cli.train(graph, "gaussian", data=table).iloc[0] for table in (rows, 10**rows))
    assert plain["nll_z"] == plain["nll"] == pytest.approx(coded["nll_z"], abs=1e-3)
    assert bnflow_cli.train(graph, "gaussian", data=rows, types={"a": "real"}).loc[0, "test_id"] != plain["test_id"]


def test_one_update_is_not_a_divergence():
    assert set(bnflow_cli.train(PAIRS, "grf-plus", train_size=80, epochs=1, seed="0:2")["status"]) == {"ok"}


@pytest.mark.parametrize("model", ["grf-plus", "grf-markov"])
def test_a_map_with_flat_tails_goes_on_as_a_line_and_its_samples_agree_with_its_scores(model):
    graph = {"nodes": {"a": {"dist": "normal(0, 1)"}, "b": {"dist": "normal(a, 1)"}}}
    network = bnflow_cli.load(bnflow_cli.train(graph, model, epochs=1, blocks=1))
    flow = network.objective.flow
    stack = getattr(flow, "stack", flow)
    stack.weights.data[0, stack.layout.tables.scale] -= 2
    assert flow.inverse(torch.full((1, 2), 4.0))[0, 0] > 20
    rows = network.sample(20_000)
    assert rows["a"].abs().max() < 15
    grid = pd.merge(*(pd.DataFrame({name: np.arange(-19.95, 20, 0.1)}) for name in "ab"), how="cross")
    masses = np.exp(network.log_prob(grid)) / 100
    assert masses.sum() == pytest.approx(1, abs=0.02)
    for event in ("a > 6", "a < -3", "a > 6 and b > 5"):
        assert rows.eval(event).mean() == pytest.approx(masses[grid.eval(event)].sum(), abs=0.015)


@pytest.mark.parametrize("model", ["gnf-a", "gnf-s"])
def test_a_far_parent_cannot_blow_up_a_deep_gnf_unless_its_tails_are_left_as_learned(model):
    graph = {"nodes": {"a": {"dist": "normal(0, 1)"}, "b": {"dist": "normal(a, 1)"}}}
    rows = pd.DataFrame({"a": [1.0, 20.0, 40.0], "b": 0.0})
    terms = {}
    for tails in ("straight", "learned"):
        run = bnflow_cli.train(graph, model, epochs=5, blocks=2, options={"tails": tails})
        terms[tails] = bnflow_cli.score(run, rows, by_node=True)["log_prob_b"]
    assert terms["straight"][0] == terms["learned"][0]
    assert terms["straight"][1] == terms["straight"][2] > terms["learned"][2]


def test_a_deep_affine_flow_survives_its_first_updates():
    runs = bnflow_cli.train("arithmetic-circuit", "gnf-a", budget="large", epochs=1, train_size=2000, seed="0:2")
    assert runs[["status", "skipped"]].to_numpy().tolist() == [["ok", 0]] * 3
