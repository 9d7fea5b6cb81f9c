"""An entry in the registry: how to build a model, and which options it takes."""

import hashlib
import linecache
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.options import spell

BUDGETS = {"small": 5_000, "large": 15_000}
# These have a flag of their own. Every other option of a model is given with --set.
FLAGS = ("budget", "blocks", "width", "activation", "iw_samples", "dreg", "warmup")


@dataclass(frozen=True)
class Option:
    """A number from `low` to `high`, text, a switch, or one of `choices`. A default of None lets the model choose."""

    default: Any
    meaning: str
    kind: type = int
    low: float = 1
    high: float = math.inf
    choices: tuple[str, ...] = ()

    def parse(self, given: Any, label: str) -> Any:
        if self.choices:
            if given not in self.choices:
                raise InputError(f"{label}: unknown value {given!r}.{did_you_mean(str(given), self.choices)}")
            return given
        if self.kind is str:
            return str(given)
        if self.kind is bool:
            return Option(None, "", choices=("true", "false")).parse(str(given).lower(), label) == "true"
        try:
            value = self.kind(str(given))
        except ValueError:
            value = math.nan
        if not self.low <= value <= self.high:
            number = "a whole number" if self.kind is int else "a number"
            upper = "up" if self.high == math.inf else f"to {self.high:,}"
            raise InputError(
                f"{label}: expected {number} from {self.low} {upper}, not {given!r}. It is {self.meaning}."
            )
        return value


@dataclass(frozen=True)
class Model:
    """`builder(wiring, options)` gives the flow; it may be named as "module:function".

    `reach` is what a node's term of the density may depend on. `updates` is the length of the cosine
    schedule on ample data; with 0 the flow has a `fit(rows)` of its own. `fused(options)` says whether
    the fused kernels can run it.
    """

    name: str
    summary: str
    builder: str | Callable[..., Any]
    reach: Literal["parents", "ancestors", "all"]
    tasks: tuple[str, ...] = ("density",)
    options: Mapping[str, Option] = field(default_factory=dict)
    updates: int = 10_000
    rate: float = 0.01  # the usual learning rate
    ramp: int = 0  # the first updates, over which the learning rate rises if there are several blocks
    fused: Callable[[Mapping[str, Any]], bool] = lambda options: False
    follows_graph: bool = True
    infers_positive: bool = False  # takes the log of positive, skewed columns
    mixed: bool = False  # takes text, gives categories a likelihood of their own, and trains on rows with gaps
    stray_tails: bool = False  # may put a little mass absurdly far from the data, so such samples are drawn again
    latent: bool = False  # a VAE: it fits the observed columns alone, and its builder takes the Dag

    def resolve(self, given: Mapping[str, Any], backend: str | None = None) -> dict[str, Any]:
        """The builder's options: those given, checked; the defaults of the others; and the back end."""
        options = {name: option.default for name, option in self.options.items()}
        for name, value in given.items():
            label = spell(name) if name in FLAGS else f"--set {name}"
            if name not in self.options:
                hint = "" if name in FLAGS else did_you_mean(name, self.options)
                raise InputError(f"{label}: the model {self.name} has no such option.{hint}")
            options[name] = self.options[name].parse(BUDGETS.get(value, value) if name == "budget" else value, label)
        if backend == "fused" and not self.fused(options):
            raise InputError(f"--backend fused: with these options, {self.name} runs in plain torch only.")
        return options | {"backend": backend or ("fused" if self.fused(options) else "reference")}

    def source_id(self) -> str:
        """A hash of the file that defines a model from outside the package, so that editing it makes new runs."""
        if isinstance(self.builder, str) and self.builder.startswith("bnflow_cli."):
            return ""
        builder = resolve_name(self.builder) if isinstance(self.builder, str) else self.builder
        code = getattr(builder.__init__ if isinstance(builder, type) else builder, "__code__", None)  # type: ignore[misc]
        lines = linecache.getlines(code.co_filename) if code else []
        return hashlib.sha256("".join(lines).encode()).hexdigest()[:12]

    def build(self, wiring: Any, options: dict[str, Any]) -> Any:
        return (resolve_name(self.builder) if isinstance(self.builder, str) else self.builder)(wiring, options)
