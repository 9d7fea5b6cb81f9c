"""Linear Gaussian networks, whose marginals have a closed form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnflow_cli.graph.distributions import Distribution, Linear, Parametric
from bnflow_cli.graph.spec import Spec


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """x = intercept + weights @ x + sd * noise, with the nodes in name order."""

    intercept: np.ndarray
    weights: np.ndarray  # [child, parent]
    sd: np.ndarray

    @cached_property
    def _total_effects(self) -> np.ndarray:
        return np.linalg.inv(np.eye(len(self.sd)) - self.weights)

    @cached_property
    def mean(self) -> np.ndarray:
        return self._total_effects @ self.intercept

    @cached_property
    def covariance(self) -> np.ndarray:
        factor = self._total_effects * self.sd
        return factor @ factor.T

    def marginal_log_density(self, values: np.ndarray, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """Each row's exact log p of the nodes at `indices`. `values` is [rows, len(indices)]."""
        chosen = np.asarray(indices, dtype=int)
        # QR gives the covariance's triangular factor without squaring its condition number.
        upper = np.asarray(np.linalg.qr((self._total_effects[chosen] * self.sd).T, mode="r"))
        whitened = np.linalg.solve(upper.T, (np.asarray(values, dtype=float) - self.mean[chosen]).T)
        log_volume = np.log(np.abs(upper.diagonal())).sum() + 0.5 * len(chosen) * np.log(2 * np.pi)
        return -0.5 * np.square(whitened).sum(axis=0) - log_volume


def linear_system(spec: Spec) -> LinearSystem | None:
    """None unless every node is `linear`, or a normal with a constant mean and sd."""
    nodes = spec.dag.nodes
    equations = [equation for node in nodes if (equation := _as_linear(spec.distributions.get(node)))]
    if len(equations) < len(nodes):
        return None
    index = {node: position for position, node in enumerate(nodes)}
    weights = np.zeros((len(nodes), len(nodes)))
    for child, equation in enumerate(equations):
        for parent, weight in equation.weights.items():
            weights[child, index[parent]] = weight
    intercept = np.array([equation.intercept for equation in equations])
    return LinearSystem(intercept, weights, np.array([equation.sd for equation in equations]))


def _as_linear(distribution: Distribution | None) -> Linear | None:
    match distribution:
        case Linear():
            return distribution
        case Parametric(family="normal", arguments=(float(mean), float(sd))):
            return Linear(mean, {}, sd)
    return None
