"""A conditional density for each node that takes any set of parents, given as a mask.

The linear regression on those parents is solved exactly, and a small network fits a mixture of Gaussians to
its residual. So an untrained network is the linear Gaussian model, and has only the rest to learn.
Rows run along the last axis, where the mixture's sums vectorise.
"""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import silu

from bnflow_cli.data.batch import Batch
from bnflow_cli.models.bases import LOG_ROOT_TWO_PI
from bnflow_cli.training.update import Trainable

MIXTURE_WIDTH = 48
COMPONENTS = 6
# The outputs: a shift, a log-scale, and the components' logits, means and log-scales. The further down the list, the
# more slowly one follows the parents, so that a direction in which the noise is simply added comes out ahead.
OUTPUT_SIZES = [1, 1, COMPONENTS, COMPONENTS, COMPONENTS]
OUTPUT_PACES = [1.0, 0.3, 0.05, 0.05, 0.05]
RIDGE = 1e-5


class LinearFits(NamedTuple):
    """Regressions of nodes on sets of parents. `masks` and `slopes` have an entry for each column."""

    masks: Tensor
    slopes: Tensor
    log_sd: Tensor  # of the residual


class Regressions:
    """Regresses centred `targets` on any set of the centred `inputs`. Both are [rows, columns]."""

    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        x = inputs.double()
        y = targets.double()
        self.covariance = x.T @ x / len(x) + RIDGE * torch.eye(x.shape[1])
        self.cross_covariance = y.T @ x / len(x)
        self.variance = y.square().mean(0) + RIDGE

    def of_node(self, node: int, masks: Tensor) -> LinearFits:
        """Fit one node on each of the sets in `masks`, which is [sets, columns]."""
        # Each set is padded to the size of the largest, with columns that are not `used`.
        largest = max(1, int(masks.sum(1).max()))
        used, columns = masks.double().topk(largest)
        covariance = self.covariance[columns[:, :, None], columns[:, None]] * used[:, :, None] * used[:, None]
        cross_covariance = self.cross_covariance[node][columns] * used
        slopes = torch.linalg.solve(covariance + torch.diag_embed(1 - used), cross_covariance)
        variance = self.variance[node] - (slopes * cross_covariance).sum(1, keepdim=True)
        all_slopes = torch.zeros(masks.shape).scatter(1, columns, slopes.float())
        return LinearFits(masks.float(), all_slopes, variance.log().float() / 2)

    def of_every_node(self, masks: Tensor) -> LinearFits:
        """Fit each node on its sets. `masks` is [nodes, sets, columns], and the fits are [nodes, columns, sets]."""
        fits = [self.of_node(node, sets) for node, sets in enumerate(masks)]
        return LinearFits(*(torch.stack(field).mT.contiguous() for field in zip(*fits, strict=True)))


class MixtureNetworks(nn.Module):
    """So many `copies` of a network for each node. It reads the masked parents, the mask and the linear prediction."""

    def __init__(self, size: int, copies: int) -> None:
        super().__init__()

        def uniform(outputs: int, inputs: int, bound: float) -> nn.Parameter:
            return nn.Parameter(bound * (2 * torch.rand(copies, size, outputs, inputs) - 1))

        self.first = uniform(MIXTURE_WIDTH, 2 * size + 1, min(0.5, 1.5 / size**0.5))
        self.first_bias = uniform(MIXTURE_WIDTH, 1, 1)
        self.second = uniform(MIXTURE_WIDTH, MIXTURE_WIDTH, (3 / MIXTURE_WIDTH) ** 0.5)
        self.second_bias = uniform(MIXTURE_WIDTH, 1, 0.1)
        self.last = uniform(sum(OUTPUT_SIZES), MIXTURE_WIDTH, 0.01)
        self.last_bias = uniform(sum(OUTPUT_SIZES), 1, 0)
        self.paces = torch.tensor(OUTPUT_PACES).repeat_interleave(torch.tensor(OUTPUT_SIZES))[:, None]
        # Components that start alike would stay alike.
        self.centres = torch.linspace(-0.8, 0.8, COMPONENTS)[:, None]

    def forward(self, inputs: Tensor, targets: Tensor, fits: LinearFits) -> Tensor:
        """Return log-densities, as [copies, nodes, rows] like both arguments. `fits` has one set, or one a row."""
        parents = inputs[:, None] * fits.masks
        predicted = (parents * fits.slopes).sum(2, keepdim=True)
        hidden = self.first @ torch.cat([parents, fits.masks.expand_as(parents), predicted], 2) + self.first_bias
        return self._log_density(hidden, targets[:, :, None] - predicted, fits.log_sd, slice(None))

    def of_one_set(self, node: int, inputs: Tensor, targets: Tensor, fit: LinearFits) -> Tensor:
        """Do the same for one node and one set. The set is folded into the first layer, which halves the work."""
        by_value, by_mask, by_prediction = self.first[:, node].split(len(fit.masks), -1)
        bias = self.first_bias[:, node] + by_mask @ fit.masks[:, None]
        hidden = torch.baddbmm(bias, by_value * fit.masks + by_prediction * fit.slopes, inputs)
        residual = targets[:, node] - fit.slopes @ inputs
        return self._log_density(hidden, residual[:, None], fit.log_sd[None], node)

    def _log_density(self, hidden: Tensor, residual: Tensor, log_sd: Tensor, nodes: int | slice) -> Tensor:
        hidden = (self.second[:, nodes] @ silu(hidden)).add_(self.second_bias[:, nodes])
        outputs = ((self.last[:, nodes] * self.paces) @ silu(hidden)).add_(self.last_bias[:, nodes])
        shift, log_scale, logits, means, component_log_scales = outputs.split(OUTPUT_SIZES, -2)
        log_scale = log_scale.clamp(-6, 4)
        component_log_scales = component_log_scales.clamp(-4, 4) - 0.2
        noise = (residual / log_sd.exp() - shift) * torch.exp(-log_scale)
        z = (noise - self.centres - means) * torch.exp(-component_log_scales)
        terms = logits.log_softmax(-2) - component_log_scales - 0.5 * z * z
        return terms.logsumexp(-2) - (log_scale + log_sd)[..., 0, :] - LOG_ROOT_TWO_PI


class MixtureDensity(Trainable):
    """The joint density that follows one graph."""

    chunk_rows = 512

    def __init__(self, graph: Tensor, rows: Tensor) -> None:
        super().__init__()
        self.networks = MixtureNetworks(len(graph), 1)
        self.fits = Regressions(rows, rows).of_every_node(graph[:, None])

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Return each row's NLL."""
        columns = batch.values.T.contiguous()[None]
        return -self.networks(columns, columns, self.fits)[0].sum(0)
