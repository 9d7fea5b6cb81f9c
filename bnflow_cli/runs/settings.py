"""The settings of one run, checked. `train`'s options and the library's keywords both end here."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bnflow_cli.errors import InputError, did_you_mean, flag
from bnflow_cli.graph.variants import STRUCTURES
from bnflow_cli.models.entry import FLAGS, Model
from bnflow_cli.models.registry import find_model
from bnflow_cli.training.structure.methods import given_penalties

Count = Annotated[int, Field(ge=1, le=10**9)]
# Only a model that is trained by updates uses these.
LOOP_OPTIONS = ("schedule", "epochs", "patience", "batch_size", "lr", "ramp", "weight_decay")


class Learning(BaseModel):
    """How a recipe's run learns the graph that it then follows."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    learn: str
    min_gain: float | None = None
    max_parents: int | None = None
    l1: float | None = None
    normalizer: str | None = None
    effort: Annotated[float, Field(gt=0, le=1)] = 1.0  # the share of the poster method's updates


class Settings(BaseModel):
    """Everything but the graph and the data. None leaves the choice to the model or the schedule."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str
    task: Literal["density", "inference"] = "density"
    structure: str = "true"
    options: dict[str, Any] = {}  # the model's own, with `backend`
    split_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    train_size: Annotated[int, Field(le=10**8)] | Literal["2G"] | None = None
    raw: bool = False
    schedule: Literal["cosine", "plateau"] = "cosine"
    epochs: Count | None = None
    patience: Count | None = None
    batch_size: Count = 100
    lr: Annotated[float, Field(gt=0)] = 0.01
    ramp: Annotated[int, Field(ge=0, le=10**9)] | None = None  # the first updates, over which the rate rises from 0
    tempering: Annotated[int, Field(ge=0, le=10**9)] | None = None  # the first updates of inference, on a softer target
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    seed: int = 0
    device: str = "cpu"
    learning: Learning | None = None

    @property
    def entry(self) -> Model:
        return find_model(self.model)


def check_device_name(device: str) -> None:
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", device):
        raise InputError(f"--device: expected cpu, cuda or cuda:N, not {device!r}.")


def make_settings(model: str, own: dict[str, Any], given: dict[str, Any]) -> Settings:
    """`own` holds what --set gave; `given` holds the other options, with None for one left out."""
    entry = find_model(model)
    given = {name: value for name, value in given.items() if value is not None}
    own = own | {name: given.pop(name) for name in FLAGS if name in given}
    backend = given.pop("backend", None)
    if backend not in (None, "fused", "reference"):
        raise InputError(f"--backend: expected fused or reference, not {backend!r}.")
    for name in given:
        if name not in Settings.model_fields:
            raise InputError(f"unknown option {name!r}.{did_you_mean(name, [*Settings.model_fields, *FLAGS])}")
        if name in LOOP_OPTIONS and not entry.updates:
            raise InputError(f"{flag(name)}: the model {model} is fitted in closed form, and does not use it.")
    given.setdefault("lr", entry.rate)
    try:
        settings = Settings(model=model, options=entry.resolve(own, backend), **given)
    except ValidationError as error:
        problem = error.errors()[0]
        expected = problem["msg"].removeprefix("Input ")
        raise InputError(
            f"{flag(problem['loc'][problem['loc'][0] == 'learning'])}: {problem['input']!r} {expected}."
        ) from None
    if settings.task not in entry.tasks:
        raise InputError(f"--task {settings.task}: the model {model} serves only {' and '.join(entry.tasks)}.")
    if settings.tempering is not None and settings.task != "inference":
        raise InputError("--tempering: only --task inference uses it.")
    if settings.structure not in STRUCTURES:
        raise InputError(
            f"--structure: unknown value {settings.structure!r}.{did_you_mean(settings.structure, STRUCTURES)}"
        )
    if settings.structure != "true" and not entry.follows_graph:
        raise InputError(f"--structure: the model {model} does not use the graph's edges.")
    check_device_name(settings.device)
    if settings.learning:
        if settings.structure != "true" or settings.task != "density" or entry.latent or not entry.follows_graph:
            raise InputError("structure: a learned graph serves only a graphical flow, for density.")
        given_penalties(settings.learning.learn, settings.learning.model_dump(exclude={"learn", "effort"}))
        return settings.model_copy(update={"structure": "learned"})
    return settings
