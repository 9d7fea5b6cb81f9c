"""The table of models. It stands apart from them and imports no torch, so that checking options is quick."""

import logging
import runpy
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.kernels.layout import ACTIVATIONS
from bnflow_cli.models.entry import Model, Option, Options
from bnflow_cli.options import spell

FOLDER = "bnflow_cli.models.families"
BOTH_TASKS = ("density", "inference")

BUDGET = {"budget": Option(None, "the most parameters: small (5,000), large (15,000) or a number", high=10_000_000)}
WIDTH = {"width": Option(None, "hidden units in each layer", high=100_000)}
SIZE = BUDGET | {"blocks": Option(None, "the number of blocks, or steps", high=1_000)} | WIDTH
LIPMISH = {"activation": Option("lipmish", "the hidden units' activation", choices=ACTIVATIONS)}
LIPSCHITZ = {"lipschitz": Option(0.99, "the bound on each matrix's spectral norm", float, 0.01, 0.999)}
DEPTH = {"hidden_layers": Option(1, "hidden layers in each block or conditioner", high=8)}
DECAY = {"decay": Option(1000.0, "decoupled decay of the hidden units' outgoing weights, times the rows", float, 0)}
RESIDUAL = SIZE | LIPMISH | LIPSCHITZ | DEPTH
CONDITIONER_ACTIVATION = {"activation": Option("elu", "the conditioner's activation", choices=("elu", "relu", "tanh"))}
TAILS = {"tails": Option("straight", "how the map goes on past the data", choices=("straight", "learned"))}
AVERAGED = {"averaged": Option(True, "whether a moving average of the weights is kept", bool)}
GNF = SIZE | DEPTH | DECAY | CONDITIONER_ACTIVATION | TAILS | AVERAGED
BINS = {"bins": Option(8, "the spline's bins", low=2, high=100)}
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
IAF_STEPS = {"blocks": Option(3, "steps in each of the two flows", high=100)}
DEEP_KL = {"deep_kl": Option(0.9, "the KL weight of a latent that has no observed child", float, 0.1, 1)}
DREG = {"dreg": Option(False, "doubly reparameterised gradients", bool)}
# The baselines have no warm-up by default: with few rows they overfit before it ends.
WARMED = {"warmup": replace(VAE["warmup"], default="all")}
SIREN = VAE | WARMED | DREG | LIPMISH | {"blocks": Option(5, "blocks in each of the two flows", high=1_000)}


def _always(options: Options) -> bool:
    return True


def _if_shallow(options: Options) -> bool:
    return options["hidden_layers"] == 1


# fmt: off
_BUILT_IN = [
    Model("gaussian", "linear Gaussian network, in closed form",
          f"{FOLDER}.gaussian:build", "parents", updates=0, fused=_always, infers_positive=False),
    Model("grf", "graphical residual flow",
          f"{FOLDER}.grf:build", "ancestors", BOTH_TASKS, RESIDUAL, updates=30_000, fused=_if_shallow),
    Model("grf-plus", "GRF bounded on the diagonal alone, with scales",
          f"{FOLDER}.grf_plus:build", "ancestors", BOTH_TASKS, SIZE | LIPMISH | DECAY, updates=30_000,
          fused=_always, stray_tails=True, averaged=True),
    Model("grf-markov", "factorises exactly; takes text and missing values; answers queries",
          f"{FOLDER}.grf_markov:build", "parents", options=SIZE | LIPMISH | DECAY, updates=30_000,
          ramp=100, fused=_always, mixed=True, stray_tails=True, averaged=True),
    Model("gnf-a", "graphical normalizing flow, affine",
          f"{FOLDER}.gnf:build_affine", "ancestors", BOTH_TASKS, GNF, updates=15_000, ramp=1_000,
          fused=_if_shallow, stray_tails=True),
    Model("gnf-m", "graphical normalizing flow, monotonic",
          f"{FOLDER}.gnf:build_monotonic", "ancestors", BOTH_TASKS, GNF | INTEGRAND,
          fused=_if_shallow, stray_tails=True),
    Model("gnf-s", "graphical normalizing flow, spline",
          f"{FOLDER}.gnf:build_spline", "ancestors", BOTH_TASKS, GNF | BINS, updates=30_000,
          fused=_if_shallow, stray_tails=True),
    Model("sccnf", "structured conditional continuous flow",
          f"{FOLDER}.sccnf:build", "ancestors", BOTH_TASKS, BUDGET | WIDTH | ODE, updates=2_000, fused=_always),
    Model("rf", "residual flow with no graph",
          f"{FOLDER}.rf:build", "all", options=RESIDUAL | DETERMINANT, updates=20_000, follows_graph=False),
    Model("siren-vae", "VAE whose latents follow the graph",
          f"{FOLDER}.siren:build", "ancestors", options=SIREN | LIPSCHITZ, updates=30_000,
          fused=_always, latent=True),
    Model("siren-plus", "SIReN-VAE with grf-plus blocks and linear paths",
          f"{FOLDER}.siren:build_plus", "ancestors", options=SIREN | DECAY | DEEP_KL, updates=30_000,
          fused=_always, latent=True),
    Model("vae", "VAE with independent latents",
          f"{FOLDER}.vae:build_plain", "all", options=VAE | DREG, updates=30_000, rate=0.001,
          fused=_always, latent=True, follows_graph=False),
    Model("vae-iaf-maf", "VAE with an IAF posterior and a MAF prior",
          f"{FOLDER}.vae:build_autoregressive", "all", options=VAE | IAF_STEPS, updates=30_000, rate=0.001,
          fused=_always, latent=True, follows_graph=False),
]
# fmt: on
MODELS = {model.name: model for model in _BUILT_IN}


def register(model: Model) -> None:
    """Add a model of your own, which every function and command can then use by its name.

    Args:
        model: Its entry. The name must be new.

    Example:
        >>> bn.register(bn.Model("least-squares", "gaussian again", f"{FOLDER}.gaussian:build", "parents", updates=0))
        >>> bn.fit("tree", model="least-squares").sample(3).shape
        (3, 7)
    """
    if model.name in MODELS:
        raise InputError(f"there is a model named {model.name!r} already.")
    MODELS[model.name] = model


@cache
def _run_plugin(path: Path) -> None:
    before = len(MODELS)
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{spell('plugin', str(path))}: {type(error).__name__}: {error}") from None
    if len(MODELS) == before:
        raise InputError(
            f"{spell('plugin', str(path))}: the file registers no model. It must call bnflow_cli.register."
        )


def load_plugin(path: str | Path) -> None:
    """Run a Python file that calls `register`. Loading it again does nothing.

    Args:
        path: The file.

    Example:
        >>> _ = Path("mine.py").write_text("import bnflow_cli as bn; bn.register(bn.Model('mine', '', 'a:b', 'all'))")
        >>> bn.load_plugin("mine.py")
        >>> "mine" in set(bn.catalogue()["name"])
        True
    """
    _run_plugin(Path(path).resolve())


def all_models() -> dict[str, Model]:
    """Return every model, with those that installed packages offer through the entry points `bnflow.models`."""
    for point in entry_points(group="bnflow.models"):
        try:
            model = point.load()
            MODELS.setdefault(model.name, model)
        except Exception as error:
            logging.getLogger("bnflow").warning("The model %r (%s) did not load: %s", point.name, point.value, error)
    return MODELS


def find_model(name: str) -> Model:
    """Return the model of this name."""
    if name not in MODELS and name not in all_models():
        hint = did_you_mean(name, MODELS)
        raise InputError(f"unknown model {name!r}.{hint} A model of your own needs its {spell('plugin')}.")
    return MODELS[name]
