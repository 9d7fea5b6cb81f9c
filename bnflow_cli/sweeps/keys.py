"""The keys of a recipe, and the values that each takes. A file gives texts, and a Python caller any value."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import NamedTuple

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.models.entry import KEYWORD_OPTIONS, Model
from bnflow_cli.options import parse_pair
from bnflow_cli.ranges import parse_range
from bnflow_cli.training.settings import LOOP_OPTIONS, RULES, Learning

MOST_RUNS = 10_000

TABLES = ("data", "valid", "test")
# A list under one of these is a single value. Under any other key it is an axis of the grid.
LISTS = ("latent", "na", "drop_edge", "columns")
MAPPING_KEYS = ("type", "rename")
READING = ("graph", *TABLES, "adjacency", *LISTS, *MAPPING_KEYS)
SETTINGS = ("model", *RULES, *KEYWORD_OPTIONS, "backend")
LEARNING = tuple(field.name for field in fields(Learning))
TRAIN_KEYS = {*READING, *SETTINGS, *LEARNING}
DIRECTIVES = ("choose", "then", "supply", "optional")
FOLLOW_UPS = {"invert": ("method", "alpha", "rows"), "latents": ("mi",)}
# Validation losses compare only on the same rows, by the same measure.
NEVER_CHOSEN = (*READING, "task", "seed", "split_seed", "train_size", "all_rows", "iw_samples")
_RANGE = re.compile(r"[\d.]+(:[\d.]+){1,2}")


def as_mapping(given: object, what: str) -> dict[str, object]:
    """Return a copy of a mapping. A key with nothing after it holds an empty one."""
    if isinstance(given, Mapping):
        return dict(given)
    if given:
        raise InputError(f"{what} must be a mapping, with lines of the form KEY: VALUE.")
    return {}


def as_values(given: object, key: str) -> list[object]:
    """Return a value, or a list of values, as a list."""
    values = given if isinstance(given, list) else [given]
    if not values or any(isinstance(value, list | dict) or not str(value) for value in values):
        raise InputError(f"{key}: expected a value, or a list of values.")
    return values


def as_text(value: object) -> str:
    """Write a value as a recipe's file would."""
    if isinstance(value, bool):
        return str(value).lower()
    return "default" if value is None else str(value)


def as_texts(given: object, key: str) -> list[str]:
    """Return a name or a path, or a list of them, as a list of texts."""
    return [as_text(value) for value in as_values(given, key)]


class Override(NamedTuple):
    """A caller's value for a key, which is written NAME or PART.NAME."""

    key: str
    part: str  # empty for every part
    name: str
    value: object

    @classmethod
    def read(cls, key: str, given: object) -> "Override":
        """Put a value in the form of a recipe's. Commas part a text, unless it is an edge, a pair or a file's name."""
        part, _, name = key.rpartition(".")
        name = name.replace("-", "_")
        if isinstance(given, Mapping):
            return cls(key, part, name, dict(given))
        dimensions = getattr(given, "ndim", 1)
        if dimensions > 1:
            raise InputError(f"{key}: a recipe takes a table only as the path of its file.")
        several = dimensions and isinstance(given, Iterable) and not isinstance(given, str)
        values: list[object] = []
        for value in given if several else [given]:  # type: ignore[attr-defined]
            if isinstance(value, str) and name not in ("drop_edge", *MAPPING_KEYS) and not os.path.exists(value):  # noqa: PTH110
                values += value.split(",")
            else:
                values.append(value.item() if hasattr(value, "item") else value)
        return cls(key, part, name, values)


def uses(entry: Model, key: str, options: Mapping[str, object]) -> bool:
    """Return whether a key bears on any of a model's runs with these options."""
    if key in LEARNING:
        return "learned" in as_texts(options.get("structure"), "structure")
    if key == "tempering" and "inference" not in as_texts(options.get("task"), "task"):
        return False
    if key in (*LOOP_OPTIONS, "tempering"):
        return entry.updates > 0
    if key == "structure":
        return entry.follows_graph
    return key in entry.options or (key in (*TRAIN_KEYS, *DIRECTIVES) and key not in KEYWORD_OPTIONS)


def axis(entry: Model, key: str, given: object) -> list[object]:
    """Return the values that a key takes in a model's grid. None leaves the option at its default."""
    if key not in TRAIN_KEYS and key not in entry.options:
        known = {*TRAIN_KEYS, *DIRECTIVES, "about", "parts", "per-model", *entry.options}
        hint = did_you_mean(key, known - {key}) or " Options of single models go under per-model."
        raise InputError(f"{key!r} is no option of train, or of the model {entry.name}.{hint}")
    if key in MAPPING_KEYS:
        if not isinstance(given, dict):
            given = dict(parse_pair(key, text) for text in as_texts(given, key))
        return [{name: as_texts([value], f"{key}: {name}")[0] for name, value in given.items()}]
    if key in LISTS:
        return [",".join(as_texts(given, key)) if key == "columns" else as_values(given, key)]
    values: list[object] = []
    for value in as_values(given, key):
        if key in READING:
            values.append(as_text(value))
        elif isinstance(value, str) and _RANGE.fullmatch(value):
            values += [f"{number:.12g}" for number in parse_range(value, key)]
        else:
            values.append(value)
        if len(values) > MOST_RUNS:
            break
    return [None if value == "default" else value for value in dict.fromkeys(values)]
