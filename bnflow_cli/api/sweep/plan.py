"""From a recipe's grid to the runs that it asks for, with all input checked before any is trained."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bnflow_cli.api.arguments import as_spec, with_reading
from bnflow_cli.api.sweep.jobs import Step, make_step
from bnflow_cli.data.sources import Table
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec, located
from bnflow_cli.runs.dataset import Dataset, prepare
from bnflow_cli.runs.identity import Planned
from bnflow_cli.runs.settings import Settings, make_settings
from bnflow_cli.runs.sweep.recipe import LEARNING, LISTS, MAPPINGS, READING, SETTINGS, TABLES, Cell, Recipe
from bnflow_cli.training.structure.table import column_names

log = logging.getLogger("bnflow")

QUICK_ROWS, QUICK_EPOCHS, QUICK_EFFORT = 200, 2, 0.02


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


def _settings(options: dict[str, Any], quick: bool) -> Settings:
    given = {key: value for key, value in options.items() if value is not None and key not in READING}
    learning = {key: given.pop(key) for key in LEARNING if key in given}
    common = {key: given.pop(key) for key in SETTINGS if key in given}
    if common.get("structure") == "learned":
        common |= {"structure": None, "learning": {"learn": "search"} | learning}
    settings = make_settings(common.pop("model"), given, common)
    if not quick:
        return settings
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

    def of(self, options: dict[str, Any], settings: Settings) -> Dataset:
        entry = settings.entry
        ways = settings.task, settings.train_size, settings.split_seed, settings.raw, entry.latent, entry.mixed
        key = repr([*map(options.get, READING), *ways, entry.infers_positive])
        if key not in self.made:
            sources = {name: options.get(name) for name in (*TABLES, "rename")}
            self.made[key] = prepare(_spec(options), settings, **sources, most_rows=self.most_rows)
            if inferred := self.made[key].columns.describe():
                log.info("%s, for %s: %s", self.made[key].spec.name, entry.name, inferred)
        return self.made[key]


def _kept(recipe: Recipe, cells: list[Cell], only: Mapping[str, Any]) -> list[Cell]:
    for key, given in only.items():
        name, wanted = key.replace("-", "_"), _as_text(key, given)
        if name == "seed":
            raise InputError("--only seed: give the seeds with --set seed=SEEDS.")
        values = [cell.part if name == "part" else str(cell.options.get(name) or "default") for cell in cells]
        if absent := [value for value in wanted if value not in values]:
            raise InputError(
                f"--only {key}={absent[0]}: no run of {recipe.label} has that.{did_you_mean(absent[0], set(values))}"
            )
        cells = [cell for cell, value in zip(cells, values, strict=True) if value in wanted]
    return cells


def plan(recipe: Recipe, overrides: Mapping[str, Any], only: Mapping[str, Any], quick: bool) -> list[Request]:
    cells = _kept(recipe, recipe.cells({key: _as_text(key, value) for key, value in overrides.items()}), only)
    keys = dict.fromkeys(key for cell in cells for key in cell.options if key not in (*LISTS, *MAPPINGS))
    varying = [key for key in keys if len({cell.options.get(key) for cell in cells}) > 1]
    checked = []
    for cell in cells:
        with located(recipe.place(cell.part)):
            checked.append(_settings(cell.options, quick))
    datasets, requests, skipped = _Datasets(quick), [], dict[str, None]()
    for cell, settings in zip(cells, checked, strict=True):
        options, (choose, then, supply, optional) = cell.options, cell.directions.values()
        absent = [key for key in TABLES if options.get(key) and not os.path.exists(options[key])]  # noqa: PTH110
        if supply and absent:
            how = f"--set {cell.part}{'.' * bool(cell.part)}{absent[0]}=FILE"
            skipped[
                f"{recipe.place(cell.part)}: there is no {options[absent[0]]}. {supply} Save it so, or give {how}."
            ] = None
            continue
        with located(recipe.place(cell.part)):
            try:
                data = datasets.of(options, settings)
            except InputError as error:
                if not optional:
                    raise
                skipped[
                    f"{recipe.place(cell.part)}: {str(error).replace(f'the model {settings.model}', 'the model')}"
                ] = None
                continue
            steps = [make_step(name, own, data, settings, options, quick) for name, own in then.items()]
        contest = repr([cell.part, sorted((key, value) for key, value in options.items() if key not in choose)])
        shown = {key: options.get(key) for key in varying}
        for turn, seed in enumerate(cell.seeds[: 1 if quick else None]):
            planned = Planned(data, settings.model_copy(update={"seed": seed}))
            requests.append(Request(planned, cell.part, shown, steps, turn, contest, repr(options), bool(choose)))
    if not requests:
        raise InputError(f"there is nothing to run. {next(iter(skipped))}")
    for reason in skipped:
        log.warning("Skipped %s", reason)
    return requests
