"""The nodes whose levels have no order, as part of a flow."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bnflow_cli.kernels.cells import from_normal, to_normal
from bnflow_cli.models.bases import Normal
from bnflow_cli.models.linear_path import LinearPath
from bnflow_cli.models.mlp import ShallowMlp


class Softmax(nn.Module):
    """Turns a network's logits into each node's probabilities, after adding a linear path to them.

    A node's value is its level's rank. Its noise picks a level by the cumulative probabilities, so that the rank
    plus or minus a half has the noise at which the next level starts.
    """

    slots: Tensor  # each logit's place once every node is padded to the most levels
    counts: Tensor
    ranks: Tensor

    def __init__(self, counts: Sequence[int], linear_in: Sequence[Sequence[int]], backend: str) -> None:
        super().__init__()
        self.shape = (len(counts), max(counts))
        self.path = LinearPath(
            [inputs for inputs, count in zip(linear_in, counts, strict=True) for _ in range(count)], backend
        )
        slots = [node * max(counts) + level for node, count in enumerate(counts) for level in range(count)]
        self.register_buffer("slots", torch.tensor(slots), persistent=False)
        self.register_buffer("counts", torch.tensor(counts), persistent=False)
        self.register_buffer("ranks", torch.arange(max(counts)), persistent=False)

    def log_probs(self, logits: Tensor, features: Tensor) -> Tensor:
        """Return [rows, nodes, the most levels] log-probabilities, padded with minus infinity."""
        padded = logits.new_full((len(logits), self.shape[0] * self.shape[1]), -torch.inf)
        return padded.index_copy_(1, self.slots, self.path(logits, features)).view(-1, *self.shape).log_softmax(-1)

    def noise(self, ranks: Tensor, log_probs: Tensor, base: Normal) -> tuple[Tensor, Tensor]:
        """Return each rank's noise, and the term that turns the base's density there into the level's probability."""
        below = (log_probs.detach().double().exp() * (ranks[..., None] - self.ranks + 0.5).clamp(0, 1)).sum(2)
        noise = from_normal(torch.special.ndtri(below.clamp(1e-15, 1 - 1e-15)), base.DEGREES).to(ranks)
        chosen = ranks.round().long().clamp(min=0).minimum(self.counts - 1)
        return noise, log_probs.gather(2, chosen[..., None])[..., 0] - base.log_prob(noise)

    def ranks_of(self, noise: Tensor, log_probs: Tensor, base: Normal) -> Tensor:
        """Return the ranks that the noise picks."""
        quantiles = torch.special.ndtr(to_normal(noise, base.DEGREES))
        return (log_probs.exp().cumsum(2) < quantiles[..., None]).sum(2).minimum(self.counts - 1).to(noise)

    def vjp(
        self, ranks: Tensor, network: ShallowMlp, features: Tensor
    ) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
        """Return the levels' log-probabilities, and a pullback to the network's weights and the path's."""
        logits, through_network = network.vjp(features)
        log_probs = self.log_probs(logits, features)
        chosen = ranks.long()[..., None]

        def pullback(by_terms: Tensor) -> tuple[Tensor, Tensor]:
            by_padded = (log_probs.exp() * -by_terms[..., None]).scatter_add_(2, chosen, by_terms[..., None])
            by_logits = by_padded.flatten(1).index_select(1, self.slots)
            return through_network(by_logits)[0].view(-1), self.path.weight_gradient(features, by_logits)

        return log_probs.gather(2, chosen)[..., 0], pullback

    @torch.no_grad()
    def start_from(self, ranks: Tensor) -> None:
        """Give each level its share of these rows."""
        rows = (ranks[..., None] == self.ranks).sum(0).flatten()[self.slots]
        self.path.offset.copy_(-(rows + 0.5).log())
