"""How the command line spells the options of the Python functions."""

import shlex
from collections.abc import Mapping

# The other flags are their keywords, with dashes.
FLAGS = {"types": "--type", "options": "--set", "drop_edges": "--drop-edge"}


def as_flag(name: str, value: object = None) -> str:
    """Write an option as it is typed in a shell. A mapping, a list or a tuple repeats the flag."""
    flag = FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is None or value is True:
        return flag
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        return " ".join(as_flag(name, item) for item in value) or flag
    return f"{flag} {shlex.quote(str(value))}"
