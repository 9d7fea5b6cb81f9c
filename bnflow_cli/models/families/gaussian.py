"""The linear Gaussian network: x_i = b_i + sum_j w_ij x_j + s_i e_i over the parents j, by least squares.

>>> flow = build(Wiring(((), (0,))), {"backend": "reference"})
>>> cause = torch.randn(10_000)
>>> flow.fit(torch.stack([cause, 2 * cause + torch.randn(10_000)], dim=1))
>>> round(flow.layer.values.item())
2
"""

from dataclasses import replace
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Column
from bnflow_cli.errors import RunFailed
from bnflow_cli.kernels import steps
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.models.entry import Options
from bnflow_cli.models.features import Features
from bnflow_cli.models.kernel_flow import GraphicalStep
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.regression import matching_means, most_likely
from bnflow_cli.models.wiring import Wiring


def _reading(column: Column, points: Tensor) -> Tensor:
    return torch.from_numpy(column.read(column.point(column.decode(points.numpy()))))


class LinearGaussian(GraphicalStep):
    """The flow from the values to their standardised residuals."""

    def __init__(self, wiring: Wiring, backend: str = "reference") -> None:
        super().__init__(wiring)
        self.backend = backend
        # Only codes with no order need indicators, and the kernel has none.
        grades = tuple(readings if node in wiring.codes else () for node, readings in enumerate(wiring.grades))
        self.features = Features(replace(wiring, grades=grades))
        self.kernel_on_cpu = not self.features.has_indicators
        self.sources = [sorted(inputs) for inputs in self.features.linear_in]
        mask = torch.zeros(wiring.size, self.features.count, dtype=torch.bool)
        for node, inputs in enumerate(self.sources):
            mask[node, inputs] = True
        self.layer = MaskedLayer(mask, gain=0.0)
        self.log_sd = nn.Parameter(torch.zeros(wiring.size))

    def fit(self, x: Tensor) -> None:
        """Set every parameter by least squares on these rows."""
        self.fit_cells(Batch(x, readings=self.inputs(x, None)), None)

    @torch.no_grad()
    def fit_cells(self, batch: Batch, columns: Columns | None) -> None:
        """Do the same for rows with their readings. A node that is recorded in cells needs a few more steps."""
        rows = batch.map(lambda field: field.cpu().double())
        inputs = self.features(batch.values if batch.readings is None else batch.readings).cpu().double()
        slopes = []
        for node, parents in enumerate(self.sources):
            design = F.pad(inputs[:, parents], (0, 1), value=1.0)
            coefficients, sd = self._least_squares(node, design, rows.values[:, node])
            if rows.low is not None and rows.high is not None and (rows.low[:, node] < rows.high[:, node]).any():
                coefficients, sd = most_likely(design, rows.low[:, node], rows.high[:, node], coefficients, sd)
            column = None if columns is None else columns.columns[node]
            if column is not None and column.snaps and column.ordered and len(column.levels) != 2:
                coefficients = matching_means(design, inputs[:, node], coefficients, sd, partial(_reading, column))
            slopes.append(coefficients[:-1])
            self.layer.bias[0, node] = coefficients[-1]
            self.log_sd[node] = sd.log()
        self.layer.values[0] = torch.cat(slopes)

    def _least_squares(self, node: int, design: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        centred = design[:, :-1] - design[:, :-1].mean(0)
        slopes = torch.linalg.lstsq(centred, (values - values.mean())[:, None], driver="gelsd", rcond=1e-9).solution[
            :, 0
        ]
        residuals = values - design[:, :-1] @ slopes
        sd = residuals.std(correction=0)
        if not sd > 1e-6 * values.std():
            name = self.wiring.names[node] if self.wiring.names else node
            raise RunFailed(
                f"node {name!r} is an exact linear function of its parents on the {len(values)} training rows, so it "
                "has no density. Drop the derived column, or give more rows."
            )
        return torch.cat([slopes, residuals.mean()[None]]), sd

    @cached_property
    def _tables(self) -> steps.StepTables:
        wiring = self.wiring
        biases = Layout([range(wiring.size)], [], wiring.size + wiring.context, "relu", bound="none")  # has no units
        after_edges = wiring.size + self.layer.values.numel()
        plan, conditioner = steps.make_plan(
            wiring.order, biases, wiring.parents, after_edges, wiring.size, biased=False
        )
        return steps.StepTables(plan, conditioner, steps.StandardTables())

    def tables(self) -> steps.StepTables:
        """Describe the step to its kernel."""
        return self._tables

    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the residuals, and the log of their scaling."""
        return (x - self.layer(self.features(self.inputs(x, context)))) / self.log_sd.exp(), -self.log_sd.expand_as(x)

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """Return each node's mean plus its scaled noise."""
        nodes = list(self.wiring.generations[generation])
        mean = F.linear(
            self.features(self.inputs(x, context)), self.layer.matrices()[0, nodes], self.layer.bias[0, nodes]
        )
        return mean + y[:, nodes] * self.log_sd[nodes].exp()


def build(wiring: Wiring, options: Options) -> LinearGaussian:
    """Build the network, with every slope at 0."""
    return LinearGaussian(wiring, options["backend"])
