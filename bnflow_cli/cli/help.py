"""The `--help` pages, as plain text. Typer's own pages either have no groups, or import rich, which is slow.

A command's docstring is its page: a summary, any further paragraphs, and "Examples:", which are never wrapped.
"""

import textwrap
from collections import defaultdict

from typer import Context
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

PAGE_WIDTH = 79


def _wrap(text: str, indent: int = 0) -> str:
    margin = " " * indent
    # A break at a hyphen would cut a flag or a model's name in two.
    return textwrap.fill(text, PAGE_WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)


def _entry(term: str, text: str, indent: int) -> str:
    """Lay out a term with its text beside it, or below it if the term is too long."""
    term = f"  {term}"
    text = _wrap(text, indent)
    if len(term) + 2 > indent:
        return f"{term}\n{text}"
    return term + text[len(term) :]


def _parameter_entry(parameter: TyperArgument | TyperOption) -> str:
    flags = ", ".join(flag for flag in parameter.opts if flag.startswith("-"))
    text = str(parameter.help)
    if parameter.multiple:
        text += " May be repeated."
    if parameter.required:
        text += " Required."
    elif parameter.default is not None and parameter.default is not False:
        text += f" Default: {parameter.default}."
    return _entry(f"{flags} {parameter.metavar or ''}".strip(), text, indent=26)


def _page(context: Context) -> str:
    command = context.command
    description, _, examples = str(command.help).partition("\n\nExamples:\n")
    sections = defaultdict(list)
    for name, subcommand in getattr(command, "commands", {}).items():
        summary = subcommand.help.partition("\n")[0]
        sections[subcommand.rich_help_panel].append(_entry(name, summary, indent=11))
    parameter: TyperArgument | TyperOption
    for parameter in command.get_params(context):  # type: ignore[assignment]
        sections[parameter.rich_help_panel or "Other options"].append(_parameter_entry(parameter))
    sections["Examples"].append(textwrap.indent(textwrap.dedent(examples), "  "))

    blocks = [command.get_usage(context), *map(_wrap, description.split("\n\n"))]
    blocks += ["\n".join([f"{heading}:", *entries]) for heading, entries in sections.items()]
    return "\n\n".join(blocks)


class Command(TyperCommand):
    """A command whose page has its options in groups, and then its examples."""

    get_help = staticmethod(_page)  # type: ignore[assignment]


class Program(TyperGroup):
    """The whole program, whose page has its commands in groups."""

    get_help = staticmethod(_page)  # type: ignore[assignment]
