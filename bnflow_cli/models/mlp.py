"""A plain masked network, for conditioners and decoders. Output k depends only on the inputs `parents[k]`."""

from collections.abc import Callable, Sequence
from types import ModuleType

from torch import Tensor, nn

from bnflow_cli.kernels import fused, reference
from bnflow_cli.kernels.backends import Fusable
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.models import masks
from bnflow_cli.models.layers import MaskedLayer
from bnflow_cli.models.stack import OUTPUT_GAIN, initial_weights

# With this share of its weights unmasked, a network is faster by matrix products.
DENSE_SHARE = 0.35

ParentSets = Sequence[masks.Inputs]


def _hidden_sets(parents: ParentSets, width: int) -> list[masks.Inputs]:
    return masks.deal(list(dict.fromkeys(members for members in parents if members)), width)


def mlp_size(parents: ParentSets, width: int, depth: int = 1) -> int:
    """Count a network's parameters without building it."""
    hidden = _hidden_sets(parents, width)
    between = (depth - 1) * sum(map(len, masks.supersets(hidden, hidden))) if depth > 1 else 0
    out = sum(map(len, masks.supersets(hidden, parents)))
    return sum(map(len, hidden)) + between + out + depth * len(hidden) + len(parents)


def masked_mlp(
    inputs: int, parents: ParentSets, width: int, activation: str, backend: str, depth: int = 1
) -> nn.Module:
    """Build a network in which each output reads only some of the inputs.

    Args:
        inputs: The number of inputs.
        parents: The inputs that each output may depend on.
        width: The number of units in each hidden layer. It grows if some set of parents would get none.
        activation: One of "elu", "relu", "tanh", "lipswish" and "lipmish"; a deeper network takes the first three.
        backend: Either "fused" or "reference".
        depth: The number of hidden layers.

    Example:
        >>> import torch
        >>> masked_mlp(3, [(0,), (0, 2)], 8, "elu", "reference")(torch.zeros(5, 3)).shape
        torch.Size([5, 2])
    """
    if depth == 1:
        return ShallowMlp(inputs, parents, width, activation, backend)
    return DeepMlp(masks.layer_masks(inputs, _hidden_sets(parents, width), depth, parents), activation)


class ShallowMlp(Fusable):
    """A masked network of one hidden layer, on the fused kernels or on their reference."""

    def __init__(self, inputs: int, parents: ParentSets, width: int, activation: str, backend: str) -> None:
        super().__init__()
        hidden = _hidden_sets(parents, width)
        reads = [tuple(len(parents) + i for i in members) for members in hidden]
        units = list(map(Unit, reads, masks.supersets(hidden, parents)))
        self.layout = Layout([range(len(parents))], units, inputs, activation, bound="none")
        self.weights = nn.Parameter(initial_weights(self.layout, 1))
        self.dense = self.layout.tables.hidden_bias > DENSE_SHARE * len(hidden) * (inputs + len(parents))
        self.backend = backend
        self.kernel_on_cpu = self.kernel_on_cuda = not self.dense

    def _operations(self, inputs: Tensor) -> ModuleType:
        return fused if self.runs_fused(inputs) else reference

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs."""
        return self._operations(inputs).masked_mlp(self.layout, self.weights, inputs)

    def vjp(self, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]:
        """Return the outputs, and a pullback to the gradients of the weights and the inputs."""
        return self._operations(inputs).masked_mlp_vjp(self.layout, self.weights, inputs)


class DeepMlp(nn.Module):
    """A masked network of several hidden layers, in plain torch."""

    def __init__(self, layer_masks: Sequence[Tensor], activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.hidden = nn.ModuleList(MaskedLayer(mask) for mask in layer_masks[:-1])
        self.output = MaskedLayer(layer_masks[-1], gain=OUTPUT_GAIN)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs."""
        for layer in self.hidden:
            inputs = reference.activation_value(self.activation, layer(inputs), None)
        return self.output(inputs)
