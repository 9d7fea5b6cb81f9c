"""The linear Gaussian network: x_i = b_i + sum_j w_ij x_j + s_i e_i over the parents j, by least squares.

>>> flow = build(Wiring(((), (0,))), {"backend": "reference"})
>>> cause = torch.randn(10_000)
>>> flow.fit(torch.stack([cause, 2 * cause + torch.randn(10_000)], dim=1))
>>> round(flow.layer.values.item())
2
"""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bnflow_cli.errors import RunFailed
from bnflow_cli.kernels import steps
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.models.entry import Options
from bnflow_cli.models.kernel_flow import GraphicalStep
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.wiring import Wiring


class LinearGaussian(GraphicalStep):
    """The flow from the values to their standardised residuals."""

    def __init__(self, wiring: Wiring, backend: str = "reference") -> None:
        super().__init__(wiring)
        self.backend = backend
        self.layer = MaskedLayer(wiring.adjacency(), gain=0.0)
        self.log_sd = nn.Parameter(torch.zeros(wiring.size))

    @torch.no_grad()
    def fit(self, x: Tensor) -> None:
        """Set every parameter by least squares on these rows."""
        rows = x.cpu().double()
        inputs = self.inputs(x, None).cpu().double()
        centred = rows - rows.mean(0)
        slopes = []
        for node, parents in enumerate(map(list, self.wiring.parents)):
            design = inputs[:, parents] - inputs[:, parents].mean(0)
            slopes.append(torch.linalg.lstsq(design, centred[:, [node]], driver="gelsd").solution[:, 0])
            sd = (centred[:, node] - design @ slopes[-1]).square().mean().sqrt()
            if not sd > 1e-6 * centred[:, node].std():
                name = self.wiring.names[node] if self.wiring.names else node
                raise RunFailed(
                    f"node {name!r} is an exact linear function of its parents on the {len(x)} training rows, so it "
                    "has no density. Drop the derived column, or give more rows."
                )
            self.layer.bias[0, node] = (rows[:, node] - inputs[:, parents] @ slopes[-1]).mean()
            self.log_sd[node] = sd.log()
        self.layer.values[0] = torch.cat(slopes)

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
        return (x - self.layer(self.inputs(x, context))) / self.log_sd.exp(), -self.log_sd.expand_as(x)

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        """Return each node's mean plus its scaled noise."""
        nodes = list(self.wiring.generations[generation])
        mean = F.linear(self.inputs(x, context), self.layer.matrices()[0, nodes], self.layer.bias[0, nodes])
        return mean + y[:, nodes] * self.log_sd[nodes].exp()


def build(wiring: Wiring, options: Options) -> LinearGaussian:
    """Build the network, with every slope at 0."""
    return LinearGaussian(wiring, options["backend"])
