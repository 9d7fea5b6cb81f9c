import contextlib
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import distributions
from torch.utils._python_dispatch import TorchDispatchMode

from bnflow_cli.data.simulate import simulate
from bnflow_cli.errors import InputError
from bnflow_cli.graph.distributions import log_density
from bnflow_cli.graph.formulas import evaluate, parse_formula
from bnflow_cli.graph.spec import load_spec, spec_from_dict

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)
VALUES = {"a": 0.5, "b": -2.0, "yield": 3.0, "HLA-A": 5.0, "4": 7.0, "größe": 11.0}


def value_of(text, xp=np):
    values = {name: xp.full((2,), value, dtype=xp.float64) for name, value in VALUES.items()}
    result = evaluate(parse_formula(text, VALUES), values, xp)
    return result if isinstance(result, float) else float(result[0])


@pytest.mark.parametrize("xp", [np, torch])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * b^2", 9),
        ("-b**2", -4),
        ("2^b", 0.25),
        ("yield * `HLA-A` - `4` + größe - 010", 9),
        ("max(a, b, 0) + min(a, 0, 1) + max(1, 2)", 2.5),
        ("sigmoid(b) + softplus(a)", 1 / (1 + math.exp(2)) + math.log1p(math.exp(0.5))),
        ("sqrt(abs(b)) * cos(pi) + log(exp(a))", 0.5 - math.sqrt(2)),
        ("sigmoid(0) +\n 1e-3", 0.501),
    ],
)
def test_formulas_mean_the_same_on_numpy_and_torch(text, expected, xp):
    assert value_of(text, xp) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tan(a)", "Did you mean 'tanh'"),
        ("yeild", "Did you mean 'yield'"),
        ("HLA-A + 1", "Write `HLA-A` between backticks"),
        ("a.real", "not allowed"),
        ("open('x')", "not allowed"),
        ("a[0]", "not allowed"),
        ("a if b else 1", "cannot read"),
        ("a // b", "cannot read"),
        ("max(a, **b)", "cannot read"),
        ("2a", "cannot read"),
        ("tanh(a, b)", "one argument"),
        ("max(a)", "two or more"),
        ("a + 1 / 0", "not a finite number"),
        ("9^9^9^9", "not a finite number"),
        ("1e999", "not a finite number"),
        pytest.param("-" * 200 + "a", "operations deep", id="deep"),
        pytest.param("(" * 900 + "a" + ")" * 900, "cannot read", id="brackets"),
        pytest.param("a+" * 1000 + "a", "limit is 2,000", id="long"),
    ],
)
def test_what_is_not_on_the_whitelist_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text, VALUES)


def _combine(inner):
    operations = {"({} + {})": float.__add__, "({}-{})": float.__sub__, "({}*{})": float.__mul__, "max({}, {})": max}
    binary = st.tuples(st.sampled_from(list(operations)), inner, inner).map(
        lambda own: (own[0].format(own[1][0], own[2][0]), operations[own[0]](own[1][1], own[2][1]))
    )
    return binary | inner.map(lambda own: (f"tanh(-{own[0]})", math.tanh(-own[1])))


@SEEDED
@given(
    st.recursive(
        st.sampled_from([("a", 0.5), ("yield", 3.0), ("`4`", 7.0), ("4", 4.0), (".25", 0.25)]), _combine, max_leaves=8
    )
)
def test_any_formula_has_the_value_it_was_built_to_have(built):
    text, expected = built
    assert value_of(text) == pytest.approx(expected, abs=1e-9)


@SEEDED
@given(st.lists(st.sampled_from([*"ab012.e+-*/^(),` ", "max(", "log(", "pi"]) | st.characters()).map("".join))
def test_any_text_is_refused_or_can_be_evaluated(text):
    with contextlib.suppress(InputError), np.errstate(all="ignore"):
        value_of(text)


REFERENCES = {
    "normal(a, a + 1)": lambda a: distributions.Normal(a, a + 1),
    "laplace(-a, 2)": lambda a: distributions.Laplace(-a, 2),
    "student_t(5, 1, a)": lambda a: distributions.StudentT(5, 1, a),
    "lognormal(a, 0.5)": lambda a: distributions.LogNormal(a, 0.5),
    "exponential(a)": lambda a: distributions.Exponential(a),
    "uniform(-a, 3)": lambda a: distributions.Uniform(-a, 3),
}
MIXTURE = [{"dist": "normal(-3, 1)", "weight": "a"}, {"dist": "normal(a, 0.5)", "weight": 2}]


def child_of_uniform(entry):
    return spec_from_dict({"nodes": {"a": {"dist": "uniform(1, 2)"}, "x": entry}})


def mixture_reference(a):
    weights = distributions.Categorical(torch.stack([a, torch.full_like(a, 2)], 1))
    means = torch.stack([torch.full_like(a, -3), a], 1)
    return distributions.MixtureSameFamily(weights, distributions.Normal(means, torch.tensor([1, 0.5])))


@pytest.mark.parametrize(
    ("entry", "reference"),
    [*(({"dist": text}, own) for text, own in REFERENCES.items()), ({"mixture": MIXTURE}, mixture_reference)],
)
def test_densities_and_draws_match_torch_distributions(entry, reference):
    spec = child_of_uniform(entry)
    rows = simulate(spec, 20_000, seed=0)
    arrays = {name: rows[name].to_numpy() for name in rows}
    tensors = {name: torch.tensor(values) for name, values in arrays.items()}
    expected = reference(tensors["a"])
    np.testing.assert_allclose(log_density(spec, arrays), expected.log_prob(tensors["x"]), atol=1e-6)
    np.testing.assert_allclose(log_density(spec, tensors, torch), log_density(spec, arrays), atol=1e-10)
    standardised = (tensors["x"] - expected.mean) / expected.stddev
    assert (float(standardised.mean()), float(standardised.std())) == pytest.approx((0, 1), abs=0.04)
    few = [tensors[name][:3].clone().requires_grad_() for name in "ax"]
    assert torch.autograd.gradcheck(lambda a, x: log_density(spec, {"a": a, "x": x}, torch), few)


@pytest.mark.parametrize("text", ["lognormal(0, 1)", "exponential(2)", "uniform(0, 1)"])
def test_density_is_zero_outside_the_support(text):
    values = {"a": np.array([1.5]), "x": np.array([-1.0])}
    assert log_density(child_of_uniform({"dist": text}), values)[0] == -np.inf


def test_tree_has_finite_gradients_far_from_its_centres():
    spec = load_spec("tree")
    values = {node: torch.full((1,), 40.0, requires_grad=True) for node in spec.dag.nodes}
    log_density(spec, values, torch).backward()
    assert all(value.grad.isfinite() for value in values.values())


def test_log_density_makes_no_tensor_on_the_host_and_reads_none_back():
    """Either would break CUDA graph capture. Meta tensors have no values to read."""

    class OnlyOnDevice(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            assert all(value.is_meta for value in (result, *args) if isinstance(value, torch.Tensor)), operation
            return result

    texts = [*REFERENCES, "normal(2^a + max(a, 0) + 1 / a, softplus(1 - a))"]
    values = {name: torch.empty(4, device="meta") for name in "ax"}
    for entry in [*({"dist": text} for text in texts), {"mixture": MIXTURE}]:
        with OnlyOnDevice():
            assert log_density(child_of_uniform(entry), values, torch).shape == (4,)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"dist": "normal(0, a - 1.5)"}, "sd must be positive"),
        ({"dist": "normal(log(a - 1.5), 1)"}, "not finite"),
        ({"dist": "lognormal(1000, 1)"}, "not finite"),
        ({"mixture": [{"dist": "normal(0, 1)", "weight": "a - 1.5"}, *MIXTURE]}, "not negative"),
        ({}, "no distribution"),
    ],
)
def test_simulation_names_the_node_that_fails(entry, message):
    with pytest.raises(InputError, match=f"node 'x'.*{message}"):
        simulate(child_of_uniform(entry), 100, seed=0)
