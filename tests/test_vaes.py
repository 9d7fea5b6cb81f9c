import itertools

import numpy as np
import pytest
import torch
from test_contract import DAG, SPEC, shaken

import bnflow_cli
from bnflow_cli.data.batch import Batch
from bnflow_cli.errors import InputError
from bnflow_cli.graph.latent_variants import with_latent_structure
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.models.registry import MODELS
from bnflow_cli.studies.information import mutual_information
from bnflow_cli.training.objectives.autoencoding import Autoencoding, warmed_latents
from bnflow_cli.training.update import Update

FACTOR = {
    "nodes": {
        "used": {"latent": True, "dist": "normal(0, 1)"},
        "idle": {"latent": True, "dist": "normal(0, 1)"},
        **{name: {"linear": {"intercept": 0, "weights": {"used": 1}, "sd": 0.5}} for name in "abc"},
    }
}


def objective(model, dag=DAG, **options):
    torch.manual_seed(0)
    entry = MODELS[model]
    resolved = entry.resolve({"blocks": 2, "width": 12} | options)
    return shaken(Autoencoding(*entry.build(dag, resolved))).train()


@pytest.mark.parametrize("model, samples", [("siren-vae", 1), ("siren-vae", 8), ("siren-plus", 8)])
def test_dreg_has_the_plain_gradients_mean_and_less_variance(model, samples):
    run = bnflow_cli.train(SPEC, model, epochs=3, iw_samples=samples, blocks=2, width=12)
    trained = bnflow_cli.load(run)
    vae, rows = shaken(trained.objective, 0.01).train(), Batch(trained.test_rows[:200])
    encoder = sum(parameter.numel() for parameter in vae.encoder.parameters())
    torch.manual_seed(0)
    update, gradients = Update(vae), {}
    for vae.dreg in (False, True):
        gradients[vae.dreg] = torch.stack([update.gradient(rows)[1] for _ in range(250)])
    plain, dreg = gradients[False], gradients[True]
    errors = (plain.mean(0) - dreg.mean(0)) / ((plain.var(0) + dreg.var(0)) / len(plain) + 1e-12).sqrt()
    assert errors.abs().max() < 4.5
    assert dreg[:, :encoder].var(0).sum() < plain[:, :encoder].var(0).sum() / 2


def test_dreg_takes_exactly_the_path_through_z():
    """With one sample, the encoder's gradient is that of log q(z) - log p(z, x) with q's own parameters fixed."""
    dag = load_spec("tree").dag
    vae, x = objective("siren-plus", dag, dreg=True, warmup="none"), torch.randn(1, 1)
    weights = vae.encoder.flows[0].weights
    torch.manual_seed(1)
    (actual,) = torch.autograd.grad(vae.row_losses(Batch(x)).sum(), weights)
    torch.manual_seed(1)
    noise = vae.noise(x, None).requires_grad_()
    z, log_diag = vae.encoder(noise, x)
    jacobian = torch.autograd.functional.jacobian(lambda eps: vae.encoder(eps, x)[0], noise)[0, :, 0]
    (by_noise,) = torch.autograd.grad((-noise.square() / 2 - log_diag).sum(), noise, retain_graph=True)
    score = torch.linalg.solve(jacobian.T, by_noise[0])
    (expected,) = torch.autograd.grad(z[0] @ score - torch.cat(vae.joint_terms(z, x), dim=1).sum(), weights)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


def test_every_combination_of_cures_runs_and_trains_differently():
    figures = set()
    for samples, dreg, warmup in itertools.product((1, 4), (False, True), ("none", "all", "select")):
        settings = {"iw_samples": samples, "dreg": dreg, "warmup": warmup, "epochs": 6, "train_size": "2G"}
        row = bnflow_cli.train("arithmetic-circuit", "siren-vae", **settings, options={"nll_samples": 2}).iloc[0]
        assert (row["status"], row["n_train"]) == ("ok", 16)
        figures.add(row["nll"])
    assert len(figures) == 12


def test_warmup_phases_in_the_chosen_latents_alone():
    dag = load_spec("arithmetic-circuit").dag
    assert [n for n, on in zip(dag.latents, warmed_latents("select", dag), strict=True) if on] == [
        "z0",
        "z1",
        "z2",
        "z4",
    ]
    with pytest.raises(InputError, match="'x0' is not a latent"):
        warmed_latents("z0,x0", dag)
    vae = objective("siren-vae", warmup="z")
    assert vae.begin_warmup(updates_per_epoch=2, epochs=4) == 2
    vae.row_losses(Batch(torch.randn(3, 4)))
    assert vae.kl_weights.tolist() == [1, 0.25]


def test_warmup_lasts_the_stated_epochs_or_half_the_run():
    assert objective("siren-vae").begin_warmup(updates_per_epoch=100, epochs=None) == 20
    vae = objective("siren-vae", warmup_epochs=100)
    assert vae.begin_warmup(updates_per_epoch=100, epochs=None) == 100
    assert vae.begin_warmup(updates_per_epoch=100, epochs=60) == 30
    assert objective("siren-vae", warmup="none", warmup_epochs=100).begin_warmup(100, None) == 0


def test_siren_plus_discounts_only_latents_with_no_observed_child_and_only_in_training():
    dag, x = load_spec("arithmetic-circuit").dag, torch.randn(5, 2)
    losses = {}
    for weight, training in itertools.product((0.5, 1), (True, False)):
        vae = objective("siren-plus", dag, deep_kl=weight).train(training)
        losses[weight, training] = vae.row_losses(Batch(x)).sum().item()
        assert vae.final_weights.tolist() == [weight, weight, weight, 1, weight, 1]
    assert losses[0.5, False] == losses[1, False] and losses[0.5, True] != losses[1, True]


def test_a_vaes_structures():
    dag = load_spec("ecoli").dag
    full, random = (with_latent_structure(dag, name, 1) for name in ("full", "random"))
    assert len(full.edges) == 15 * 14 // 2 + 15 * 29
    assert len(random.edges) == 59 and set(random.edges) < set(full.edges) and random != dag


@pytest.mark.parametrize("model", ["siren-vae", "siren-plus"])
def test_samples_follow_the_models_own_density_when_observed_nodes_have_children(model):
    vae = objective(model).eval().vae
    latent_noise, noise = torch.randn(20, 2), torch.randn(20, 4)
    z, x = vae.generate(latent_noise, noise)
    mean, log_sd = vae.decode(z, x)
    torch.testing.assert_close((x - mean) / log_sd.exp(), noise, atol=1e-4, rtol=0)
    torch.testing.assert_close(vae.prior(z, x)[0], latent_noise, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def factor_run(tmp_path_factory):
    return bnflow_cli.train(FACTOR, "siren-plus", epochs=50, blocks=1, results=tmp_path_factory.mktemp("factor"))


def test_activity_tells_a_used_latent_from_an_idle_one(factor_run):
    table = bnflow_cli.latents(factor_run).set_index("node")
    assert table["inactive"].to_dict() == {"idle": True, "used": False}
    assert factor_run.loc[0, "inactive"] == 1
    assert table["true_explained"].tolist() == pytest.approx([0, 12 / 13])
    assert table["explained"].tolist() == pytest.approx([0, 12 / 13], abs=0.01)
    assert abs(factor_run.loc[0, "excess"]) < 0.02


def test_posterior_means_follow_the_true_latent_row_by_row(factor_run):
    rows = bnflow_cli.simulate(FACTOR, 300, seed=9).assign(id=range(300))
    rows.loc[4, "a"] = np.nan
    table = bnflow_cli.latents(factor_run, data=rows, keep="id")
    assert table["id"].tolist() == list(range(300))
    assert table["used_mean"].isna().tolist() == [k == 4 for k in range(300)]
    assert abs(table["used_mean"].corr(rows["used"])) > 0.94


def test_mutual_information_finds_the_latent_that_was_learned(factor_run):
    table = bnflow_cli.latents(factor_run, mi=True).set_index(["pair", "node", "other"])["mi"]
    assert table["true latent, inferred latent", "used", "used"] > 0.8
    assert table["true latent, inferred latent", "idle", "used"] < 0.02
    assert table["sampled latent, sampled observed", "used", "a"] == pytest.approx(np.log(5) / 2, abs=0.08)


def test_mine_matches_the_gaussian_closed_form_and_sees_past_correlation():
    torch.manual_seed(0)
    a, correlations = torch.randn(10_000, 1), torch.tensor([0.0, 0.5, -0.9, 0.99])
    b = correlations * a + (1 - correlations**2).sqrt() * torch.randn(10_000, 4)
    found = mutual_information(a, torch.cat([b, a.square() + 0.5 * torch.randn_like(a)], dim=1))[0]
    assert found[:4].tolist() == pytest.approx((-(1 - correlations**2).log() / 2).tolist(), abs=0.03, rel=0.05)
    assert found[4] > 0.6
