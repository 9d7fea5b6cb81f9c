"""Normalizing flows that follow a Bayesian network.

`fit` returns a model in memory, which scores, samples and answers questions. Each command is also a function that
returns a DataFrame. Bad input raises `InputError`, and messages go to the logger "bnflow".

    >>> import bnflow_cli as bn
    >>> network = bn.fit([("z0", "z1")], bn.simulate("tree", 500), model="gaussian")
    >>> network.query(do={"z0": 1})["node"].tolist()
    ['z0', 'z1']
"""

from importlib import import_module
from typing import Any

from bnflow_cli.errors import InputError, RunFailed

# Each public name's module. They load on first use, as some of them import torch.
_MODULES = {
    **{name: f"api.{name}" for name in ("train", "load", "sample", "score", "query", "latents", "invert")},
    **{name: f"api.{name}" for name in ("report", "learn", "run", "catalogue", "bench")},
    **dict.fromkeys(("describe", "compare", "simulate"), "api.graph"),
    **dict.fromkeys(("register", "load_plugin"), "models.registry"),
    **dict.fromkeys(("Model", "Option"), "models.entry"),
    "fit": "api.train",
    "Network": "network",
    "Table": "data.reading.sources",
}
__all__ = ["InputError", "RunFailed", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
