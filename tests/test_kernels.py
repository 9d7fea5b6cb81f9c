"""The fused operations against the float64 reference, on the device that --device names."""

import numpy as np
import pytest
import torch

from bnflow_cli.data.batch import Batch
from bnflow_cli.kernels import adam, fused, reference
from bnflow_cli.kernels.layout import ACTIVATIONS, Layout, Unit
from bnflow_cli.kernels.roots import Iteration, solve_increasing
from bnflow_cli.models.registry import MODELS
from bnflow_cli.models.stack import graph_units
from bnflow_cli.training.objectives.density import Density
from bnflow_cli.training.update import Captured, Update
from conftest import random_wiring

# nodes, edges, context, width, blocks, rows, and the layout's options
SMALL = {
    "one node": (1, 0, 0, 1, 1, 1, {}),
    "no edges": (3, 0, 0, 7, 2, 2, {"activation": "tanh"}),
    "context": (5, 6, 3, 13, 2, 3, {"activation": "lipswish"}),
    "complete": (4, 6, 0, 9, 2, 2, {"activation": "elu", "limit": 0.5}),
    "scaled": (4, 4, 2, 11, 2, 3, {"bound": "diagonal", "limit": 0.97, "scaled": True}),
    "relu": (3, 2, 1, 8, 1, 2, {"activation": "relu", "bound": "diagonal", "limit": 0.97}),
}
LARGE = {
    "ecoli's size": (44, 59, 0, 100, 10, 100, {}),
    "deep": (11, 20, 0, 100, 28, 113, {}),
    "wide": (131, 300, 17, 333, 3, 600, {"bound": "diagonal", "limit": 0.97, "scaled": True}),
    "dense": (30, 435, 0, 70, 2, 31, {}),
    "many nodes": (1000, 1500, 0, 1, 1, 33, {}),
    "many rows": (7, 8, 2, 29, 9, 40_001, {"scaled": True}),
}


class Case:
    def __init__(self, shape, device):
        size, edges, context, width, blocks, rows, options = shape
        torch.manual_seed(size)
        wiring = random_wiring(size, edges, context, seed=size)
        self.layout = Layout(wiring.generations, graph_units(wiring, width), context, **options)
        t = self.layout.tables
        # The blocks' sizes differ, so that a bound binds in some and not in others.
        spread = torch.tensor([0.6, 0.05]).repeat(blocks)[:blocks, None]
        self.parameters = (spread * torch.randn(blocks, t.length)).to(device)
        if t.scale:
            self.parameters[:, t.scale : t.scale + size] *= 0.3
        matrices = reference.matrices(self.layout, self.parameters)[..., :size]
        self.vectors = reference.top_singular_vectors(matrices).contiguous()
        self.x, self.context = 2 * torch.randn(rows, size).to(device), torch.randn(rows, context).to(device)

    def operands(self, dtype):
        return [tensor.to(dtype, copy=True) for tensor in (self.parameters, self.vectors, self.x, self.context)]


@pytest.fixture(params=[*SMALL, *LARGE])
def case(request, device, interpreted):
    if interpreted and request.param in LARGE:
        pytest.skip("too slow in the interpreter")
    return Case((SMALL | LARGE)[request.param], device)


def assert_close(actual, expected, tolerance=1e-4):
    """Every entry, relative to the largest."""
    assert actual.shape == expected.shape
    if expected.numel():
        assert (actual.double() - expected).abs().max() <= tolerance * expected.abs().max()


def values_and_gradients(operation, case, dtype, nudge=None):
    parameters, vectors, x, context = case.operands(dtype)
    leaves = [tensor.requires_grad_() for tensor in (parameters, x, context)]
    y, log_diag = operation(case.layout, parameters, vectors, None if nudge is None else nudge.to(dtype), x, context)
    weights = torch.randn(2, *y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    gradients = torch.autograd.grad((y * weights[0] + log_diag * weights[1]).sum(), leaves, materialize_grads=True)
    return y, log_diag, *gradients, vectors


@pytest.mark.parametrize("training", [False, True])
def test_values_and_gradients_match_the_reference(case, training):
    nudge = 0.01 * torch.randn_like(case.vectors) if training else None
    actual = values_and_gradients(fused.residual_stack, case, torch.float32, nudge)
    expected = values_and_gradients(reference.residual_stack, case, torch.float64, nudge)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("iteration", [None, Iteration(2, 0.7), Iteration(2, newton=False)], ids=str)
def test_inverses_match_the_reference(case, iteration):
    parameters, vectors, x, context = case.operands(torch.float64)
    y, _ = reference.residual_stack(case.layout, parameters, vectors, None, x, context)
    expected = (
        reference.residual_stack_inverse(case.layout, parameters, vectors, y, context, iteration) if iteration else x
    )
    actual = fused.residual_stack_inverse(
        case.layout, case.parameters, case.vectors, y.float(), case.context, iteration
    )
    assert_close(actual, expected)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_hold_far_from_zero(activation, device):
    case = Case((2, 1, 0, 4, 1, 4, {"activation": activation}), device)
    case.x *= torch.tensor([1e-3, 10, 100, 1e4], device=device)[:, None]
    actual = values_and_gradients(fused.residual_stack, case, torch.float32)
    expected = values_and_gradients(reference.residual_stack, case, torch.float64)
    for k in (0, 1, 3):
        torch.testing.assert_close(actual[k].double(), expected[k], rtol=1e-4, atol=1e-5)


def test_a_row_with_nan_stays_nan_and_harms_no_other(device):
    case = Case((3, 2, 0, 6, 1, 2, {}), device)
    case.x[0] = torch.nan
    y, _ = fused.residual_stack(case.layout, case.parameters, case.vectors, None, case.x, case.context)
    back = fused.residual_stack_inverse(case.layout, case.parameters, case.vectors, y.detach(), case.context, None)
    assert back[0].isnan().all()
    assert_close(back[1], case.x[1].double())


@pytest.mark.parametrize(
    "units", [[Unit((3, 5), (0, 2)), Unit((4,), (2,)), Unit((3, 4, 5), (2, 0))], []], ids=["", "empty"]
)
def test_masked_mlp_matches_the_reference(units, device):
    torch.manual_seed(0)
    layout = Layout([range(3)], units, context=3, activation="elu", bound="none")
    parameters, inputs = torch.randn(1, layout.tables.length).to(device), torch.randn(3, 3).to(device)
    results = []
    for operation, dtype in ((fused.masked_mlp, torch.float32), (reference.masked_mlp, torch.float64)):
        leaves = [tensor.to(dtype, copy=True).requires_grad_() for tensor in (parameters, inputs)]
        output = operation(layout, *leaves)
        results.append((output, *torch.autograd.grad(output.sin().sum(), leaves)))
    for pair in zip(*results, strict=True):
        assert_close(*pair)


def test_wrong_shapes_never_reach_a_kernel(device):
    case = Case(SMALL["context"], device)
    with pytest.raises(ValueError, match="5 nodes and 3 context"):
        fused.residual_stack(case.layout, case.parameters, case.vectors, None, case.x, case.context[:, :2])


@pytest.mark.parametrize("name", ["grf", "grf-plus", "grf-markov", "gnf-a"])
def test_a_short_training_run_matches_the_reference_on_the_cpu(name, device, interpreted):
    steps, rows = (4, 3) if interpreted else (30, 100)
    entry, wiring, results = MODELS[name], random_wiring(4, 4), []
    for backend, place in (("fused", device), ("reference", "cpu")):
        torch.manual_seed(0)
        model = Density(entry.build(wiring, entry.resolve({"blocks": 2, "width": 9}, backend))[0]).to(place)
        update = Update(model, weight_decay=1e-3)
        step = Captured(update) if place == "cuda" else update
        for k in range(steps):
            step(Batch(torch.randn(rows, 4).exp().to(place)), torch.tensor(0.01 / (1 + k), device=place))
        results.append((update.adam.loss_sum.cpu(), update.adam.taken.cpu(), update.adam.parameters.cpu()))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected.double())


@pytest.mark.parametrize("kind", ["fused", "reference"])
def test_adam_clips_and_skips_like_torch(kind, device):
    torch.manual_seed(0)
    ours = torch.randn(300, device=device)
    theirs = ours.clone().requires_grad_()
    stepper = (fused.launchers(ours.is_cuda).Adam if kind == "fused" else adam.Adam)(ours, 0.1)
    optimiser = torch.optim.Adam([theirs], lr=0.01, weight_decay=0.1)
    for size, loss in ((0.1, 1.0), (50.0, 2.0), (np.inf, 4.0), (1.0, np.nan), (1.0, 8.0)):
        gradient = size * torch.randn_like(ours)
        stepper.step(ours.new_tensor(loss), gradient.clone(), ours.new_tensor(0.01))
        if np.isfinite(size + loss):
            theirs.grad = gradient
            torch.nn.utils.clip_grad_norm_([theirs], 10.0)
            optimiser.step()
    assert (stepper.taken.item(), stepper.loss_sum.item()) == (3, 15)
    torch.testing.assert_close(ours, theirs.detach())


def test_the_exact_inverse_converges_where_newton_cycles(device):
    """x + 50 tanh(x) throws Newton's method from side to side for ever."""
    layout = Layout([[0]], [Unit((0,), (0,))], activation="tanh", bound="diagonal", limit=10.0)
    parameters, vectors = (torch.tensor([[1.0, 50.0, 0.0, 0.0]], device=device), torch.zeros(1, 2, 1, device=device))
    x = torch.tensor([[0.3], [-0.05]], device=device)
    y, nothing = x + 50 * x.tanh(), x[:, :0]
    newton = fused.residual_stack_inverse(layout, parameters, vectors, y, nothing, Iteration(20))
    assert (newton - x).abs().max() > 1
    assert_close(fused.residual_stack_inverse(layout, parameters, vectors, y, nothing, None), x.double())
    assert_close(solve_increasing(lambda v: (v + 50 * v.tanh(), 51 - 50 * v.tanh() ** 2), y), x.double())


@pytest.mark.parametrize("which", range(3), ids=["small", "medium", "large"])
def test_every_cuda_tile_shape_gives_the_same_figures(which, device, interpreted, monkeypatch):
    if device == "cpu" and not interpreted:
        pytest.skip("only the CUDA kernels have tile shapes")
    from bnflow_cli.kernels.cuda import launch

    # A single program must take two tiles, the second ragged, and the units fill more than one chunk.
    tile = list(launch.TILES.values())[which]._replace(most_programs=1)
    monkeypatch.setattr(launch, "TILES", {2**63: tile})
    case = Case((3, 3, 1, tile.items + 1, 1, tile.rows + 1, {"scaled": True}), device)
    actual = values_and_gradients(fused.residual_stack, case, torch.float32)
    for pair in zip(actual, values_and_gradients(reference.residual_stack, case, torch.float64), strict=True):
        assert_close(*pair)


def test_a_wide_sparse_matrix_gets_its_exact_norm():
    generator, size = torch.Generator().manual_seed(0), reference.MOST_DENSE_INPUTS + 1
    weights = torch.randn(2, 2, 400, size, generator=generator)
    weights *= torch.rand(weights.shape, generator=generator) < 0.003
    weights[0, 0] = 0
    stretched = (weights @ reference.top_singular_vectors(weights)[..., None]).norm(dim=(2, 3))
    torch.testing.assert_close(stretched, torch.linalg.matrix_norm(weights, 2))
