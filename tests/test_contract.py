"""What every registered model must do. A new entry is covered without an edit here.

pytest tests/test_contract.py --plugin my_model.py -k my-model
"""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

import bnflow_cli
from bnflow_cli.data.batch import Batch
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.inputs import as_spec
from bnflow_cli.graph.spec import spec_from_dict
from bnflow_cli.models.flow import Factorised, Identity
from bnflow_cli.models.registry import all_models
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.training.dataset import prepare
from bnflow_cli.training.settings import make_settings
from bnflow_cli.training.slopes import SlopeCache
from bnflow_cli.training.tasks import build_objective
from bnflow_cli.training.update import Update
from conftest import random_wiring

SMALL = {"blocks": 2, "width": 14, "tolerance": 1e-6}
# Two latents, and an observed node that is a parent of a latent and of another observed node. The names are not
# in topological order.
DAG = Dag({"c": (), "z": ("c",), "y": ("z",), "a": ("y", "z"), "b": ("a", "y"), "d": ("z",)}, frozenset("yz"))
SPEC = {
    "nodes": {
        node: {
            "latent": node in DAG.latent,
            "linear": {"intercept": 3, "weights": dict.fromkeys(parents, 0.8), "sd": 2},
        }
        for node, parents in DAG.parents.items()
    }
}
FAR = {"nodes": {"z": {"dist": "laplace(1e10, 1)", "latent": True}, "x": {"dist": "normal(z, 1)"}}}


def small(entry, **changes):
    return {name: value for name, value in (SMALL | changes).items() if name in entry.options}


def variants(entry):
    yield entry.name, entry, small(entry)
    for option, value in (("blocks", 1), ("hidden_layers", 3)):
        if option in entry.options and not entry.latent:
            yield f"{entry.name}, {option} {value}", entry, small(entry, **{option: value})


def flow_cases():
    for entry in all_models().values():
        for label, _, options in variants(entry):
            roles = ("encoder", "prior") if entry.latent else entry.tasks
            yield from (pytest.param((entry, options, role), id=f"{label}, {role}") for role in roles)


def shaken(module, size=0.15):
    """Away from the near-identity that flows start as, where little can go wrong."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += size * torch.randn_like(parameter)
    return module.train().eval()


def make_flow(entry, options, role, backend=None, wiring=None):
    torch.manual_seed(0)
    resolved = entry.resolve(options, backend)
    if entry.latent:
        return shaken(getattr(entry.build(DAG, resolved)[0], role))
    return shaken(entry.build(wiring or random_wiring(6, 6, context=2 * (role == "inference"), seed=3), resolved)[0])


def inputs(flow, rows, device, dtype=torch.float32):
    x, context = (torch.randn(rows, n).to(device, dtype) for n in (flow.wiring.size, flow.wiring.context))
    return x, context if flow.wiring.context else None


@pytest.fixture(params=list(flow_cases()))
def case(request):
    return request.param


def test_the_inverse_undoes_the_flow(case, device):
    flow = make_flow(*case).to(device)
    x, context = inputs(flow, 37, device)
    with torch.no_grad():
        y, log_diag = flow(x, context)
        assert y.shape == log_diag.shape == x.shape
        torch.testing.assert_close(flow.inverse(y, context), x, atol=2e-4, rtol=2e-4)


def jacobians(flow, x, context):
    """Of the value and of the nodes' terms, for one row."""
    by_value = torch.autograd.functional.jacobian(lambda row: flow(row, context)[0], x)
    by_term = torch.autograd.functional.jacobian(lambda row: flow.log_prob(row, context), x)
    return by_value[0, :, 0], by_term[0, :, 0]


def test_the_log_determinant_is_autograds(case, device):
    flow = make_flow(*case).to(device)
    x, context = inputs(flow, 1, device)
    jacobian, log_diag = jacobians(flow, x, context)[0], flow(x, context)[1][0]
    torch.testing.assert_close(log_diag.sum(), jacobian.slogdet().logabsdet, atol=2e-3, rtol=0)
    if case[0].reach != "all":
        torch.testing.assert_close(log_diag, jacobian.diagonal().log(), atol=2e-3, rtol=0)


def test_a_node_depends_on_nothing_outside_the_reach(case, device):
    entry, flow = case[0], make_flow(*case).to(device)
    size = flow.wiring.size
    allowed = flow.wiring.adjacency()[:, :size] | torch.eye(size, dtype=torch.bool)
    if entry.reach == "all":
        allowed[:] = True
    elif entry.reach == "ancestors" and not isinstance(flow, Factorised):
        allowed = allowed.float().matrix_power(size) > 0
    for jacobian in jacobians(flow, *inputs(flow, 1, device)):
        assert (jacobian.cpu()[~allowed] == 0).all()
        assert jacobian.diagonal().ne(0).all()
    if entry.follows_graph:
        assert jacobian.cpu()[flow.wiring.adjacency()[:, :size]].ne(0).all()


def test_gradients_reach_every_parameter(case, device):
    flow = make_flow(*case).to(device).train()
    total = flow.log_prob(*inputs(flow, 50, device)).sum()
    for name, parameter in flow.named_parameters():
        (gradient,) = torch.autograd.grad(total, parameter, retain_graph=True)
        assert gradient.isfinite().all() and (gradient.any() or not gradient.numel()), name


def test_the_back_ends_agree(case, device):
    if case[0].resolve(case[1])["backend"] != "fused":
        pytest.skip("plain torch only")
    fused, reference = make_flow(*case).to(device), make_flow(*case, backend="reference").to(device)
    x, context = inputs(fused, 37, device)
    torch.testing.assert_close(fused(x, context), reference(x, context), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("entry", [e for e in all_models().values() if not e.latent], ids=lambda entry: entry.name)
def test_the_density_of_two_nodes_integrates_to_one(entry, device):
    flow = make_flow(entry, small(entry), "density", wiring=Wiring(((1,), ()))).to(device)
    # The grid is fine in the middle, and reaches far into the tails.
    steps = torch.linspace(-5, 5, 301, device=device)
    points, widths = 1.5 * steps.sinh(), 1.5 * steps.cosh() * (steps[1] - steps[0])
    with torch.no_grad():
        density = flow.log_prob(torch.cartesian_prod(points, points)).sum(1).exp()
    assert (widths @ density.view(len(points), -1) @ widths).item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "entry, task",
    [pytest.param(entry, task, id=f"{name}, {task}") for name, entry in all_models().items() for task in entry.tasks],
)
def test_a_run_trains_repeatably_and_loads_again(entry, task, device, tmp_path):
    rows = bnflow_cli.simulate(SPEC, 600)
    train, test = rows[:500], rows[500:]
    settings = {"task": task, "options": small(entry), "device": device} | ({"epochs": 2} if entry.updates else {})
    first = bnflow_cli.train(SPEC, entry.name, data=train, test=test, **settings)
    # Neither the order of the nodes nor that of the columns matters.
    backwards = {"nodes": dict(reversed(SPEC["nodes"].items()))}
    again = bnflow_cli.train(backwards, entry.name, data=train.iloc[:, ::-1], test=test, results=tmp_path, **settings)
    figure = "neg_elbo" if task == "inference" else "nll"
    assert first.loc[0, "status"] == "ok"
    assert first.loc[0, figure] == again.loc[0, figure]
    assert first.loc[0, "excess"] > -4 * first.loc[0, "excess_se"]

    scored = -bnflow_cli.score(first, test, device=device)["log_prob"].mean()
    if task == "inference":
        assert first.loc[0, "oracle"] - 0.3 < scored < first.loc[0, "neg_elbo"]
    else:
        assert scored == pytest.approx(first.loc[0, "nll"], abs=0.2 if entry.latent else 1e-4)
    sampled = bnflow_cli.sample(first, 300, device=device)
    assert list(sampled) == list(DAG.observed if entry.latent else DAG.nodes)
    assert np.abs((sampled.median() - rows.median()) / rows.std()).max() < 1
    assert bnflow_cli.invert(first, rows=5, device=device)["converged"].tolist() == [5]


def objective_cases():
    """Each loss of each model that is trained by updates, on the kernels."""
    for name, entry in all_models().items():
        ways = [{}]
        if entry.latent:
            ways += [{"iw_samples": 3, "warmup": "y"}, {"warmup": "none"}]
        if "dreg" in entry.options:
            ways += [{"iw_samples": 3, "dreg": True, "warmup": "none"}]
        for task, changes in itertools.product(entry.tasks, ways):
            if entry.resolve({})["backend"] == "fused":
                yield pytest.param((entry, task, changes), id=f"{name}, {task}, {changes}")


@pytest.fixture(params=list(objective_cases()))
def objective_case(request):
    return request.param


@functools.cache
def dataset(model, task):
    return prepare(spec_from_dict(SPEC), make_settings(model, {}, {"task": task}))


def make_objective(entry, task, changes, device, backend="fused"):
    """It is in its warm-up, if it has one."""
    data = dataset(entry.name, task)
    settings = make_settings(entry.name, small(entry, **changes), {"task": task, "backend": backend})
    torch.manual_seed(0)
    objective, _ = build_objective(settings, data.spec, data.spec.dag, data.columns)
    shaken(objective, 0.1).to(device).train().begin_warmup(1, 8)
    rows = torch.tensor(data.parts["train"].rows[:130], device=device)
    rows[:3] *= 6  # past the spline's ends
    return objective, Batch(rows)


def gradient(objective, batch, way="gradient"):
    return getattr(Update(objective, generator=torch.Generator(batch.values.device).manual_seed(0)), way)(batch)


def fastest_way(case, device):
    """Asking a plugin for a pullback that it lacks draws noise, so that the two ways would see different draws."""
    objective, batch = make_objective(*case, device)
    return "autograd_gradient" if objective.direct_gradient(batch, None, SlopeCache()) is None else "gradient"


def assert_same_gradient(actual, expected, tolerance=1e-4):
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours, theirs, atol=tolerance * theirs.abs().max().item(), rtol=10 * tolerance)


def with_weights(batch):
    weights = torch.rand(batch.values.shape, generator=torch.Generator().manual_seed(1)).to(batch.values)
    return replace(batch, weights=torch.where(weights < 0.3, 0.0, 2 * weights))


def with_intervals(batch):
    return replace(batch, low=batch.values - 0.5, high=batch.values + 0.1)


@pytest.mark.parametrize(
    "fill, frozen",
    [(replace, False), (with_weights, False), (with_intervals, False), (with_weights, True)],
    ids=["values", "weights", "intervals", "frozen"],
)
def test_the_fast_gradient_is_autograds(objective_case, fill, frozen, device):
    found = []
    for backend, way in (("fused", fastest_way(objective_case, device)), ("reference", "autograd_gradient")):
        objective, batch = make_objective(*objective_case, device, backend)
        parameters = list(objective.parameters())
        if frozen and len(parameters) == 1:
            pytest.skip("there is nothing left to train")
        parameters[len(parameters) // 2].requires_grad_(not frozen)
        found.append(gradient(objective, fill(batch), way))
    assert len(found[0][1]) == sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
    assert_same_gradient(*found)


def test_the_fast_gradient_is_that_of_the_loss_as_it_is_written(objective_case, device):
    objective, batch = make_objective(*objective_case, device)
    plain = gradient(objective, batch)
    objective, batch = make_objective(*objective_case, device)
    loss = objective.loss
    objective.loss = lambda terms, weights: -3 * loss(terms, weights)
    assert_same_gradient(gradient(objective, batch), [-3 * part for part in plain])


RESHAPED = {
    "linear": lambda loss: 2 * loss + 1,
    "squared": torch.square,
    "clamped": lambda loss: loss.clamp(max=loss.detach().median()),
    "reweighted": lambda loss: loss * loss.detach().abs().sqrt(),
}


@pytest.mark.parametrize("reshape", RESHAPED.values(), ids=RESHAPED)
def test_later_batches_have_autograds_gradient_too(objective_case, reshape, device):
    """The slopes of a linear loss are kept from batch to batch, and those of any other must not be."""
    found = []
    for way in (fastest_way(objective_case, device), "autograd_gradient"):
        objective, batch = make_objective(*objective_case, device)
        objective.loss = lambda terms, weights, loss=objective.loss: reshape(loss(terms, weights))
        find = getattr(Update(objective, generator=torch.Generator(device).manual_seed(0)), way)
        results = [find(batch[3:43]), find(batch[43:83])]
        objective.end_warmup()
        results += [find(batch[3:43]), find(batch[43:83]), find(with_weights(batch[83:123]))]
        found.append(results)
    for pair in zip(*found, strict=True):
        assert_same_gradient(*pair)


def test_a_loss_is_not_taken_for_linear_because_the_first_batch_misses_its_bend():
    cache = SlopeCache()
    for values, slopes in (([1.0, 2.0], [1, 1]), ([1.0, 60.0], [1, 0])):
        _, (found,) = cache.differentiate(lambda terms: terms[0].clamp(max=50).sum(), [torch.tensor(values)])
        assert found.tolist() == slopes


def test_built_in_models_take_the_fast_way_and_heed_the_weights(objective_case):
    entry, _, changes = objective_case
    objective, batch = make_objective(*objective_case, "cpu")
    if entry.built_in:
        assert (objective.direct_gradient(batch, None, SlopeCache()) is None) == bool(changes.get("dreg"))
    _, plain = gradient(*make_objective(*objective_case, "cpu"))
    _, weighted = gradient(make_objective(*objective_case, "cpu")[0], with_weights(batch))
    assert (plain - weighted).norm() > 0.01 * plain.norm()


def test_a_frozen_parameter_stays_as_it_is(device):
    objective, batch = make_objective(all_models()["siren-plus"], "density", {}, device)
    objective.vae.prior.requires_grad_(False)
    before = {name: parameter.clone() for name, parameter in objective.named_parameters()}
    Update(objective, 0.1, objective.decay(100))(batch, batch.values.new_tensor(0.01))
    for name, parameter in objective.named_parameters():
        assert torch.equal(parameter, before[name]) == name.startswith("vae.prior"), name


def test_completing_keeps_the_known_cells_and_finds_the_others(case, device):
    flow = make_flow(*case).to(device)
    if not isinstance(flow, Factorised):
        pytest.skip("it does not factorise")
    x, context = inputs(flow, 150, device)
    x[:2] *= 8
    gaps = torch.rand_like(x) < 0.5
    with torch.no_grad():
        found = flow.complete(x.masked_fill(gaps, torch.nan), flow(x, context)[0], context)
    assert torch.equal(found[~gaps], x[~gaps])
    torch.testing.assert_close(found, x, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("tempered", [False, True])
@pytest.mark.parametrize("fill", [replace, with_weights], ids=["values", "weights"])
@pytest.mark.parametrize("graph", ["tree", "arithmetic-circuit", FAR], ids=["tree", "circuit", "far"])
def test_a_nonlinear_specs_fast_gradient_is_autograds(graph, fill, tempered):
    settings, found = make_settings("grf", {"blocks": 3}, {"task": "inference"}), []
    data = prepare(spec := as_spec(graph), settings)
    for way in ("gradient", "autograd_gradient"):
        torch.manual_seed(0)
        objective, _ = build_objective(settings, spec, spec.dag, data.columns)
        if tempered:
            objective.begin_warmup(100, None)
        found.append(gradient(objective, fill(Batch(torch.from_numpy(data.parts["train"].rows[:100]))), way))
    assert_same_gradient(*found, tolerance=1e-5)


def finds_a_wild_value_likely(flow, device):
    """A NaN is no answer, and `score` refuses its row. An infinite density is a wrong answer."""
    x, context = inputs(flow, 120, device)
    for row in range(len(x)):
        x[row, row % x.shape[1]] = (-1) ** (row // 6) * 10.0 ** (4 + row % 5)
    with torch.no_grad():
        log_probs = flow.log_prob(x, context).sum(1)
    return bool((log_probs > -20).any() or log_probs.isnan().all())


def test_a_wild_value_is_never_likely(case, device):
    if case[0].name == "sccnf":
        pytest.skip("its solver refuses such rows")
    assert not finds_a_wild_value_likely(make_flow(*case).to(device), device)


@pytest.mark.parametrize("log_diag", [torch.inf, torch.nan, 0.0])
def test_that_check_fails_a_flow_that_squashes_wild_values(log_diag):
    class Squashing(Identity):
        def forward(self, x, context=None):
            return x.tanh(), torch.full_like(x, log_diag)

    assert finds_a_wild_value_likely(Squashing(Wiring(((), ()))), "cpu")


def test_a_node_reads_its_own_part_of_the_context_and_no_other(case, device):
    flow = make_flow(*case).to(device)
    x, context = inputs(flow, 1, device)
    if context is None:
        pytest.skip("it has no context")
    size = flow.wiring.size
    direct = flow.wiring.adjacency()[:, size:]
    reached = flow.wiring.families()[:, :size].float().matrix_power(size) @ direct.float() > 0
    jacobian = torch.autograd.functional.jacobian(lambda row: flow(x, row)[0], context)[0, :, 0].cpu()
    assert (jacobian[~(direct if isinstance(flow, Factorised) else reached)] == 0).all()
    assert jacobian[direct].ne(0).all()


# A category with a continuous parent, a continuous child of both, and a category with both kinds of parent.
WITH_LEVELS = Wiring(((2,), (0, 2), (), (0, 1)), levels=(3, 0, 0, 2))


@pytest.fixture(params=[entry for entry in all_models().values() if entry.mixed], ids=lambda entry: entry.name)
def mixed(request):
    return request.param


def test_with_levels_the_masses_and_the_density_add_up_to_one(mixed, device):
    flow = make_flow(mixed, small(mixed), "density", wiring=WITH_LEVELS).to(device)
    steps = torch.linspace(-5, 5, 201, device=device)
    points, widths = 1.5 * steps.sinh(), 1.5 * steps.cosh() * (steps[1] - steps[0])
    grid = torch.cartesian_prod(torch.arange(3.0, device=device), points, points, torch.arange(2.0, device=device))
    with torch.no_grad():
        density = flow.log_prob(grid).sum(1).exp().view(3, len(points), len(points), 2).sum((0, 3))
    assert (widths @ density @ widths).item() == pytest.approx(1, abs=1e-3)


def test_with_levels_samples_follow_the_density_and_the_back_ends_agree(mixed, device):
    flow, reference = (
        make_flow(mixed, small(mixed), "density", backend, WITH_LEVELS).to(device) for backend in (None, "reference")
    )
    with torch.no_grad():
        x = flow.inverse(flow.base.sample(20_000, 4, None, device))
        torch.testing.assert_close(flow.inverse(flow(x[:500])[0]), x[:500], atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(flow.log_prob(x[:500]), reference.log_prob(x[:500]), atol=1e-4, rtol=1e-4)
        for node, level in ((0, 0), (0, 2), (3, 1)):
            chance = flow.log_prob(x.index_fill(1, torch.tensor([node], device=device), level))[:, node].exp()
            assert (x[:, node] == level).float().mean().item() == pytest.approx(chance.mean().item(), abs=0.015)


def test_with_levels_a_term_reads_its_parents_and_no_other_node(mixed, device):
    flow = make_flow(mixed, small(mixed), "density", wiring=WITH_LEVELS).to(device)
    x = torch.zeros(1, 4, device=device)
    with torch.no_grad():
        moved = flow.log_prob(x + torch.eye(4, device=device)) != flow.log_prob(x.repeat(4, 1))
    assert torch.equal(moved.T.cpu(), WITH_LEVELS.families())


def test_a_flow_follows_parameters_that_are_swapped_in(case, device):
    flow, other = make_flow(*case).to(device), shaken(make_flow(*case)).to(device)
    x, context = inputs(flow, 40, device)
    flow(x, context)
    flow.load_state_dict(other.state_dict(), assign=True)
    torch.testing.assert_close(flow(x, context), other(x, context))
