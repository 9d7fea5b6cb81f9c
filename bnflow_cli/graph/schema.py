"""The keys of a graph spec and their types."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from bnflow_cli.errors import InputError, did_you_mean

MAX_NODES = 5_000

_NOTHING = (None, "", "~", "null")  # how YAML and Python write an absent value


def _one_or_more(value: object) -> object:
    if value is None or value == "":
        return []
    return [value] if isinstance(value, str | int) else value


_Texts = Annotated[list[str], BeforeValidator(_one_or_more)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: object) -> object:
        if isinstance(value, str | None) and value in _NOTHING:
            return {}
        if not isinstance(value, dict):
            raise ValueError(f"expected keys such as {' and '.join(list(cls.model_fields)[:2])}, each with a colon.")
        for key in map(str, value):
            if key in cls.model_fields:
                continue
            if key.count(")") > key.count("("):
                raise ValueError("inside { }, a comma ends a formula. Put the formula in quotes.")
            raise ValueError(f"unknown key {key!r}.{did_you_mean(key, cls.model_fields)}")
        return value


class LinearEntry(_Entry):
    """These are the keys under a node's `linear`."""

    weights: dict[str, float] = {}
    sd: float = Field(gt=0)
    intercept: float = 0.0


class ComponentEntry(_Entry):
    """These are the keys of an item in a node's `mixture`."""

    dist: str
    weight: str | None = None
    log_weight: str | None = None


class NodeEntry(_Entry):
    """These are the keys of one node."""

    parents: Annotated[list[str] | None, BeforeValidator(_one_or_more)] = None
    latent: bool = False
    type: str | None = None
    dist: str | None = None
    linear: LinearEntry | None = None
    mixture: list[ComponentEntry] | None = Field(None, min_length=1)


class SpecEntry(_Entry):
    """These are the keys at the top of a spec."""

    name: str | None = None
    nodes: dict[str, NodeEntry]
    data: str | Path | None = None
    columns: _Texts = []
    na: _Texts = []


def validate(document: object) -> SpecEntry:
    """Type the document, or raise an InputError on its first fault."""
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if isinstance(nodes, dict) and len(nodes) > MAX_NODES:
        raise InputError(f"the graph has {len(nodes):,} nodes; the limit is {MAX_NODES:,}.")
    try:
        entry = SpecEntry.model_validate(document)
    except ValidationError as error:
        raise InputError(_describe(error.errors()[0])) from None
    if not entry.nodes:
        raise InputError("nodes: the graph has no nodes.")
    if not all(name.strip() for name in entry.nodes):
        raise InputError("nodes: a node has an empty name.")
    return entry


def _describe(fault: ErrorDetails) -> str:
    path = [f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    if fault["type"] == "missing":
        cause = f"the key {path.pop()!r} is missing."
    elif fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "dict_type":
        cause = "expected names, each followed by a colon and its value."
    else:
        expected = fault["msg"].split(",")[0].replace("Input", "this", 1)
        cause = f"{expected}, not {fault['input']!r:.60}."
    if path[:1] == ["nodes"] and len(path) > 1:
        path[:2] = [f"node {path[1]!r}"]
    return f"{', '.join(path)}: {cause}" if path else cause
