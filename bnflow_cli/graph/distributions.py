"""A node's true distribution given its parents, and the joint density that they define."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from bnflow_cli.errors import InputError
from bnflow_cli.graph.families import FAMILIES, MORE, LogDensity
from bnflow_cli.graph.formulas import Array, Call, Formula, evaluate, names_in, parse_call, parse_formula

if TYPE_CHECKING:
    from torch import Tensor

    from bnflow_cli.graph.spec import Spec

Values = Mapping[str, Array]
Vector = TypeVar("Vector", np.ndarray, "Tensor")


@dataclass(frozen=True)
class Parametric:
    """The node follows one of FAMILIES, with a formula for each parameter: `dist: normal(tanh(z), 0.1)`."""

    text: str
    family: str
    arguments: tuple[Formula, ...]

    @classmethod
    def parse(cls, text: str, nodes: Collection[str]) -> "Parametric":
        """Read a text such as `normal(2 * a, 1)`, which may name any of `nodes`."""
        call = parse_call(text, nodes, FAMILIES)
        family = FAMILIES[call.function]
        named = len(family.parameters) - (MORE in family.parameters)
        if len(call.arguments) < named or (len(call.arguments) > named and MORE not in family.parameters):
            raise InputError(f"write {call.function}({', '.join(family.parameters)}), not {text!r}.")
        if call.function == "student_t" and not isinstance(call.arguments[0], float):
            raise InputError("the df of student_t must be a number.")
        # What depends on parents is checked as rows are drawn; here it stands as no rows at all.
        known = [part if isinstance(part, float) else np.empty(0) for part in call.arguments]
        if not np.all(family.obeys_rule(*known)):
            raise InputError(f"in {text!r}, {family.rule}.")
        return cls(text.strip(), call.function, call.arguments)

    @property
    def parents(self) -> set[str]:
        """The parents are the nodes that the parameters read."""
        return names_in(*self.arguments)

    @property
    def kind(self) -> str | None:
        """The kind of column that a discrete node has."""
        return FAMILIES[self.family].kind

    def log_density(self, x: Array, values: Values, xp: ModuleType) -> LogDensity:
        """Return the log-density of `x`, given the parents' `values`."""
        parameters = [evaluate(argument, values, xp) for argument in self.arguments]
        return FAMILIES[self.family].log_density(xp, x, *parameters)

    def draw(self, generator: np.random.Generator, rows: int, values: Values) -> np.ndarray:
        """Draw a value for each row, given the parents' `values`."""
        family = FAMILIES[self.family]
        parameters = [evaluate(argument, values) for argument in self.arguments]
        if not all(np.isfinite(parameter).all() for parameter in parameters):
            raise InputError(f"{self.text!r} is not finite for some values of the parents.")
        if not np.all(family.obeys_rule(*parameters)):
            raise InputError(f"in {self.text!r}, {family.rule}, whatever values the parents take.")
        return family.draw(generator, rows, *parameters)

    def to_entry(self) -> dict[str, object]:
        """Return the node's keys in a spec file."""
        return {"dist": self.text}


@dataclass(frozen=True)
class Linear:
    """The node is normal, with a mean that is linear in the parents."""

    intercept: float
    weights: Mapping[str, float]
    sd: float
    kind = None

    @property
    def parents(self) -> set[str]:
        """The parents are the nodes that have a weight."""
        return set(self.weights)

    def _mean(self, values: Values) -> Array:
        return sum((values[parent] * weight for parent, weight in self.weights.items()), self.intercept)

    def log_density(self, x: Array, values: Values, xp: ModuleType) -> LogDensity:
        """Return the log-density of `x`, given the parents' `values`."""
        return FAMILIES["normal"].log_density(xp, x, self._mean(values), self.sd)

    def draw(self, generator: np.random.Generator, rows: int, values: Values) -> np.ndarray:
        """Draw a value for each row, given the parents' `values`."""
        return FAMILIES["normal"].draw(generator, rows, self._mean(values), self.sd)

    def to_entry(self) -> dict[str, object]:
        """Return the node's keys in a spec file."""
        return {"linear": {"intercept": self.intercept, "weights": dict(self.weights), "sd": self.sd}}


@dataclass(frozen=True)
class Component:
    """A component is one part of a mixture. `written` holds its weight as the spec gives it."""

    distribution: Parametric
    log_weight: Formula
    written: Mapping[str, str]

    @classmethod
    def parse(cls, dist: str, weight: str | None, log_weight: str | None, nodes: Collection[str]) -> "Component":
        """Read a component from its keys in a spec file. With no weight given, it has weight one."""
        distribution = Parametric.parse(dist, nodes)
        if log_weight is not None:
            if weight is not None:
                raise InputError("give weight or log_weight, not both.")
            return cls(distribution, parse_formula(log_weight, nodes), {"log_weight": log_weight})
        if weight is None:
            return cls(distribution, 0.0, {})
        formula = parse_formula(weight, nodes)
        if not isinstance(formula, float):
            return cls(distribution, Call("log", (formula,)), {"weight": weight})
        if formula <= 0:
            raise InputError(f"the weight must be positive, not {weight}.")
        return cls(distribution, math.log(formula), {"weight": weight})


@dataclass(frozen=True)
class Mixture:
    """The node follows a mixture. The weights may depend on parents, and are scaled to sum to one."""

    components: tuple[Component, ...]

    @property
    def parents(self) -> set[str]:
        """The parents are the nodes that any component or weight reads."""
        return set().union(*(part.distribution.parents | names_in(part.log_weight) for part in self.components))

    def __post_init__(self) -> None:
        if len({part.distribution.kind is None for part in self.components}) > 1:
            raise InputError("a mixture's items must be all discrete or all continuous.")

    @property
    def kind(self) -> str | None:
        """The kind of column that a discrete node has. It is that of the item which takes the most values."""
        kinds = {part.distribution.kind for part in self.components}
        return next((kind for kind in ("count", "categorical", "ordinal") if kind in kinds), None)

    @cached_property
    def _fixed_log_total(self) -> float | None:
        fixed = [part.log_weight for part in self.components if isinstance(part.log_weight, float)]
        return float(np.logaddexp.reduce(fixed)) if len(fixed) == len(self.components) else None

    def log_density(self, x: Array, values: Values, xp: ModuleType) -> LogDensity:
        """Return the log-density of `x`, given the parents' `values`."""
        log_weights = [evaluate(part.log_weight, values, xp) for part in self.components]
        densities = [part.distribution.log_density(x, values, xp) for part in self.components]
        # The first component's constant stays outside the sum, so that equal constants cost no array operation.
        shared = densities[0][1]
        terms = [
            term + (log_weight if constant == shared else log_weight + (constant - shared))
            for (term, constant), log_weight in zip(densities, log_weights, strict=True)
        ]
        if self._fixed_log_total is not None:
            return _log_sum_exp(terms, xp), shared - self._fixed_log_total
        log_weights = [xp.full_like(x, part) if isinstance(part, float) else part for part in log_weights]
        return _log_sum_exp(terms, xp) - _log_sum_exp(log_weights, xp), shared

    def draw(self, generator: np.random.Generator, rows: int, values: Values) -> np.ndarray:
        """Choose a component for each row by the Gumbel-max trick, and draw from it."""
        log_weights = np.stack([np.broadcast_to(evaluate(part.log_weight, values), rows) for part in self.components])
        if not np.isfinite(log_weights.max(axis=0)).all():
            raise InputError(
                "the weights must be finite, not negative and not all zero, for all values of the parents."
            )
        chosen = (log_weights + generator.gumbel(size=log_weights.shape)).argmax(axis=0)
        draws = np.stack([part.distribution.draw(generator, rows, values) for part in self.components])
        return draws[chosen, np.arange(rows)]

    def to_entry(self) -> dict[str, object]:
        """Return the node's keys in a spec file."""
        return {"mixture": [{**part.distribution.to_entry(), **part.written} for part in self.components]}


def _log_sum_exp(terms: list[Array], xp: ModuleType) -> Array:
    return reduce(np.logaddexp, terms) if xp is np else xp.logsumexp(xp.stack(terms), 0)


Distribution = Parametric | Linear | Mixture


def log_density(spec: "Spec", values: Mapping[str, Vector], xp: ModuleType = np) -> Vector:
    """Return each row's true joint log-density. `values` has an array per node, all of one shape.

    With `xp=torch` it is differentiable, and can be captured in a CUDA graph.
    """
    spec.require_complete("give a density")
    terms = [conditional.log_density(values[node], values, xp) for node, conditional in spec.distributions.items()]
    total = reduce(add, (term for term, _ in terms))
    return cast(Vector, total + sum(constant for _, constant in terms))
