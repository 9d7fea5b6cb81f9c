"""A plain masked network, for conditioners and decoders. Output k depends only on the inputs `parents[k]`."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models import masks
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.stack import OUTPUT_GAIN, initial_weights

# With this share of its weights unmasked, a network is faster by matrix products.
DENSE_SHARE = 0.35

Parents = Sequence[masks.Set]


def _hidden_sets(parents: Parents, width: int) -> list[masks.Set]:
    return masks.deal(list(dict.fromkeys(members for members in parents if members)), width)


def mlp_size(parents: Parents, width: int, depth: int = 1) -> int:
    """The number of parameters, without building the network."""
    hidden = _hidden_sets(parents, width)
    between = (depth - 1) * sum(map(len, masks.supersets(hidden, hidden))) if depth > 1 else 0
    out = sum(map(len, masks.supersets(hidden, parents)))
    return sum(map(len, hidden)) + between + out + depth * len(hidden) + len(parents)


def masked_mlp(inputs: int, parents: Parents, width: int, activation: str, backend: str, depth: int = 1) -> nn.Module:
    if depth == 1:
        return ShallowMlp(inputs, parents, width, activation, backend)
    return DeepMlp(masks.layer_masks(inputs, _hidden_sets(parents, width), depth, parents), activation)


class ShallowMlp(nn.Module):
    """One hidden layer, on the fused kernels or on their reference."""

    def __init__(self, inputs: int, parents: Parents, width: int, activation: str, backend: str) -> None:
        super().__init__()
        hidden, self.fused = _hidden_sets(parents, width), backend == "fused"
        reads = [tuple(len(parents) + i for i in members) for members in hidden]
        units = [Unit(*ends) for ends in zip(reads, masks.supersets(hidden, parents), strict=True)]
        self.layout = Layout([range(len(parents))], units, inputs, activation, bound="none")
        self.weights = nn.Parameter(initial_weights(self.layout, 1))
        self.dense = self.layout.tables.hidden_bias > DENSE_SHARE * len(hidden) * (inputs + len(parents))

    def _kernels(self) -> Any:
        return fused if self.fused and not self.dense else reference

    def forward(self, inputs: Tensor) -> Tensor:
        return self._kernels().masked_mlp(self.layout, self.weights, inputs)

    def vjp(self, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]:
        """The value, and a function from its gradient to those of the weights and the inputs."""
        return self._kernels().masked_mlp_vjp(self.layout, self.weights, inputs)


class DeepMlp(nn.Module):
    def __init__(self, layer_masks: Sequence[Tensor], activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.hidden = nn.ModuleList(MaskedLayer(mask) for mask in layer_masks[:-1])
        self.output = MaskedLayer(layer_masks[-1], gain=OUTPUT_GAIN)

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.hidden:
            inputs = reference.activation_value(self.activation, layer(inputs), None)
        return self.output(inputs)
