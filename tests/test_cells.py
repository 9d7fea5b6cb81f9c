"""A recorded value is an interval: the arithmetic of that, and what must hold for every kind of column."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bnflow_cli as bn
from bnflow_cli.data.batch import Batch
from bnflow_cli.kernels import cells, fused
from bnflow_cli.training.update import Update

BASES = {math.inf: stats.norm(), 30.0: stats.t(30)}
LOW = torch.tensor([[-math.inf, -6.0, -0.1, 0.5, 5.0, 6.5, -math.inf, 1.5, -45.0]])
HIGH = torch.tensor([[-5.5, -5.9, 0.2, math.inf, 5.01, math.inf, math.inf, 1.5, -44.0]])


def at_ends(low, high):
    return torch.cat([low, high]).nan_to_num(0.0, 0.0, 0.0)


@pytest.mark.parametrize("degrees", BASES)
@pytest.mark.parametrize("operations", [cells, fused])
def test_a_cell_has_its_probability_and_a_point_its_density(operations, degrees):
    base = BASES[degrees]
    terms = operations.cell_terms(at_ends(LOW, HIGH), torch.full((2, 9), 0.25), LOW, HIGH, degrees).terms[0]
    low, high = LOW[0, :7].double(), HIGH[0, :7].double()
    masses = np.where(low > 0, base.sf(low) - base.sf(high), base.cdf(high) - base.cdf(low))
    np.testing.assert_allclose(terms[:8], [*np.log(masses), base.logpdf(1.5) + 0.25], atol=3e-4)
    assert terms[8].item() == pytest.approx(base.logcdf(-44), rel=0.02)


@pytest.mark.parametrize("degrees", BASES)
@pytest.mark.parametrize("operations", [cells, fused])
def test_the_slopes_of_the_terms_are_their_differences(operations, degrees):
    y = at_ends(LOW, HIGH)
    _, by_y, by_log_diag = operations.cell_terms(y, torch.zeros(2, 9), LOW, HIGH, degrees)
    for end, step in enumerate(1e-7 * torch.eye(2, dtype=torch.float64)[..., None]):
        up, down = (
            cells.cell_terms(y.double() + way * step, way * step.expand(2, 9), LOW, HIGH, degrees) for way in (1, -1)
        )
        expected = (up.terms - down.terms) / 2e-7
        torch.testing.assert_close((by_y + by_log_diag)[end].double(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("degrees", BASES)
@pytest.mark.parametrize(("low", "high"), [(-1.0, 0.5), (6.0, math.inf), (-math.inf, -7.0), (2.0, 2.001)])
def test_truncated_noise_keeps_its_quantile(degrees, low, high):
    base = BASES[degrees]
    shares = np.linspace(0.01, 0.99, 9)
    ends = (torch.full((9,), end, dtype=torch.float64) for end in (low, high))
    found = cells.truncated(torch.tensor(base.ppf(shares)), *ends, degrees).numpy()
    curve = base.sf if low > 0 else base.cdf
    np.testing.assert_allclose((curve(found) - curve(low)) / (curve(high) - curve(low)), shares, atol=1e-3)


# Each makes a column from normal values.
DISCRETE = {
    "binary": lambda z: 1.0 * (z > 1),
    "dose": lambda z: np.array([0, 0.1, 1, 100])[np.searchsorted([-1, 0, 1], z)],
    "count": lambda z: np.floor(np.exp(z)),
    "day": lambda z: np.ceil(31 * stats.norm.cdf(z / z.std())),
    "rounded": lambda z: np.rint(4 * z) / 2,
    "heaped": lambda z: np.where(np.abs(z) < 0.4, 0, np.rint(6 * z)),
}
PARTLY_CONTINUOUS = {
    "floor": lambda z: z.clip(-1),
    "both bounds": lambda z: z.clip(-0.3, 2),
    "spike": lambda z: np.where(np.abs(z) < 0.3, 0, z),
    "hurdle": lambda z: np.where(z < 0, 0, np.exp(z)),
    "share": lambda z: stats.norm.cdf(z),
}
MAKERS = DISCRETE | PARTLY_CONTINUOUS
FACTORISED = {"gaussian": {}, "grf-markov": {"epochs": 3, "blocks": 3}, "gnf-a": {"epochs": 3, "blocks": 1}}
QUICK = settings(max_examples=3, deadline=None, derandomize=True)


def table(kind, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 600))
    return pd.DataFrame({"x": x, "y": MAKERS[kind](0.6 * x + noise)})


def fit(rows, model, **options):
    return bn.fit([("x", "y")], rows, model, all_rows=False, **FACTORISED[model] | options)


def log_probs_of_y(network, values, x=0.5):
    return bn.score(network, pd.DataFrame({"x": x, "y": values}), by_node=True)["log_prob_y"].to_numpy()


@pytest.mark.parametrize("model", FACTORISED)
@pytest.mark.parametrize("kind", DISCRETE)
@QUICK
@given(seed=st.integers(0, 1000))
def test_probabilities_sum_to_one_and_samples_follow_them(kind, model, seed):
    network = fit(table(kind, seed), model)
    values = np.union1d(np.arange(-200, 600, 0.5 if kind == "rounded" else 1), table(kind, seed)["y"])
    probabilities = pd.Series(np.exp(log_probs_of_y(network, values)), values)
    assert probabilities.sum() == pytest.approx(1, abs=1e-3)
    shares = network.query(do={"x": 0.5}, draws=True, n=10_000)["y"].value_counts(normalize=True)
    assert (probabilities[shares.index] > 0).all()
    assert probabilities.sub(shares, fill_value=0).abs().max() < 0.02


@pytest.mark.parametrize("model", FACTORISED)
@pytest.mark.parametrize("kind", PARTLY_CONTINUOUS)
@QUICK
@given(seed=st.integers(0, 1000))
def test_the_masses_and_the_density_sum_to_one_and_samples_stay_in_the_support(kind, model, seed):
    rows = table(kind, seed)
    network = fit(rows, model)
    drawn = network.query(do={"x": 0.5}, draws=True, n=10_000)["y"]
    limits = MAKERS[kind](np.array([-700.0, 700.0]))
    assert drawn.between(*limits).all()
    atoms = drawn[drawn.map(drawn.value_counts()) > 4]
    shares = atoms.value_counts() / len(drawn)
    masses = np.exp(log_probs_of_y(network, [*shares.index, 0.5])[:-1])
    np.testing.assert_allclose(masses, shares, atol=0.02)
    edges = np.unique(drawn.quantile(np.linspace(0, 1, 3000), interpolation="nearest"))
    densities = np.exp(log_probs_of_y(network, (edges[1:] + edges[:-1]) / 2))
    assert masses.sum() + densities @ np.diff(edges) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("model", FACTORISED)
@pytest.mark.parametrize("kind", [*DISCRETE, "floor", "spike", "hurdle"])
@QUICK
@given(seed=st.integers(0, 1000))
def test_a_value_is_the_same_evidence_as_the_inequalities_round_it(kind, model, seed):
    rows = table(kind, seed)
    network = fit(rows, model)
    value = rows["y"].mode()[0]
    equal, between = (network.query(given=given, n=2000) for given in (f"y={value}", [f"y>={value}", f"y<={value}"]))
    pd.testing.assert_frame_equal(equal, between, atol=1e-3)
    drawn = network.sample(40_000).query("y == @value")["x"]
    assert equal.loc[0, "mean"] == pytest.approx(drawn.mean(), abs=0.08 + 4 * drawn.sem())


@pytest.mark.parametrize("model", ["gaussian", "grf-markov"])
@pytest.mark.parametrize("kind", MAKERS)
@QUICK
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-3, 1e3, 1e6]))
def test_nothing_depends_on_units(kind, model, seed, unit):
    rows = table(kind, seed)
    plain, scaled = fit(rows, model), fit(rows * unit, model)
    assert scaled.metrics["nll_z"] == pytest.approx(plain.metrics["nll_z"], abs=2e-3)
    np.testing.assert_allclose(scaled.sample(2000).mean() / unit, plain.sample(2000).mean(), rtol=0.01, atol=0.01)


@pytest.mark.parametrize("model", ["grf", "grf-plus", "gnf-s"])
@pytest.mark.parametrize("kind", MAKERS)
def test_other_flows_keep_to_the_support_too(kind, model):
    rows = table(kind, 0)
    network = bn.fit([("x", "y")], rows, model, epochs=3, blocks=2, all_rows=False)
    drawn = network.sample(2000)
    assert np.isfinite(network.log_prob(drawn)).all()
    assert drawn["y"].min() >= (rows["y"].min() if kind in ("binary", "dose", "day", "floor", "hurdle") else -np.inf)


def mixed_table():
    rows = pd.DataFrame({kind: table(kind, seed)["y"] for seed, kind in enumerate(MAKERS)})
    return rows.assign(word=np.random.default_rng(0).choice(["a", "b", "c"], len(rows)))


@pytest.mark.parametrize("model", ["grf-markov", "gnf-a", "gnf-s", "gnf-m"])
def test_cells_train_on_the_kernels_with_the_gradient_of_plain_torch(model, device):
    rows = mixed_table()
    edges = [*zip(rows.columns[:-1], rows.columns[1:], strict=True), ("word", "extra")]
    rows["extra"] = np.random.default_rng(1).normal(size=len(rows))
    options = {"blocks": 2 if model == "grf-markov" else 1, "epochs": 1, "types": {"word": "categorical"}}
    network = bn.fit(edges, rows, model, all_rows=False, **options)
    fast, plain = (
        bn.load(network, device=device, backend=backend).objective.train() for backend in ("fused", "reference")
    )
    batch = fast.epoch_batch(Batch.of(network.columns.encode(rows[:200].astype({"word": "str"})), fast.device), None)
    update = Update(fast)
    direct = fast.direct_gradient(batch, None, update.slope_cache)
    assert direct is not None or device == "cuda"
    expected = Update(plain).autograd_gradient(batch)
    torch.testing.assert_close(direct or update.gradient(batch), expected, rtol=2e-2, atol=2e-3)


def messy_column(random, rows):
    """Return values of some shape that are perhaps rounded, cut off, heaped and censored."""
    z = random.normal(size=rows)
    shapes = [30 * z + 100, np.exp(2 * z), random.beta(0.5, 2, rows), random.poisson(3 * np.exp(z)), -np.exp(z)]
    shapes += [np.ceil(50 * np.exp(z)), 3 + np.exp(z)]
    values = shapes[random.integers(len(shapes))].astype(float)
    if random.random() < 0.5:
        step = 10 ** np.floor(np.log10(values.std())) / random.choice([2, 4, 10])
        values = np.where(random.random(rows) < 0.02, values, (np.rint(values / step) * step).round(9))
    values = values.clip(*np.quantile(values, [random.choice([0, 0, 0.3]), random.choice([1, 1, 0.9])]))
    values = np.where(random.random(rows) < random.choice([0, 0, 0.05, 0.4]), np.median(values), values)
    limit = np.sort(values)[rows // 5]
    return np.where(values < limit, f"<{limit}", values.astype(str)) if random.random() < 0.2 else values


@pytest.mark.parametrize("seed", range(30))
def test_a_messy_table_and_its_samples_are_possible_and_have_counterfactuals(seed):
    random = np.random.default_rng(seed)
    count = random.choice([30, 400])
    rows = pd.DataFrame({"x": random.normal(size=count), "y": messy_column(random, count)})
    for model, options in (("gaussian", {}), ("grf-markov", {"epochs": 2, "blocks": 1})):
        network = bn.fit([("x", "y")], rows, model, all_rows=False, **options)
        column = network.columns.by_name["y"]
        assert np.isfinite(column.point(column.decode(np.array([-30.0, 30.0])))).all()
        assert np.isfinite(network.log_prob(rows)).all()
        assert np.isfinite(network.log_prob(network.sample(500))).all()
        assert network.query(counterfactual=rows, do="x=0", n=100)["y"].notna().all()
