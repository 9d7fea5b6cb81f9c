"""The settings of one fit, checked. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.variants import STRUCTURES
from bnflow_cli.models.devices import check_device_name
from bnflow_cli.models.entry import KEYWORD_OPTIONS, Model, Option, Options
from bnflow_cli.models.registry import find_model
from bnflow_cli.options import spell

# Only a model that is trained by updates uses these.
LOOP_OPTIONS = ("schedule", "epochs", "patience", "batch_size", "lr", "ramp", "weight_decay")
TWICE_THE_NODES = "2G"

_COUNT = Option(None, high=10**9)
_UPDATES = Option(None, low=0, high=10**9)
_SWITCH = Option(None, kind=bool)
_SEED = Option(None, low=0, high=2**32 - 1)
# How each setting that a user can give is read.
RULES = {
    "task": Option(None, choices=("density", "inference")),
    "structure": Option(None, choices=STRUCTURES),
    "split_seed": _SEED,
    "train_size": Option(None, low=2, high=10**8),
    "all_rows": _SWITCH,
    "raw": _SWITCH,
    "schedule": Option(None, choices=("cosine", "plateau", "training-plateau")),
    "epochs": _COUNT,
    "patience": _COUNT,
    "batch_size": _COUNT,
    "lr": Option(None, kind=float, low=1e-30),
    "ramp": _UPDATES,
    "tempering": _UPDATES,
    "weight_decay": Option(None, kind=float, low=0),
    "seed": _SEED,
    "device": Option(None, kind=str),
}


@dataclass(frozen=True)
class Learning:
    """How a graph is learned from the rows. None leaves the choice to the method."""

    learn: str  # the method
    min_gain: float | None = None
    max_parents: int | None = None
    l1: float | None = None
    normalizer: str | None = None
    effort: float = 1.0  # the share of the poster method's updates


@dataclass(frozen=True)
class Settings:
    """Everything about a fit but its graph and its data. None leaves the choice to the model or the schedule."""

    model: str
    task: str = "density"
    structure: str = "true"
    options: Options = field(default_factory=dict)  # the model's own, with `backend`
    split_seed: int = 0
    train_size: int | str | None = None
    all_rows: bool = False
    raw: bool = False
    schedule: str = "cosine"
    epochs: int | None = None
    patience: int | None = None
    batch_size: int = 100
    lr: float = 0.01
    ramp: int | None = None  # the first updates, over which the rate rises from 0
    tempering: int | None = None  # the first updates of inference, which aim at a softer target
    weight_decay: float = 0.0
    seed: int = 0
    device: str = "cpu"
    learning: Learning | None = None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        """Read the settings that a run stored."""
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        if values.get("learning"):
            values["learning"] = Learning(**values["learning"])
        return cls(**values)

    @property
    def entry(self) -> Model:
        """The model's entry in the registry."""
        return find_model(self.model)


def make_settings(
    model: str, options: Mapping[str, object] | None, given: Mapping[str, object], learning: Learning | None = None
) -> Settings:
    """Check the model's own `options`, and the other keywords of `train`, in which None means left out."""
    entry = find_model(model)
    given = {name: value for name, value in given.items() if value is not None}
    options = {**(options or {}), **{name: given.pop(name) for name in KEYWORD_OPTIONS if name in given}}
    values: Options = {"lr": entry.rate, "options": entry.resolve(options, given.pop("backend", None))}
    for name, value in given.items():
        if name not in RULES:
            raise InputError(f"unknown option {name!r}.{did_you_mean(name, [*RULES, *KEYWORD_OPTIONS])}")
        if name in LOOP_OPTIONS and not entry.updates:
            raise InputError(f"{spell(name)}: the model {model} is fitted in closed form, and does not use it.")
        by_nodes = name == "train_size" and value == TWICE_THE_NODES
        values[name] = value if by_nodes else RULES[name].parse(value, spell(name))
    if learning:
        values["structure"] = "learned"
    settings = Settings(model, learning=learning, **values)
    _check_together(settings)
    return settings


def _check_together(settings: Settings) -> None:
    entry = settings.entry
    check_device_name(settings.device)
    if settings.task not in entry.tasks:
        tasks = " and ".join(entry.tasks)
        raise InputError(f"{spell('task', settings.task)}: the model {entry.name} serves only {tasks}.")
    if settings.learning and (settings.task != "density" or entry.latent or not entry.follows_graph):
        raise InputError("structure: a learned graph serves only a graphical flow, for density.")
    if settings.structure != "true" and not entry.follows_graph:
        raise InputError(f"{spell('structure')}: the model {entry.name} does not use the graph's edges.")
    if settings.tempering is not None and settings.task != "inference":
        raise InputError(f"{spell('tempering')}: only {spell('task', 'inference')} uses it.")
    if settings.all_rows and settings.train_size is not None:
        raise InputError(f"{spell('train_size')} leaves rows out, so it does not go with {spell('all_rows')}.")
