"""From a recipe's grid to the runs that it asks for, with all input checked before any is trained."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bnflow_cli.api.arguments import as_spec, with_reading
from bnflow_cli.data.reading.sources import Table
from bnflow_cli.discovery.table import column_names
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec
from bnflow_cli.store.conditions import Condition
from bnflow_cli.store.identity import Planned
from bnflow_cli.sweeps.jobs import Step, make_step
from bnflow_cli.sweeps.recipe import (
    LEARNING,
    LISTS,
    MAPPINGS,
    NEVER_CHOSEN,
    READING,
    SETTINGS,
    TABLES,
    Cell,
    Recipe,
)
from bnflow_cli.training.dataset import Dataset, prepare
from bnflow_cli.training.settings import Settings, make_settings

log = logging.getLogger("bnflow")

QUICK_ROWS, QUICK_EPOCHS, QUICK_EFFORT = 200, 2, 0.02


class _Trial(Planned):
    """Its rows count as other rows, even where the table is too small to be cut: no real run compares with it."""

    @cached_property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"train_id": f"quick-{self.data.train_id}"}


@dataclass(frozen=True)
class Request:
    planned: Planned
    part: str
    shown: dict[str, str | None]  # the options that vary in the recipe
    steps: list[Step]
    turn: int  # its seed's place among the seeds
    contest: str  # the same for runs that `choose` decides among
    candidate: str  # and this for those that differ only in their seed
    chosen_among: bool

    @property
    def label(self) -> str:
        named = {"graph": self.planned.data.spec.name, "model": self.planned.settings.model}
        others = (f"{name}={value}" for name, value in self.shown.items() if value and name not in named)
        return " ".join([*named.values(), *others, f"seed={self.planned.settings.seed}"])


def _as_text(key: str, given: Any) -> Any:
    """As a recipe would hold it. Commas part values, except in an edge or the name of a file."""
    if isinstance(given, Mapping):
        return {
            name: _as_text(name, value) if isinstance(value, Mapping) else str(value) for name, value in given.items()
        }
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
    whole = key.replace("-", "_").rpartition(".")[2] in ("drop_edge", *MAPPINGS)
    return [part for text in texts for part in ([text] if whole or os.path.exists(text) else text.split(","))]  # noqa: PTH110


def _settings(options: dict[str, Any]) -> Settings:
    given = {key: value for key, value in options.items() if value is not None and key not in READING}
    learning = {key: given.pop(key) for key in LEARNING if key in given}
    common = {key: given.pop(key) for key in SETTINGS if key in given}
    if common.get("structure") == "learned":
        common |= {"structure": None, "learning": {"learn": "search"} | learning}
    return make_settings(common.pop("model"), given, common)


def _shortened(settings: Settings) -> Settings:
    brief = settings.learning and settings.learning.model_copy(update={"effort": QUICK_EFFORT})
    # At the full rate, Adam's first few steps overshoot.
    loop = {"epochs": QUICK_EPOCHS, "lr": settings.lr / 10} if settings.entry.updates else {}
    return settings.model_copy(update={"learning": brief} | loop)


def _spec(options: dict[str, Any]) -> Spec:
    reading = options.get("na") or (), options.get("columns")
    if options.get("graph"):
        spec = with_reading(
            as_spec(options["graph"], options.get("adjacency"), options.get("drop_edge") or ()), *reading
        )
    elif options.get("data") and options.get("structure") in ("full", "coupling", "empty", "learned"):
        table = Table.of(options["data"], options.get("rename"), reading[0], reading[1] or ())
        nodes = Dag(dict.fromkeys(column_names(table, ()), ()))
        spec = with_reading(Spec(table.path.stem if table.path else "table", None, nodes), *reading)
    else:
        raise InputError("there is no graph. Add a line such as 'graph: ecoli', or give --set graph=FILE.")
    return spec.with_overrides(options.get("latent") or (), options.get("type"))


class _Datasets:
    """Runs that read the same rows in the same way share them."""

    def __init__(self, quick: bool) -> None:
        self.most_rows, self.made = QUICK_ROWS if quick else None, dict[str, Dataset]()
        self.specs: dict[str, Spec] = {}

    def spec(self, options: dict[str, Any]) -> Spec:
        key = repr([*map(options.get, READING), options.get("graph") or options.get("structure")])
        return self.specs.get(key) or self.specs.setdefault(key, _spec(options))

    def of(self, spec: Spec, options: dict[str, Any], settings: Settings) -> Dataset:
        entry = settings.entry
        ways = settings.task, settings.train_size, settings.split_seed, settings.raw, entry.latent, entry.mixed
        key = repr([*map(options.get, READING), *ways, entry.infers_positive])
        if key not in self.made:
            sources = {name: options.get(name) for name in (*TABLES, "rename")}
            self.made[key] = prepare(spec, settings, **sources, most_rows=self.most_rows)
            if inferred := self.made[key].columns.describe():
                log.info("%s, for %s: %s", self.made[key].spec.name, entry.name, inferred)
        return self.made[key]


def _kept(recipe: Recipe, cells: list[tuple[Cell, Settings]], only: Mapping[str, Any]) -> list[tuple[Cell, Settings]]:
    """A value matches as the recipe writes it, or as it is resolved."""
    for key, given in only.items():
        name = key.replace("-", "_")
        if name == "seed":
            raise InputError("--only seed: give the seeds with --set seed=SEEDS.")
        written = [cell.part if name == "part" else cell.options.get(name) for cell, _ in cells]
        resolved = [
            (own.model_dump() | own.options).get(name, text) for (_, own), text in zip(cells, written, strict=True)
        ]
        kept: set[int] = set()
        for value in _as_text(key, given):
            holds = Condition(name, "=", value).holds
            if not (found := {k for k, own in enumerate(resolved) if holds(own) or (written[k] or "default") == value}):
                hint = did_you_mean(value, {str(own or "default") for own in written})
                raise InputError(f"--only {key}={value}: no run of {recipe.label} has that.{hint}")
            kept |= found
        cells = [cells[k] for k in sorted(kept)]
    return cells


def _contests(cells: Sequence[Cell]) -> list[str]:
    """The same for cells that `choose` decides among. If it chooses the model, a model's own options go with it."""
    values: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    models = defaultdict(set)
    for cell in cells:
        models[cell.part].add(cell.options["model"])
        for key, value in cell.options.items():
            values[cell.part, key][cell.options["model"]].add(repr(value))
    shared = {at for at, own in values.items() if len({frozenset(own[model]) for model in models[at[0]]}) == 1}

    def parts(cell: Cell, key: str) -> bool:
        chosen = cell.directions["choose"]
        return key not in chosen and ("model" not in chosen or key in NEVER_CHOSEN or (cell.part, key) in shared)

    return [repr([cell.part, sorted(item for item in cell.options.items() if parts(cell, item[0]))]) for cell in cells]


def _check_choices(recipe: Recipe, requests: Sequence[Request]) -> None:
    first: dict[str, Planned] = {}
    for request in requests:
        one, other = first.setdefault(request.contest, request.planned), request.planned
        if one.data.columns.names != other.data.columns.names or len(one.data.splits.valid) != len(
            other.data.splits.valid
        ):
            raise InputError(
                f"{recipe.place(request.part)}: choose: {one.settings.model} and {other.settings.model} validate on "
                "different rows or columns, so their losses do not compare."
            )


def _absence(cell: Cell, named: set[str]) -> str | None:
    """Why the cell is skipped, if it lacks a table that the user may not have. One that they named must be there."""
    for key, path in ((key, cell.options.get(key)) for key in TABLES):
        if path and not os.path.exists(path):  # noqa: PTH110
            if path in named or not cell.directions["supply"]:
                raise InputError(f"{path}: no such file.")
            how = f"--set {cell.part}{'.' * bool(cell.part)}{key}=FILE"
            return f"there is no {path}. {cell.directions['supply']} Save it so, or give {how}."
    return None


def plan(recipe: Recipe, overrides: Mapping[str, Any], only: Mapping[str, Any], quick: bool) -> list[Request]:
    changes, checked = {key: _as_text(key, value) for key, value in overrides.items()}, []
    for cell in recipe.cells(changes):
        with located(recipe.place(cell.part)):
            checked.append((cell, _settings(cell.options)))
    checked = _kept(recipe, checked, only)
    cells = [cell for cell, _ in checked]
    keys = dict.fromkeys(key for cell in cells for key in cell.options if key not in (*LISTS, *MAPPINGS))
    varying = [key for key in keys if len({cell.options.get(key) for cell in cells}) > 1]
    datasets, named, requests = _Datasets(quick), {value for own in changes.values() for value in own}, []
    skipped: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # the models, by part and reason
    for (cell, full), contest in zip(checked, _contests(cells), strict=True):
        options, settings, then = cell.options, _shortened(full) if quick else full, cell.directions["then"]
        with located(recipe.place(cell.part)):
            if reason := _absence(cell, named):
                skipped[cell.part, reason] = {}
                continue
            spec = datasets.spec(options)
            try:
                data = datasets.of(spec, options, settings)
            except InputError as error:
                if not cell.directions["optional"]:
                    raise
                skipped[cell.part, str(error).replace(f"the model {settings.model}", "the model")][settings.model] = (
                    None
                )
                continue
            steps = [make_step(name, own, data, settings, options, quick) for name, own in then.items()]
        shown, chosen = {key: options.get(key) for key in varying}, bool(cell.directions["choose"])
        for turn, seed in enumerate(cell.seeds[: 1 if quick else None]):
            planned = (_Trial if quick else Planned)(data, settings.model_copy(update={"seed": seed}))
            requests.append(Request(planned, cell.part, shown, steps, turn, contest, repr(options), chosen))
    reasons = [", ".join([recipe.place(part), *models]) + f": {reason}" for (part, reason), models in skipped.items()]
    reasons = [
        own + " Here, write such an option as --set KEY=VALUE." * ("--set" not in own and " --" in own)
        for own in reasons
    ]
    if not requests:
        raise InputError(f"there is nothing to run. {reasons[0]}")
    _check_choices(recipe, requests)
    for reason in reasons:
        log.warning("Skipped %s", reason)
    return requests
