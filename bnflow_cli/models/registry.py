"""The table of models. It imports no torch, so that listing and checking options is quick."""

import logging
import runpy
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.kernels.layout import ACTIVATIONS
from bnflow_cli.models.entry import Model, Option

BOTH_TASKS = ("density", "inference")

BUDGET = {"budget": Option(None, "the most parameters: small (5,000), large (15,000) or a number", high=10_000_000)}
WIDTH = {"width": Option(None, "hidden units in each layer", high=100_000)}
SIZE = BUDGET | {"blocks": Option(None, "the number of blocks, or steps", high=1_000)} | WIDTH
LIPMISH = {"activation": Option("lipmish", "the hidden units' activation", choices=ACTIVATIONS)}
LIPSCHITZ = {"lipschitz": Option(0.99, "the bound on each matrix's spectral norm", float, 0.01, 0.999)}
DEPTH = {"hidden_layers": Option(1, "hidden layers in each block or conditioner", high=8)}
DECAY = {"decay": Option(1000.0, "decoupled decay of the hidden units' outgoing weights, times the rows", float, 0)}
RESIDUAL = SIZE | LIPMISH | LIPSCHITZ | DEPTH
GNF = (
    SIZE
    | DEPTH
    | DECAY
    | {"activation": Option("elu", "the conditioner's activation", choices=("elu", "relu", "tanh"))}
)
INTEGRAND = {
    "embedding": Option(8, "the numbers that the conditioner gives the integrand", high=1_000),
    "integrand_width": Option(16, "hidden units in each of the integrand's layers", high=1_000),
    "integrand_layers": Option(2, "the integrand's hidden layers", high=8),
    "quadrature": Option(20, "Clenshaw-Curtis intervals in training", low=2, high=500),
}
ODE = {
    "hidden_layers": Option(2, "hidden layers", high=8),
    "tolerance": Option(1e-3, "the solver's tolerance in training", float, 1e-7, 0.1),
}
DETERMINANT = {"determinant": Option("roulette", "how training finds it", choices=("roulette", "exact"))}
VAE = WIDTH | {
    "iw_samples": Option(1, "importance samples in the objective; 1 is the ELBO", high=1_000),
    "warmup": Option("none", "the latents whose KL term is phased in: none, all, select or NAME,NAME", str),
    "warmup_epochs": Option(None, "the length of the warm-up, in epochs", high=100_000),
    "nll_samples": Option(50, "importance samples for nll", low=2, high=100_000),
}
DEEP_KL = {"deep_kl": Option(0.9, "the KL weight of a latent that has no observed child", float, 0.1, 1)}
DREG = {"dreg": Option(False, "doubly reparameterised gradients", bool)}
# The baselines have no warm-up by default: with few rows they overfit before it ends.
WARMED = {"warmup": replace(VAE["warmup"], default="all")}
SIREN = VAE | WARMED | DREG | LIPMISH | {"blocks": Option(5, "blocks in each of the two flows", high=1_000)}


def _always(options: Mapping[str, Any]) -> bool:
    return True


def _if_shallow(options: Mapping[str, Any]) -> bool:
    return options["hidden_layers"] == 1


def _entry(name: str, summary: str, builder: str, reach: Any, **rest: Any) -> tuple[str, Model]:
    return name, Model(name, summary, f"bnflow_cli.models.{builder}", reach, **rest)


# fmt: off
MODELS = dict([
    _entry("gaussian", "linear Gaussian network, in closed form", "gaussian:build", "parents", updates=0,
           fused=_always),
    _entry("grf", "graphical residual flow", "grf:build", "ancestors",
           tasks=BOTH_TASKS, options=RESIDUAL, updates=30_000, fused=_if_shallow),
    _entry("grf-plus", "GRF bounded on the diagonal alone, with scales", "grf_plus:build", "ancestors",
           tasks=BOTH_TASKS, options=SIZE | LIPMISH | DECAY, updates=30_000, fused=_always, infers_positive=True,
           stray_tails=True),
    _entry("grf-markov", "factorises exactly; takes text and gaps; answers queries", "grf_markov:build", "parents",
           options=SIZE | LIPMISH | DECAY, updates=30_000, fused=_always, infers_positive=True, mixed=True),
    _entry("gnf-a", "graphical normalizing flow, affine", "gnf:build_affine", "ancestors",
           tasks=BOTH_TASKS, options=GNF, updates=15_000, ramp=1_000, fused=_if_shallow),
    _entry("gnf-m", "graphical normalizing flow, monotonic", "gnf:build_monotonic", "ancestors",
           tasks=BOTH_TASKS, options=GNF | INTEGRAND, updates=10_000, fused=_if_shallow),
    _entry("gnf-s", "graphical normalizing flow, spline", "gnf:build_spline", "ancestors",
           tasks=BOTH_TASKS, options=GNF | {"bins": Option(8, "the spline's bins", low=2, high=100)},
           updates=30_000, fused=_if_shallow),
    _entry("sccnf", "structured conditional continuous flow", "sccnf:build", "ancestors",
           tasks=BOTH_TASKS, options=BUDGET | WIDTH | ODE, updates=2_000, fused=_always),
    _entry("rf", "residual flow with no graph", "rf:build", "all",
           options=RESIDUAL | DETERMINANT, updates=20_000, follows_graph=False),
    _entry("siren-vae", "VAE whose latents follow the graph", "siren:build", "ancestors",
           options=SIREN | LIPSCHITZ, updates=30_000, fused=_always, latent=True),
    _entry("siren-plus", "SIReN-VAE with grf-plus blocks and linear paths", "siren:build_plus", "ancestors",
           options=SIREN | DECAY | DEEP_KL,
           updates=30_000, fused=_always, latent=True),
    _entry("vae", "VAE with independent latents", "vae:build_plain", "all",
           options=VAE | DREG, updates=30_000, rate=0.001, fused=_always, latent=True, follows_graph=False),
    _entry("vae-iaf-maf", "VAE with an IAF posterior and a MAF prior", "vae:build_autoregressive", "all",
           options=VAE | {"blocks": Option(3, "steps in each of the two flows", high=100)},
           updates=30_000, rate=0.001, fused=_always, latent=True, follows_graph=False),
])
# fmt: on


def register(model: Model) -> None:
    """Add a model of your own."""
    if model.name in MODELS:
        raise InputError(f"there is a model named {model.name!r} already.")
    MODELS[model.name] = model


@cache
def _run_plugin(path: Path) -> None:
    before = len(MODELS)
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"--plugin {path}: {type(error).__name__}: {error}") from None
    if len(MODELS) == before:
        raise InputError(f"--plugin {path}: the file registers no model. It must call bnflow_cli.register.")


def load_plugin(path: str | Path) -> None:
    """Run a Python file that calls `register`, once."""
    _run_plugin(Path(path).resolve())


def all_models() -> dict[str, Model]:
    """With those that installed packages offer through the entry point group `bnflow.models`."""
    for point in entry_points(group="bnflow.models"):
        try:
            model = point.load()
            MODELS.setdefault(model.name, model)
        except Exception as error:
            logging.getLogger("bnflow").warning("The model %r (%s) did not load: %s", point.name, point.value, error)
    return MODELS


def find_model(name: str) -> Model:
    if name not in MODELS and name not in all_models():
        raise InputError(f"unknown model {name!r}.{did_you_mean(name, MODELS)} A model of your own needs its --plugin.")
    return MODELS[name]
