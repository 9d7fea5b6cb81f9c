"""A conditional density for each node that takes any set of parents, given as a mask.

The linear regression on those parents is solved exactly, and a small network fits a mixture of Gaussians to
its residual. So an untrained network is the linear Gaussian model, and has only the rest to learn.
Rows run along the last axis, where the mixture's sums vectorise.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from bnflow_cli.discovery.problem import Scorer

WIDTH, COMPONENTS = 48, 6
# The outputs: a shift, a log-scale, and the components' logits, means and log-scales. The further down the list, the
# more slowly one follows the parents, so that a direction in which the noise is simply added comes out ahead.
PARTS, PACES = (1, 1, COMPONENTS, COMPONENTS, COMPONENTS), (1.0, 0.3, 0.05, 0.05, 0.05)
RIDGE = 1e-5
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Lines(NamedTuple):
    """Regressions of nodes on sets of parents: [..., columns], [..., columns] and [..., 1]."""

    masks: Tensor
    slopes: Tensor
    log_sd: Tensor


class Regressions:
    """Of centred `targets` on centred `inputs`, both [rows, columns]."""

    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        x, y = inputs.double(), targets.double()
        self.among = x.T @ x / len(x) + RIDGE * torch.eye(x.shape[1])
        self.across, self.variance = y.T @ x / len(x), y.square().mean(0) + RIDGE

    def __call__(self, node: int, masks: Tensor) -> Lines:
        used, places = masks.double().topk(max(1, int(masks.sum(1).max())))
        among = self.among[places[:, :, None], places[:, None]] * used[:, :, None] * used[:, None]
        across = self.across[node][places] * used
        slopes = torch.linalg.solve(among + torch.diag_embed(1 - used), across)
        variance = self.variance[node] - (slopes * across).sum(1, keepdim=True)
        return Lines(
            masks.float(), torch.zeros(masks.shape).scatter(1, places, slopes.float()), variance.log().float() / 2
        )

    def of_every_node(self, masks: Tensor) -> Lines:
        """From [nodes, sets, columns] to [nodes, columns, sets]."""
        lines = [self(node, own) for node, own in enumerate(masks)]
        return Lines(*(torch.stack(part).mT.contiguous() for part in zip(*lines, strict=True)))


class Mixtures(nn.Module):
    """`copies` networks for each node. A network reads the masked parents, the mask and the linear prediction."""

    def __init__(self, size: int, copies: int) -> None:
        super().__init__()

        def uniform(outputs: int, inputs: int, bound: float) -> nn.Parameter:
            return nn.Parameter(bound * (2 * torch.rand(copies, size, outputs, inputs) - 1))

        self.first, self.first_bias = uniform(WIDTH, 2 * size + 1, min(0.5, 1.5 / size**0.5)), uniform(WIDTH, 1, 1)
        self.second, self.second_bias = uniform(WIDTH, WIDTH, (3 / WIDTH) ** 0.5), uniform(WIDTH, 1, 0.1)
        self.last, self.last_bias = uniform(sum(PARTS), WIDTH, 0.01), uniform(sum(PARTS), 1, 0)
        self.paces = torch.tensor(PACES).repeat_interleave(torch.tensor(PARTS))[:, None]
        # Components that start alike would stay alike.
        self.centres = torch.linspace(-0.8, 0.8, COMPONENTS)[:, None]

    def forward(self, inputs: Tensor, targets: Tensor, lines: Lines) -> Tensor:
        """Log-densities, inputs and targets are [copies, nodes, rows]. `lines` has a set for each row, or one."""
        x = inputs[:, None] * lines.masks
        predicted = (x * lines.slopes).sum(2, keepdim=True)
        hidden = self.first @ torch.cat([x, lines.masks.expand_as(x), predicted], 2) + self.first_bias
        return self._log_density(hidden, targets[:, :, None] - predicted, lines.log_sd, slice(None))

    def of_one_set(self, node: int, inputs: Tensor, targets: Tensor, line: Lines) -> Tensor:
        """The same for one node. The set is folded into the first layer, which halves the work."""
        by_value, by_mask, by_prediction = self.first[:, node].split(len(line.masks), -1)
        bias = self.first_bias[:, node] + by_mask @ line.masks[:, None]
        hidden = torch.baddbmm(bias, by_value * line.masks + by_prediction * line.slopes, inputs)
        residual = (targets[:, node] - line.slopes @ inputs)[:, None]
        return self._log_density(hidden, residual, line.log_sd[None], node)

    def _log_density(self, hidden: Tensor, residual: Tensor, log_sd: Tensor, nodes: int | slice) -> Tensor:
        hidden = silu((self.second[:, nodes] @ silu(hidden)).add_(self.second_bias[:, nodes]))
        out = ((self.last[:, nodes] * self.paces) @ hidden).add_(self.last_bias[:, nodes])
        shift, log_scale, logits, means, log_scales = out.split(list(PARTS), -2)
        log_scale, log_scales = log_scale.clamp(-6, 4), log_scales.clamp(-4, 4) - 0.2
        noise = (residual / log_sd.exp() - shift) * torch.exp(-log_scale)
        z = (noise - self.centres - means) * torch.exp(-log_scales)
        terms = logits.log_softmax(-2) - log_scales - 0.5 * z * z
        return terms.logsumexp(-2) - (log_scale + log_sd)[..., 0, :] - LOG_ROOT_TWO_PI


class MixtureDensity(Scorer):
    """The joint density that follows one graph."""

    chunk_rows = 512

    def __init__(self, graph: Tensor, rows: Tensor) -> None:
        super().__init__()
        self.mixtures = Mixtures(len(graph), 1)
        self.lines = Regressions(rows, rows).of_every_node(graph[:, None])

    def loss(self, rows: Tensor) -> Tensor:
        columns = rows.T.contiguous()[None]
        return -self.mixtures(columns, columns, self.lines)[0].sum(0)
