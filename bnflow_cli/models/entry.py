"""An entry in the registry: how to build a model, and which options it takes."""

import hashlib
import linecache
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.options import check_choice, check_number, spell

if TYPE_CHECKING:
    from torch import nn

BACKENDS = ("fused", "reference")
BUDGETS = {"small": 5_000, "large": 15_000}
# `train` takes these as keywords of their own. Every other option of a model goes in `options`.
KEYWORD_OPTIONS = ("budget", "blocks", "width", "activation", "iw_samples", "dreg", "warmup")

# Each model declares its own options, so their names and types are not known here.
Options = dict[str, Any]
OptionValue = int | float | bool | str


@dataclass(frozen=True)
class Option:
    """An option of a model.

    Args:
        default: Its value where none is given. None lets the model choose.
        meaning: What it is, in a few words, for messages.
        kind: One of int, float, bool and str.
        low: The least that a number can be.
        high: The most that a number can be.
        choices: The only texts that it takes, if there is such a list.

    Example:
        >>> Option(8, "the spline's bins", low=2, high=100).parse("16", "bins")
        16
    """

    default: OptionValue | None
    meaning: str = ""
    kind: type = int
    low: float = 1
    high: float = math.inf
    choices: tuple[str, ...] = ()

    def parse(self, given: object, label: str) -> OptionValue:
        """Return a value or its text as the option's type, or refuse it in a message that starts with `label`."""
        if self.choices:
            return check_choice(label, given, self.choices)
        if self.kind is str:
            return str(given)
        if self.kind is bool:
            return check_choice(label, str(given).lower(), ("true", "false")) == "true"
        try:
            return check_number(label, given, self.kind, self.low, self.high)
        except InputError as error:
            raise InputError(f"{error} It is {self.meaning}." if self.meaning else str(error)) from None


@dataclass(frozen=True)
class Model:
    """A model, as the registry knows it before it is built.

    Args:
        name: The name by which users choose it.
        summary: One line for the list of models.
        builder: A function of the wiring and the options that returns the flow, or its name as "module:function".
            It gets a copy of the options, and writes to that any size that it chooses.
        reach: What a node's term of the density may depend on.
        tasks: Which of "density" and "inference" it serves.
        options: Its own options, by name.
        updates: The length of the cosine schedule on ample data. With 0, the flow has a `fit(rows)` of its own.
        rate: Its usual learning rate.
        ramp: The number of first updates over which that rate rises, if the model has several blocks.
        fused: A function of the options that says whether the fused kernels can run it.
        follows_graph: Whether it uses the graph's edges.
        infers_positive: Whether it takes the log of skewed columns, and bends others to suit it.
        mixed: Whether it takes words, gives unordered levels a softmax, and trains on incomplete rows.
        stray_tails: Whether it may put a little mass absurdly far out, so that it goes on as a line past the data.
        latent: Whether it is a VAE, which fits the observed columns alone and whose builder takes the Dag.
        averaged: Whether validation judges, and keeps, a moving average of its weights for a density. An option
            of this name takes its place.

    Example:
        >>> Model("mine", "a flow of my own", "my_package:build", "parents").resolve({})
        {'backend': 'reference'}
    """

    name: str
    summary: str
    builder: "str | Callable[..., nn.Module]"
    reach: Literal["parents", "ancestors", "all"]
    tasks: tuple[str, ...] = ("density",)
    options: Mapping[str, Option] = field(default_factory=dict)
    updates: int = 10_000
    rate: float = 0.01
    ramp: int = 0
    fused: Callable[[Options], bool] = lambda options: False
    follows_graph: bool = True
    infers_positive: bool = True
    mixed: bool = False
    stray_tails: bool = False
    latent: bool = False
    averaged: bool = False

    def resolve(self, given: Mapping[str, object], backend: object = None) -> Options:
        """Return the builder's options: those given, once checked, the others' defaults, and the back end."""
        options: Options = {name: option.default for name, option in self.options.items()}
        for name, value in given.items():
            label = spell(name) if name in KEYWORD_OPTIONS else f"{spell('options')} {name}"
            if name not in self.options:
                hint = "" if name in KEYWORD_OPTIONS else did_you_mean(name, self.options)
                raise InputError(f"{label}: the model {self.name} has no such option.{hint}")
            if name == "budget" and value in BUDGETS:
                value = BUDGETS[str(value)]
            options[name] = self.options[name].parse(value, label)
        if backend is None:
            backend = "fused" if self.fused(options) else "reference"
        if backend == "fused" and not self.fused(options):
            raise InputError(f"{spell('backend', 'fused')}: with these options, {self.name} runs in plain torch only.")
        return options | {"backend": check_choice(spell("backend"), backend, BACKENDS)}

    @property
    def built_in(self) -> bool:
        """Whether the model comes with the package."""
        return isinstance(self.builder, str) and self.builder.startswith("bnflow_cli.")

    def _builder(self) -> "Callable[..., nn.Module]":
        return resolve_name(self.builder) if isinstance(self.builder, str) else self.builder

    def source_id(self) -> str:
        """Return a hash of the file that defines a plugin's model, so that editing it makes new runs."""
        if self.built_in:
            return ""
        builder = self._builder()
        while isinstance(builder, partial):
            builder = builder.func
        function = builder.__init__ if isinstance(builder, type) else builder  # type: ignore[misc]
        code = getattr(function, "__code__", None)
        lines = linecache.getlines(code.co_filename) if code else []
        return hashlib.sha256("".join(lines).encode()).hexdigest()[:12]

    def build(self, graph: object, options: Options) -> "tuple[nn.Module, Options]":
        """Return the model on a wiring or, for a VAE, on a Dag. Also return the options with the sizes it chose."""
        sized = dict(options)
        return self._builder()(graph, sized), sized
