"""What every registered model must do. A new entry is covered without an edit here.

pytest tests/test_contract.py --plugin my_model.py -k my-model
"""

import numpy as np
import pytest
import torch
from conftest import random_wiring

import bnflow_cli
from bnflow_cli.api.arguments import as_spec
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import spec_from_dict
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.registry import all_models
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.runs.dataset import prepare
from bnflow_cli.runs.settings import make_settings
from bnflow_cli.training.tasks import build_objective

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
        return shaken(getattr(entry.build(DAG, resolved), role))
    return shaken(entry.build(wiring or random_wiring(6, 6, context=2 * (role == "inference"), seed=3), resolved))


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


@pytest.mark.parametrize(
    "entry, task, changes",
    [
        pytest.param(entry, task, changes, id=f"{name}, {task}, {changes}")
        for name, entry in all_models().items()
        if entry.resolve({})["backend"] == "fused"
        for task in entry.tasks
        for changes in [{}, *[{"iw_samples": 3, "warmup": "y"}] * entry.latent]
    ],
)
def test_a_fused_update_has_the_references_loss_and_gradient(entry, task, changes, device):
    spec, found = spec_from_dict(SPEC), []
    data = prepare(spec, make_settings(entry.name, {}, {"task": task}))
    rows = torch.from_numpy(data.parts["train"].rows[:130]).to(device)
    rows[:3] *= 6  # past the spline's ends
    for backend in ("fused", "reference"):
        torch.manual_seed(0)
        options = entry.resolve(small(entry, **changes), backend)
        objective = shaken(build_objective(entry, task, options, spec, spec.dag, data.columns), 0.1).to(device).train()
        objective.begin_warmup(1, 6)
        objective.noise = lambda x: torch.randn(len(x), 2, generator=torch.Generator().manual_seed(0)).to(device)
        found.append(objective.gradient(rows) if backend == "fused" else objective.autograd_gradient(rows))
    for ours, expected in zip(*found, strict=True):
        torch.testing.assert_close(ours, expected, atol=1e-4 * expected.abs().max().item(), rtol=1e-3)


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


@pytest.mark.parametrize(
    "graph, tempered", [("tree", False), ("arithmetic-circuit", False), ("arithmetic-circuit", True), (FAR, False)]
)
def test_a_nonlinear_specs_differenced_gradient_is_autograds(graph, tempered):
    settings, found = make_settings("grf", {"blocks": 3}, {"task": "inference"}), []
    data = prepare(spec := as_spec(graph), settings)
    objective = build_objective(
        settings.entry, "inference", dict(settings.options), spec, spec.dag, data.columns
    ).eval()
    for way in (objective.gradient, objective.autograd_gradient):
        if tempered:
            objective.begin_warmup(100, None)
            objective.training = True  # The flow stays out of training, where its norms would move between the two.
        torch.manual_seed(0)
        found.append(way(torch.from_numpy(data.parts["train"].rows[:100])))
    for ours, expected in zip(*found, strict=True):
        torch.testing.assert_close(ours, expected, atol=1e-5 * expected.abs().max().item(), rtol=1e-4)


def test_a_wild_value_is_never_likely(case, device):
    if case[0].name == "sccnf":
        pytest.skip("its solver refuses such rows")
    flow = make_flow(*case).to(device)
    x, context = inputs(flow, 120, device)
    for row in range(len(x)):
        x[row, row % x.shape[1]] = (-1) ** (row // 6) * 10.0 ** (4 + row % 5)
    with torch.no_grad():
        assert not (flow.log_prob(x, context).sum(1).nan_to_num(-1, -1) > 0).any()


def test_a_flow_follows_parameters_that_are_swapped_in(case, device):
    flow, other = make_flow(*case).to(device), shaken(make_flow(*case)).to(device)
    x, context = inputs(flow, 40, device)
    flow(x, context)
    flow.load_state_dict(other.state_dict(), assign=True)
    torch.testing.assert_close(flow(x, context), other(x, context))
