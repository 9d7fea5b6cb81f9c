"""A recipe: a YAML grid over `train`'s options. docs/recipes.md gives the format."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.graph.document import parse_document, read_text
from bnflow_cli.graph.spec import BUILTIN_FOLDER
from bnflow_cli.models.entry import FLAGS, Model
from bnflow_cli.models.registry import find_model
from bnflow_cli.ranges import parse_range, parse_seeds
from bnflow_cli.training.settings import LOOP_OPTIONS, Learning, Settings

RECIPE_FOLDER = BUILTIN_FOLDER.with_name("recipes")
MOST_RUNS = 10_000

TABLES = ("data", "valid", "test")
# A list under one of these is a single value. Under any other option it is an axis of the grid.
LISTS, MAPPINGS = ("latent", "na", "drop_edge", "columns"), ("type", "rename")
READING = ("graph", *TABLES, "adjacency", *LISTS, *MAPPINGS)
SETTINGS = (*(name for name in Settings.model_fields if name not in ("options", "learning")), *FLAGS, "backend")
LEARNING = tuple(Learning.model_fields)
DIRECTIONS = ("choose", "then", "supply", "optional")
STEPS = {"invert": ("method", "alpha", "rows"), "latents": ("mi",)}
# Validation losses compare only on the same rows, by the same measure.
NEVER_CHOSEN = (*READING, "task", "seed", "split_seed", "train_size", "iw_samples")
_RANGE = re.compile(r"[\d.]+(:[\d.]+){1,2}")

Options = dict[str, Any]


class Cell(NamedTuple):
    """One point of the grid, with all its seeds."""

    part: str
    options: Options  # a value of None leaves the default
    seeds: list[int]
    directions: Options


def builtin_recipes() -> list[str]:
    return sorted(
        (path.stem for path in RECIPE_FOLDER.glob("*.yaml")),
        key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(3), name),
    )


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if value != "" and not isinstance(value, dict):
        raise InputError(f"{what} must be a mapping, with lines of the form KEY: VALUE.")
    return dict(value or {})


def _texts(value: Any, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(item, str) and item for item in values):
        raise InputError(f"{key}: expected a value, or a list of values.")
    return values


def _level(document: Any, what: str, folder: Path | None) -> Options:
    """A mapping of options, with `set` opened and its files' paths taken from `folder`."""
    given = _mapping(document, what)
    given = _mapping(given.pop("set", ""), "set") | given
    options = {key.replace("-", "_"): value for key, value in given.items()}
    for key in ("graph", *TABLES) if folder else ():
        if key in options:
            options[key] = [_beside(folder, name, key == "graph") for name in _texts(options[key], key)]
    return options


def _beside(folder: Any, name: str, may_be_built_in: bool) -> str:
    if name == "default" or (may_be_built_in and Path(name).name == name and not os.path.isfile(folder / name)):  # noqa: PTH113
        return name
    return str(folder / name)


def _values(key: str, given: Any) -> list[Any]:
    """The option's axis."""
    if key in MAPPINGS:
        pairs = given.items() if isinstance(given, dict) else (item.rpartition("=")[::2] for item in _texts(given, key))
        return [{name: _texts([value], f"{key}: {name}")[0] for name, value in pairs}]
    if key in LISTS:
        return [",".join(_texts(given, key)) if key == "columns" else _texts(given, key)]
    values: list[Any] = []
    for text in _texts(given, key):
        ranged = key not in READING and _RANGE.fullmatch(text)
        values += [f"{number:.12g}" for number in parse_range(text, key)] if ranged else [text]
        if len(values) > MOST_RUNS:
            break
    return [None if value == "default" else value for value in dict.fromkeys(values)]


def uses(entry: Model, key: str, options: Options) -> bool:
    if key in LEARNING:
        return "learned" in _texts(options.get("structure", "true"), "structure")
    if key in (*LOOP_OPTIONS, "structure"):
        return entry.follows_graph if key == "structure" else entry.updates > 0
    return key in entry.options or (key in (*READING, *SETTINGS, *DIRECTIONS) and key not in FLAGS)


@dataclass(frozen=True)
class Recipe:
    label: str
    about: str
    parts: dict[str, tuple[Options, dict[str, Options]]]  # each one's options, and those of single models

    @classmethod
    def load(cls, given: str | os.PathLike[str]) -> "Recipe":
        """A bare name that is no file here is a built-in recipe, whose tables are looked for in the current folder."""
        path, label = Path(given), os.fspath(given)
        folder: Path | None = path.parent
        if path.name == label and (not os.access(path, os.F_OK) or path.is_dir()):
            if (name := label.removesuffix(".yaml")) not in builtin_recipes():
                hint = did_you_mean(name, builtin_recipes()) or " See 'bnflow list'."
                raise InputError(f"{label}: no such file, and no built-in recipe of that name.{hint}")
            path, folder = RECIPE_FOLDER / f"{name}.yaml", None
        document = parse_document(read_text(path), path)
        with located(label):
            shared, parts = _level(document, "a recipe", folder), {}
            about = _texts(shared.pop("about", path.stem), "about")[0]
            for name, own in (_mapping(shared.pop("parts", ""), "parts") or {"": ""}).items():
                levels = [dict(shared), _level(own, f"the part {name!r}", folder)]
                by_model: dict[str, Options] = {}
                for level in levels:
                    for model, options in _mapping(level.pop("per_model", ""), "per-model").items():
                        by_model.setdefault(find_model(model).name, {}).update(_level(options, model, folder))
                parts[name] = levels[0] | levels[1], by_model
        return cls(label, about, parts)

    def place(self, part: str) -> str:
        return f"{self.label}, part {part}" if part else self.label

    def _grids(self, overrides: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, list[Any]], list[int], Options]]:
        """For each part and model. An override goes to the models that use it."""
        unused = dict(overrides)
        for part, (shared, by_model) in self.parts.items():
            own = {key: key.rpartition(".") for key in sorted(overrides, key=lambda key: "." in key)}
            changes = {key: name.replace("-", "_") for key, (to, _, name) in own.items() if to in ("", part)}
            changed = shared | {name: overrides[key] for key, name in changes.items()}
            with located(self.place(part)):
                if "model" not in changed:
                    raise InputError("there is no model. Add a line such as 'model: [grf, grf-plus]'.")
                for entry in map(find_model, _texts(changed["model"], "model")):
                    options = shared | by_model.get(entry.name, {})
                    for key, name in changes.items():
                        if uses(entry, name, changed):
                            options[name] = overrides[key]
                            unused.pop(key, None)
                    options["model"] = entry.name
                    if not (options.keys().isdisjoint(LEARNING) or uses(entry, "learn", options)):
                        raise InputError(f"{min(options.keys() & LEARNING)} needs 'structure: learned'.")
                    seeds = parse_seeds(",".join(_texts(options.pop("seed", "0"), "seed")), "seed")
                    directions = _directions({key: options.pop(key) for key in DIRECTIONS if key in options}, options)
                    for (key, name), (step, given) in product(changes.items(), directions["then"].items()):
                        if name in STEPS.get(step, ()):
                            given[name] = overrides[key]
                            unused.pop(key, None)
                    yield (
                        part,
                        {key: _values(key, _known(entry, key, value)) for key, value in options.items()},
                        seeds,
                        directions,
                    )
        for key in unused:
            if (part := key.rpartition(".")[0]) and part not in self.parts:
                raise InputError(f"--set {key}: {self.label} has no part {part!r}.{did_you_mean(part, self.parts)}")
            hint = did_you_mean(key, {*READING, *SETTINGS, *LEARNING} - {key})
            raise InputError(f"--set {key}: no model of {self.label} has such an option.{hint}")

    def cells(self, overrides: Mapping[str, Any]) -> list[Cell]:
        grids = list(self._grids(overrides))
        count = sum(len(seeds) * math.prod(map(len, axes.values())) for _, axes, seeds, _ in grids)
        if count > MOST_RUNS:
            raise InputError(f"{self.label}: the grid has {count:,} runs, and the limit is {MOST_RUNS:,}.")
        return [
            Cell(part, dict(zip(axes, values, strict=True)), seeds, directions)
            for part, axes, seeds, directions in grids
            for values in product(*axes.values())
        ]


def _known(entry: Model, key: str, value: Any) -> Any:
    if key in (*READING, *SETTINGS, *LEARNING, *entry.options):
        return value
    known = (*READING, *SETTINGS, *LEARNING, *DIRECTIONS, "about", "parts", "per-model", *entry.options)
    hint = did_you_mean(key, set(known) - {key}) or " Options of single models go under per-model."
    raise InputError(f"{key!r} is no option of train, or of the model {entry.name}.{hint}")


def _directions(given: Options, options: Options) -> Options:
    choose = [key.replace("-", "_") for key in _texts(given["choose"], "choose")] if given.get("choose") else []
    for key in choose:
        if key in NEVER_CHOSEN:
            raise InputError(f"choose: validation losses do not compare across {key!r}.")
        if key not in options:
            raise InputError(f"choose: {key!r} has no values to choose among.{did_you_mean(key, options)}")
    then = given.get("then") or {}
    steps = then if isinstance(then, dict) else dict.fromkeys(_texts(then, "then"), "")
    if given.get("optional", "false") not in ("true", "false"):
        raise InputError("optional: expected true or false.")
    return {
        "choose": choose,
        "then": {name: _mapping(own, f"then: {name}") for name, own in steps.items()},
        "supply": _texts(given["supply"], "supply")[0] if "supply" in given else None,
        "optional": given.get("optional") == "true",
    }
