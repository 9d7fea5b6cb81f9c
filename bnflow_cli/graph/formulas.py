"""Arithmetic on node values, read through a whitelist over `ast` and never executed as Python.

A formula runs on numpy arrays or torch tensors: the caller passes the array module as `xp`. Constants
stay Python floats and no branch looks at the data, so evaluation can be captured in a CUDA graph.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from bnflow_cli.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from torch import Tensor

MAX_LENGTH = 2_000
MAX_DEPTH = 100

Array: TypeAlias = "np.ndarray | Tensor | float"  # a float where the value is constant
Formula: TypeAlias = "float | str | Call"  # a number, a node's name, or an operation


@dataclass(frozen=True)
class Call:
    """A call applies an operator, a function or a distribution to its arguments."""

    function: str
    arguments: tuple[Formula, ...]


def _extreme(xp: ModuleType, *arguments: Array, largest: bool) -> Array:
    """Return the maximum or the minimum. In torch those take no plain numbers, which become a clip."""
    numbers = [value for value in arguments if type(value) is float]
    arrays = [value for value in arguments if type(value) is not float]
    result = reduce(xp.maximum if largest else xp.minimum, arrays)
    if not numbers:
        return result
    return xp.clip(result, max(numbers), None) if largest else xp.clip(result, None, min(numbers))


def _power(xp: ModuleType, base: Array, exponent: Array) -> Array:
    # torch would copy a plain base to the device.
    return (xp.full_like(exponent, base) if type(base) is float else base) ** exponent


def _softplus(xp: ModuleType, x: Array) -> Array:
    return xp.logaddexp(x, xp.zeros_like(x))


def _sigmoid(xp: ModuleType, x: Array) -> Array:
    return np.exp(-_softplus(np, -x)) if xp is np else xp.sigmoid(x)


_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negative": operator.neg,
}
_COMPOSED: dict[str, Callable[..., Array]] = {
    "^": _power,
    "max": partial(_extreme, largest=True),
    "min": partial(_extreme, largest=False),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
}
# Those not in _COMPOSED have the same name in numpy and torch.
FUNCTIONS = ("abs", "cos", "exp", "log", "max", "min", "sigmoid", "sin", "softplus", "sqrt", "tanh")


def evaluate(formula: Formula, values: Mapping[str, Array], xp: ModuleType = np) -> Array:
    """Compute a formula from the nodes' values."""
    if isinstance(formula, str):
        return values[formula]
    if not isinstance(formula, Call):
        return formula
    return _apply(formula.function, [evaluate(part, values, xp) for part in formula.arguments], xp)


def _apply(function: str, arguments: list[Array], xp: ModuleType) -> Array:
    if function in _ARITHMETIC:
        return _ARITHMETIC[function](*arguments)
    if function in _COMPOSED:
        return _COMPOSED[function](xp, *arguments)
    return getattr(xp, function)(*arguments)


def names_in(*formulas: Formula) -> set[str]:
    """Return the nodes that the formulas read."""
    names: set[str] = set()
    for formula in formulas:
        if isinstance(formula, str):
            names.add(formula)
        elif isinstance(formula, Call):
            names |= names_in(*formula.arguments)
    return names


def parse_formula(text: str, nodes: Collection[str]) -> Formula:
    """Read `text`, which may name any of `nodes`. Its constant parts are computed here, once."""
    reader = _Reader(text, nodes)
    return reader.formula(reader.tree)


def parse_call(text: str, nodes: Collection[str], functions: Collection[str]) -> Call:
    """Read `f(formula, ...)`, where f is one of the distributions in `functions`."""
    reader = _Reader(text, nodes)
    call = reader.tree
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise InputError(f"{text!r} is not a distribution. Write one such as normal(0, 1).")
    name = reader.words[call.func.id]
    if name not in functions:
        raise InputError(f"unknown distribution {name!r}.{did_you_mean(name, functions)}")
    return Call(name, reader.arguments(call, depth=0))


_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|`(?P<quoted>(?:[^`]|``)+)`|(?P<word>[^\W\d]\w*)|(?P<sign>\*\*|[-+*/^(),])|(?P<space>\s+)|.",
    re.DOTALL,
)


class _Reader:
    """The reader swaps each name for a placeholder before `ast` sees it, so that a node may be called `yield`."""

    def __init__(self, text: str, nodes: Collection[str]) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
        self.text = text
        self.nodes = nodes
        self.words: dict[str, str] = {}
        source = _TOKEN.sub(self._rewrite, text).strip()
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise self._unreadable() from None

    def _rewrite(self, token: re.Match[str]) -> str:
        match token.lastgroup:
            case "word" | "quoted":
                placeholder = f"n{len(self.words)}"
                self.words[placeholder] = token[token.lastgroup].replace("``", "`")
                return f" {placeholder} "
            case "number" if math.isfinite(float(token[0])):
                return f" {float(token[0])!r} "
            case "number":
                raise InputError(f"{token[0]} is not a finite number.")
            case "sign":
                return token[0].replace("^", "**")
            case "space":
                return " "
        raise InputError(
            f"{token[0]!r} is not allowed in the formula {self.text!r}. Give arguments by position, and put "
            "a name that holds such a character between backticks."
        )

    def _unreadable(self) -> InputError:
        return InputError(
            f"cannot read the formula {self.text!r}. It may hold numbers, nodes, + - * / ^, brackets and "
            "functions; a name with spaces goes between backticks."
        )

    def arguments(self, call: ast.Call, depth: int) -> tuple[Formula, ...]:
        """Read the arguments of a call."""
        if call.keywords:
            raise self._unreadable()
        return tuple(self.formula(argument, depth + 1) for argument in call.args)

    def formula(self, tree: ast.expr, depth: int = 0) -> Formula:
        """Read a part of the syntax tree, or refuse it."""
        if depth > MAX_DEPTH:
            raise InputError(f"the formula is more than {MAX_DEPTH} operations deep. For a long sum, use linear.")
        match tree:
            case ast.Constant(value=float(number)):
                return number
            case ast.Name(id=placeholder):
                return self._node(self.words[placeholder])
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.formula(operand, depth + 1)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._fold("negative", (self.formula(operand, depth + 1),))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                sides = self.formula(left, depth + 1), self.formula(right, depth + 1)
                return self._fold(_OPERATORS[type(sign)], sides)
            case ast.Call(func=ast.Name(id=placeholder)):
                return self._function(self.words[placeholder], self.arguments(tree, depth))
        raise self._unreadable()

    def _node(self, name: str) -> Formula:
        if name in self.nodes:
            return name
        if name == "pi":
            return math.pi
        for node in self.nodes:
            if name in node and node in self.text and not node.isidentifier():
                raise InputError(f"{name!r} is not a node. Write `{node}` between backticks.")
        raise InputError(f"{name!r} is not a node.{did_you_mean(name, self.nodes)}")

    def _function(self, name: str, arguments: tuple[Formula, ...]) -> Formula:
        if name not in FUNCTIONS:
            raise InputError(f"unknown function {name!r}.{did_you_mean(name, FUNCTIONS)}")
        if name in ("max", "min"):
            if len(arguments) < 2:
                raise InputError(f"{name} takes two or more arguments, not {len(arguments)}.")
        elif len(arguments) != 1:
            raise InputError(f"{name} takes one argument, not {len(arguments)}.")
        return self._fold(name, arguments)

    def _fold(self, function: str, arguments: tuple[Formula, ...]) -> Formula:
        """Compute an operation now if its arguments are all numbers."""
        if not all(isinstance(argument, float) for argument in arguments):
            return Call(function, arguments)
        with np.errstate(all="ignore"):
            number = float(_apply(function, [np.array(argument) for argument in arguments], np))
        if not math.isfinite(number):
            raise InputError(f"part of the formula {self.text!r} is not a finite number.")
        return number
