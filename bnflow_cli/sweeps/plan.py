"""From a recipe's grids to the runs that it asks for, with all input checked before any is trained."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bnflow_cli.discovery.methods import make_learning
from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.options import spell
from bnflow_cli.store.conditions import Condition
from bnflow_cli.store.identity import Planned
from bnflow_cli.sweeps.choice import check_comparable, contests
from bnflow_cli.sweeps.datasets import Datasets, Reading
from bnflow_cli.sweeps.follow_ups import FollowUp, make_follow_up
from bnflow_cli.sweeps.grid import Cell
from bnflow_cli.sweeps.keys import LEARNING, LISTS, MAPPING_KEYS, READING, SETTINGS, TABLES, Override, as_text, as_texts
from bnflow_cli.sweeps.recipe import Recipe
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Settings, make_settings

QUICK_ROWS = 200
QUICK_EPOCHS = 2
QUICK_EFFORT = 0.02
_SPELLED_OPTION = re.compile(r" --|\w=")


class Trial(Planned):
    """A quick run. Its rows count as other rows, even if the table is too small to cut, so no real run compares."""

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hashes of a real run, with a mark on that of the training rows."""
        return super().hashes | {"train_id": f"quick-{self.data.train_id}"}


class Skipped(Exception):
    """The recipe allows a point to be left out. The arguments are the part, the reason, and the models to name."""


@dataclass(frozen=True)
class Request:
    """One run that a recipe asks for."""

    planned: Planned
    cell: Cell
    contest: str
    shown: dict[str, str | None]  # the options that vary in the recipe
    follow_ups: list[FollowUp]

    @property
    def label(self) -> str:
        """The name of the run in messages."""
        settings = self.planned.settings
        others = (f"{key}={text}" for key, text in self.shown.items() if text and key not in ("graph", "model"))
        return " ".join([self.planned.data.spec.name, settings.model, *others, f"seed={settings.seed}"])


def cell_settings(options: Mapping[str, object]) -> Settings:
    """Return the settings that the options of one cell of a grid ask for."""
    given = {key: value for key, value in options.items() if value is not None and key not in READING}
    learning = {key: given.pop(key) for key in LEARNING if key in given}
    common = {key: given.pop(key) for key in SETTINGS if key in given}
    model = str(common.pop("model"))
    if common.get("structure") == "learned":
        return make_settings(model, given, common | {"structure": None}, make_learning(learning))
    return make_settings(model, given, common)


def _shortened(settings: Settings) -> Settings:
    if settings.learning:
        settings = replace(settings, learning=replace(settings.learning, effort=QUICK_EFFORT))
    if settings.entry.updates:  # at the full rate, Adam's first few steps overshoot
        settings = replace(settings, epochs=QUICK_EPOCHS, lr=settings.lr / 10)
    return settings


def _kept(recipe: Recipe, points: list[tuple[Cell, Settings]], only: Override) -> list[tuple[Cell, Settings]]:
    """Return the points that have one of the wanted values, as the recipe writes it or as it is resolved."""
    name = only.name
    if name == "seed":
        raise InputError(f"{spell('only')} seed: give the seeds with {spell('options', {'seed': 'SEEDS'})}.")
    written = [as_text(cell.part if name == "part" else cell.options.get(name)) for cell, _ in points]
    kept = set()
    for wanted in as_texts(only.value, only.key):
        condition = Condition(name, "=", wanted)
        alike = recipe.parts_named(wanted) if name == "part" else [wanted]
        found = {
            number
            for number, (_, settings) in enumerate(points)
            if written[number] in alike
            or condition.holds((vars(settings) | settings.options).get(name, written[number]))
        }
        if only.part or not found:
            hint = did_you_mean(wanted, set(written))
            raise InputError(f"{spell('only', {only.key: wanted})}: no run of {recipe.label} has that.{hint}")
        kept |= found
    return [points[number] for number in sorted(kept)]


def _shown(cells: Sequence[Cell]) -> list[dict[str, str | None]]:
    """Return each point's texts for the options that vary among the points."""
    texts = [
        {key: as_text(value) for key, value in cell.options.items() if key not in (*LISTS, *MAPPING_KEYS)}
        for cell in cells
    ]
    keys = dict.fromkeys(key for point in texts for key in point)
    varying = [key for key in keys if len({point.get(key, "default") for point in texts}) > 1]
    return [{key: None if point.get(key) == "default" else point.get(key) for key in varying} for point in texts]


def _check_tables(recipe: Recipe, cell: Cell, named: Collection[str]) -> None:
    """Skip a point that lacks a table which the user may not have. One that the user `named` must be there."""
    for key in TABLES:
        path = cell.options.get(key)
        if path and not os.path.exists(path):  # noqa: PTH110
            if path in named or not cell.directions.supply:
                raise InputError(f"{path}: no such file.")
            part = recipe.name_for_table(cell.part, key)
            how = spell("options", {f"{part}.{key}" if part else key: "FILE"})
            raise Skipped(part, f"there is no {path}. {cell.directions.supply} Save it so, or give {how}.", [])


def _dataset(datasets: Datasets, cell: Cell, settings: Settings) -> Dataset:
    """Return a point's rows. Skip an optional model that they do not suit."""
    reading = Reading.of(cell)
    spec = datasets.spec(reading, settings.structure)
    try:
        return datasets.rows(spec, reading, settings)
    except InputError as error:
        if not cell.directions.optional:
            raise
        reason = str(error).replace(f"the model {settings.model}", "the model")
        if _SPELLED_OPTION.search(reason) and spell("options") not in reason:
            reason += f" Here, write such an option as {spell('options', {'KEY': 'VALUE'})}."
        raise Skipped(cell.part, reason, [settings.model]) from None


def _points(recipe: Recipe, options: Mapping[str, object], only: Mapping[str, object]) -> list[tuple[Cell, Settings]]:
    points = []
    for cell in recipe.cells(options):
        with located(recipe.place(cell.part)):
            points.append((cell, cell_settings(cell.options)))
    for key, value in only.items():
        points = _kept(recipe, points, Override.read(key, value))
    return points


def _check_choices(recipe: Recipe, requests: Sequence[Request]) -> None:
    first: dict[str, Planned] = {}
    for request in requests:
        if request.cell.directions.choose:
            with located(recipe.place(request.cell.part)):
                check_comparable(first.setdefault(request.contest, request.planned), request.planned)


def plan(recipe: Recipe, options: Mapping[str, object], only: Mapping[str, object], quick: bool) -> list[Request]:
    """Return the runs that a recipe asks for, with the caller's `options`, and `only` those with these values."""
    points = _points(recipe, options, only)
    cells = [cell for cell, _ in points]
    overrides = map(Override.read, options, options.values())
    named = {path for key, _, name, value in overrides if name in TABLES for path in as_texts(value, key)}
    datasets = Datasets(QUICK_ROWS if quick else None)
    requests = []
    skipped: dict[tuple[str, str], list[str]] = defaultdict(list)  # the models, by place and reason
    for (cell, settings), contest, shown in zip(points, contests(cells), _shown(cells), strict=True):
        with located(recipe.place(cell.part)):
            try:
                _check_tables(recipe, cell, named)
                data = _dataset(datasets, cell, settings)
            except Skipped as skip:
                part, reason, models = skip.args
                skipped[recipe.place(part), reason] += models
                continue
            follow_ups = [
                make_follow_up(name, given, data.spec, settings, Reading.of(cell), quick)
                for name, given in cell.directions.then.items()
            ]
        runs = [Planned(data, replace(settings, seed=seed)) for seed in cell.seeds]
        if quick:
            runs = [Trial(data, _shortened(runs[0].settings))]
        requests += [Request(planned, cell, contest, shown, follow_ups) for planned in runs]
    reasons = [f"{', '.join([place, *dict.fromkeys(models)])}: {reason}" for (place, reason), models in skipped.items()]
    if not requests:
        raise InputError(f"there is nothing to run. {reasons[0]}")
    _check_choices(recipe, requests)
    for reason in reasons:
        logging.getLogger("bnflow").warning("Skipped %s", reason)
    return requests
