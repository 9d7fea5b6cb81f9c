"""The linear Gaussian network: x_i = b_i + sum_j w_ij x_j + s_i e_i over the parents j, by least squares.

>>> flow = build(Wiring(((), (0,))), {})
>>> cause = torch.randn(10_000)
>>> flow.fit(torch.stack([cause, 2 * cause + torch.randn(10_000)], dim=1))
>>> round(flow.layer.values.item())
2
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bnflow_cli.errors import RunFailed
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.budget import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.wiring import Wiring


class LinearGaussian(Flow):
    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        self.layer = MaskedLayer(wiring.adjacency())
        self.log_sd = nn.Parameter(torch.zeros(wiring.size))

    @torch.no_grad()
    def fit(self, x: Tensor) -> None:
        rows, weights = x.cpu().double(), []
        mean, centred = rows.mean(0), rows - rows.mean(0)
        for node, parents in enumerate(map(list, self.wiring.parents)):
            own = torch.linalg.lstsq(centred[:, parents], centred[:, [node]], driver="gelsd").solution[:, 0]
            sd = (centred[:, node] - centred[:, parents] @ own).square().mean().sqrt()
            if not sd > 1e-6 * centred[:, node].std():
                raise RunFailed(
                    f"a node is an exact linear function of its {len(parents)} parents on the {len(x)} training "
                    "rows, so it has no density. Drop the derived column, or give more rows."
                )
            self.layer.bias[0, node], self.log_sd[node] = mean[node] - mean[parents] @ own, sd.log()
            weights.append(own)
        self.layer.values[0] = torch.cat(weights)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean = F.linear(x, self.layer.matrices()[0], self.layer.bias[0])
        return (x - mean) / self.log_sd.exp(), -self.log_sd.expand_as(x)

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        x, weights = self.layer.bias[0] + y * self.log_sd.exp(), self.layer.matrices()[0]
        for generation in map(list, self.wiring.generations[1:]):
            x[:, generation] += F.linear(x, weights[generation])
        return x


def build(wiring: Wiring, options: Options) -> LinearGaussian:
    return LinearGaussian(wiring)
