"""A recipe: a YAML file of grids over `train`'s options. docs/recipes.md gives the format."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bnflow_cli.errors import InputError, did_you_mean, located
from bnflow_cli.files import PathLike
from bnflow_cli.graph.document import parse_document, read_text
from bnflow_cli.graph.spec import BUILTIN_FOLDER, find_file
from bnflow_cli.models.registry import find_model
from bnflow_cli.options import spell
from bnflow_cli.sweeps.grid import Cell, Grid
from bnflow_cli.sweeps.keys import MOST_RUNS, TABLES, TRAIN_KEYS, Override, as_mapping, as_texts

RECIPE_FOLDER = BUILTIN_FOLDER.with_name("recipes")


class Part(NamedTuple):
    """The keys of one part of a recipe, with those that it inherits."""

    options: dict[str, object]
    per_model: dict[str, dict[str, object]]


def _beside(folder: Path, name: str, key: str) -> str:
    built_in = key == "graph" and Path(name).name == name and not os.path.isfile(folder / name)  # noqa: PTH113
    return name if built_in or name == "default" else str(folder / name)


def _read_options(document: object, what: str, folder: Path | None) -> dict[str, object]:
    """Return a mapping's keys, and those under its `set`. The paths of files start from `folder`."""
    given = as_mapping(document, what)
    given = as_mapping(given.pop("set", ""), "set") | given
    options = {key.replace("-", "_"): value for key, value in given.items()}
    for key in ("graph", *TABLES):
        if folder and key in options:
            options[key] = [_beside(folder, name, key) for name in as_texts(options[key], key)]
    return options


def _read_part(levels: Sequence[Mapping[str, object]], folder: Path | None) -> Part:
    """Merge the keys of the whole recipe with those of the part, which come last."""
    part = Part({}, {})
    for level in levels:
        part.options.update(level)
        for model, document in as_mapping(part.options.pop("per_model", ""), "per-model").items():
            part.per_model.setdefault(find_model(model).name, {}).update(_read_options(document, model, folder))
    return part


@dataclass(frozen=True)
class Recipe:
    """A recipe as its file has it. One without `parts` has a single part, whose name is empty."""

    label: str
    about: str
    parts: dict[str, Part]

    @classmethod
    def load(cls, given: PathLike) -> "Recipe":
        """Read a file. A bare name that is no file here is a built-in recipe, with its tables in the current folder."""
        label = os.fspath(given)
        path = find_file(given, RECIPE_FOLDER, "recipe")
        folder = path.parent if path == Path(given) else None
        document = parse_document(read_text(path), path)
        with located(label):
            shared = _read_options(document, "a recipe", folder)
            about = as_texts(shared.pop("about", path.stem), "about")[0]
            written = as_mapping(shared.pop("parts", ""), "parts") or {"": ""}
            parts = {
                name: _read_part([shared, _read_options(keys, f"the part {name!r}", folder)], folder)
                for name, keys in written.items()
            }
        return cls(label, about, parts)

    def place(self, part: str) -> str:
        """Name a part in a message."""
        return f"{self.label}, part {part}" if part else self.label

    def parts_named(self, name: str) -> list[str]:
        """Return the part of this name or, if there is none, those whose names hold it between dashes."""
        return [name] if name in self.parts else [part for part in self.parts if f"-{name}-" in f"-{part}-"]

    def name_for_table(self, part: str, key: str) -> str:
        """Return the first word of a part's name if all the parts that it names read one table, or else the name."""
        word = part.partition("-")[0]
        named = self.parts_named(word)
        table = self.parts[part].options.get(key)
        shared = part in named and all(self.parts[other].options.get(key) == table for other in named)
        return word if shared else part

    def _grids(self, part: str, overrides: Sequence[Override]) -> Iterator[Grid]:
        options, per_model = self.parts[part]
        # Those that name the part come last, and so overrule those for every part.
        naming = [override for override in overrides if override.part and part in self.parts_named(override.part)]
        overrides = [override for override in overrides if not override.part] + naming
        models = (options | {override.name: override.value for override in overrides}).get("model")
        with located(self.place(part)):
            if models is None:
                raise InputError("there is no model. Add a line such as 'model: [grf, grf-plus]'.")
            for entry in map(find_model, as_texts(models, "model")):
                yield Grid.of(part, entry, options | per_model.get(entry.name, {}), overrides)

    def cells(self, options: Mapping[str, object]) -> list[Cell]:
        """Return the points of every grid. Each of the caller's `options` overrules the recipe where it is used."""
        overrides = [Override.read(key, value) for key, value in options.items()]
        grids = [grid for part in self.parts for grid in self._grids(part, overrides)]
        for key, part, _, _ in overrides:
            with located(f"{spell('options')} {key}"):
                if part and not self.parts_named(part):
                    raise InputError(f"{self.label} has no part {part!r}.{did_you_mean(part, self.parts)}")
                if not any(key in grid.overridden for grid in grids):
                    raise InputError(
                        f"no model of {self.label} has such an option.{did_you_mean(key, TRAIN_KEYS - {key})}"
                    )
        count = sum(grid.size for grid in grids)
        if count > MOST_RUNS:
            raise InputError(f"{self.label}: the grid has {count:,} runs, and the limit is {MOST_RUNS:,}.")
        return [cell for grid in grids for cell in grid.cells()]
