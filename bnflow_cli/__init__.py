"""Normalizing flows that follow a Bayesian network. Each command is a function that gives a DataFrame.

runs = bnflow_cli.train("ecoli", "grf", seed="0:2")
bnflow_cli.invert(runs, alpha="0.1:1.9")
bnflow_cli.report(runs)
"""

from importlib import import_module
from typing import Any

from bnflow_cli.errors import InputError, RunFailed

# Each function's module. They load on first use, as some of them import torch.
_MODULES = {
    "train": "train",
    "invert": "invert",
    "report": "report",
    "sample": "sample",
    "score": "score",
    "load": "sample",
    "latents": "latents",
    "query": "query",
    "learn": "learn",
    "run": "run",
    "register": "plugins",
    "load_plugin": "plugins",
    "Model": "plugins",
    "Option": "plugins",
    "describe": "graph",
    "compare": "graph",
    "Table": "arguments",
    "simulate": "graph",
    "catalogue": "graph",
    "bench": "bench",
}
__all__ = ["InputError", "RunFailed", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
