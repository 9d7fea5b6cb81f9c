"""YAML read as plain text, lists and mappings. A schema then gives the types.

YAML's own typing would read the names `on`, `no` and `010` as other values, and `1e-3` as text.
"""

import io
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

import yaml

from bnflow_cli.errors import InputError
from bnflow_cli.text import encoding_of

MAX_BYTES = 4_000_000
MAX_NESTING = 20

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader

Document: TypeAlias = "str | list[Document] | dict[str, Document]"


def read_text(path: Path) -> str:
    """Return the text of a small file, in whatever encoding it was saved."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: the file is larger than the limit of {MAX_BYTES // 10**6} MB.")
    stream = io.BytesIO(content)
    try:
        return io.TextIOWrapper(stream, encoding_of(stream, path)).read()
    except UnicodeError:
        raise InputError(f"{path}: the file mixes encodings. Save it as UTF-8.") from None


def parse_document(content: str, path: Path) -> Document:
    """Return the file's one document, or an empty text if it has none. Duplicate keys and aliases are refused."""
    try:
        events = yaml.parse(content, Loader=_LOADER)
        documents = [_build(event, events, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise InputError(f"{path}{place}: {error.problem}{began}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: the file holds control characters. Save it as plain UTF-8 text.") from None
    if len(documents) > 1:
        raise InputError(f"{path}: the file holds {len(documents)} documents, divided by ---. Keep one.")
    return documents[0] if documents else ""


def _build(event: yaml.Event, events: Iterator[yaml.Event], depth: int) -> Document:
    """Build the value that starts at `event`. Working from events lets a limit stop the parser early."""
    if isinstance(event, yaml.ScalarEvent):
        return event.value
    if isinstance(event, yaml.AliasEvent):
        raise _refusal(event, f"aliases (*{event.anchor}) are not supported. Write the value out")
    if depth > MAX_NESTING:
        raise _refusal(event, f"lists and mappings are nested more than {MAX_NESTING} deep")
    if isinstance(event, yaml.SequenceStartEvent):
        return [_build(item, events, depth + 1) for item in _until_end(events)]
    mapping = {}
    for key in _until_end(events):
        name = _build(key, events, depth + 1)
        if not isinstance(name, str):
            raise _refusal(key, "a key must be text. Put it in quotes")
        if name in mapping:
            raise _refusal(key, f"the key {name!r} appears twice")
        mapping[name] = _build(next(events), events, depth + 1)
    return mapping


def _until_end(events: Iterator[yaml.Event]) -> Iterator[yaml.Event]:
    return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), events)


def _refusal(event: yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
