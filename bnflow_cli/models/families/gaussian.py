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
from bnflow_cli.kernels import fused, steps
from bnflow_cli.kernels.layout import Layout
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.budget import Options
from bnflow_cli.models.flow import Flow, with_context
from bnflow_cli.models.kernel_flow import GraphicalStep
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.wiring import Wiring


class LinearGaussian(GraphicalStep):
    def __init__(self, wiring: Wiring, backend: str = "reference") -> None:
        super().__init__(wiring)
        self.fused = backend == "fused"
        self.layer = MaskedLayer(wiring.adjacency(), gain=0.0)
        self.log_sd = nn.Parameter(torch.zeros(wiring.size))

    @torch.no_grad()
    def fit(self, x: Tensor) -> None:
        rows, causes, weights = x.cpu().double(), self.inputs(x, None).cpu().double(), []
        centred = rows - rows.mean(0)
        for node, parents in enumerate(map(list, self.wiring.parents)):
            given = causes[:, parents] - causes[:, parents].mean(0)
            own = torch.linalg.lstsq(given, centred[:, [node]], driver="gelsd").solution[:, 0]
            sd = (centred[:, node] - given @ own).square().mean().sqrt()
            if not sd > 1e-6 * centred[:, node].std():
                name = (self.wiring.names or range(self.wiring.size))[node]
                raise RunFailed(
                    f"node {name!r} is an exact linear function of its parents on the {len(x)} training rows, so it "
                    "has no density. Drop the derived column, or give more rows."
                )
            self.layer.bias[0, node], self.log_sd[node] = (rows[:, node] - causes[:, parents] @ own).mean(), sd.log()
            weights.append(own)
        self.layer.values[0] = torch.cat(weights)

    @cached_property
    def _tables(self) -> steps.Step:
        wiring, size = self.wiring, self.wiring.size
        biases = Layout([range(size)], [], size + wiring.context, "relu", bound="none")  # a network with no units
        after_edges = size + self.layer.values.numel()
        return *steps.make_plan(wiring.order, biases, wiring.parents, after_edges, size, biased=False), steps.Standard()

    def tables(self) -> steps.Step:
        return self._tables

    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        return (x - self.layer(self.inputs(x, context))) / self.log_sd.exp(), -self.log_sd.expand_as(x)

    def solve(self, generation: int, x: Tensor, y: Tensor, context: Tensor | None) -> Tensor:
        nodes = list(self.wiring.generations[generation])
        mean = F.linear(self.inputs(x, context), self.layer.matrices()[0, nodes], self.layer.bias[0, nodes])
        return mean + y[:, nodes] * self.log_sd[nodes].exp()


class LinearGenerator(Flow):
    """A linear Gaussian network run from noise to values, in one differentiable step."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        self.network = LinearGaussian(wiring)

    def _run(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The values, the noise that drives them, and (I - A)^-1."""
        layer, size = self.network.layer, self.wiring.size
        edges, from_context = layer.matrices()[0].tensor_split([size], dim=1)
        driving = x * self.network.log_sd.exp()
        # (I - A)^-1 = (I + A)(I + A^2)(I + A^4)..., which ends because no path is longer than the graph is deep.
        paths = torch.eye(size, dtype=edges.dtype, device=edges.device)
        for doubling in range((len(self.wiring.generations) - 1).bit_length()):
            edges = edges @ edges if doubling else edges
            paths = torch.addmm(paths, paths, edges)
        shift = F.linear(x[:, :0] if context is None else context, from_context, layer.bias[0])
        return F.linear(driving + shift, paths), driving, paths

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._run(x, context)[0], self.network.log_sd.expand_as(x)

    def vjp(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor, fused.Pullback]:
        (values, driving, paths), log_sd = self._run(x, context), self.network.log_sd

        def pullback(by_values: Tensor, by_log_diag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            by_driving = by_values @ paths
            by_layer, by_inputs = self.network.layer.pullback(with_context(values, context), by_driving)
            by_log_sd = torch.addcmul(by_log_diag, by_driving, driving).sum(0)
            return torch.cat([by_log_sd, by_layer]), by_driving * log_sd.exp(), by_inputs[:, x.shape[1] :]

        return values, log_sd.expand_as(x), pullback

    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        return self.network(y, context)[0]


def build(wiring: Wiring, options: Options) -> LinearGaussian:
    return LinearGaussian(wiring, options["backend"])
