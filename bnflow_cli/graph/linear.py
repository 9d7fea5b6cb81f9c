"""Linear Gaussian networks, whose marginals have a closed form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnflow_cli.graph.distributions import Linear, Parametric
from bnflow_cli.graph.spec import Spec


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """The nodes, in name order, obey x = intercept + weights @ x + sd * noise."""

    intercept: np.ndarray
    weights: np.ndarray  # [child, parent]
    sd: np.ndarray

    @cached_property
    def _total_effects(self) -> np.ndarray:
        return np.linalg.inv(np.eye(len(self.sd)) - self.weights)

    @cached_property
    def mean(self) -> np.ndarray:
        """This is each node's marginal mean."""
        return self._total_effects @ self.intercept

    @cached_property
    def covariance(self) -> np.ndarray:
        """This is the covariance matrix of all the nodes."""
        factor = self._total_effects * self.sd
        return factor @ factor.T

    def marginal_log_density(self, values: np.ndarray, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return each row's exact log-density of the nodes at `indices`. `values` is [rows, len(indices)]."""
        chosen = np.asarray(indices, dtype=int)
        # QR gives the covariance's triangular factor without squaring its condition number.
        upper = np.asarray(np.linalg.qr((self._total_effects[chosen] * self.sd).T, mode="r"))
        whitened = np.linalg.solve(upper.T, (np.asarray(values, dtype=float) - self.mean[chosen]).T)
        log_volume = np.log(np.abs(upper.diagonal())).sum() + 0.5 * len(chosen) * np.log(2 * np.pi)
        return -0.5 * np.square(whitened).sum(axis=0) - log_volume


def linear_system(spec: Spec) -> LinearSystem | None:
    """Return the spec's equations, or None unless each node is `linear` or a normal with constant parameters."""
    nodes = spec.dag.nodes
    index = {node: position for position, node in enumerate(nodes)}
    equations = []
    for node in nodes:
        match spec.distributions.get(node):
            case Linear() as equation:
                equations.append(equation)
            case Parametric(family="normal", arguments=(float(mean), float(sd))):
                equations.append(Linear(mean, {}, sd))
            case _:
                return None
    weights = np.zeros((len(nodes), len(nodes)))
    for child, equation in enumerate(equations):
        for parent, weight in equation.weights.items():
            weights[child, index[parent]] = weight
    intercept = np.array([equation.intercept for equation in equations])
    return LinearSystem(intercept, weights, np.array([equation.sd for equation in equations]))
