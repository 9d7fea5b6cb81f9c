"""The masked residual stack in plain torch. It defines what the kernels compute, and is their baseline.

It is written for speed as eager torch allows: the blocks' weights are stacked, one batched power
iteration serves them all, and the diagonal is in closed form.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bnflow_cli.kernels import roots
from bnflow_cli.kernels.layout import STEEPEST_DESCENT, Layout

MOST_DENSE_INPUTS = 300  # a dense eigendecomposition takes cubic time


class BlockWeights(NamedTuple):
    """One block's bounded weights, as dense matrices."""

    into: Tensor  # [hidden, inputs]
    hidden_bias: Tensor
    out: Tensor  # [hidden, nodes]
    output_bias: Tensor
    gains: Tensor  # [hidden, nodes]: the product of the weights from a node to a unit and back
    sharpness: Tensor | None
    scale: Tensor | None


def activation_value(name: str, a: Tensor, sharpness: Tensor | None) -> Tensor:
    """Return an activation's value alone."""
    return getattr(F, name)(a) if sharpness is None else activate(name, a, sharpness)[0]


def activate(name: str, a: Tensor, sharpness: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return an activation's value and slope."""
    if name == "tanh":
        value = a.tanh()
        return value, 1 - value.square()
    if name == "elu":
        return F.elu(a), a.clamp(max=0).exp()
    if name == "relu":
        value = a.relu()
        return value, value.sign()
    assert sharpness is not None
    u = sharpness * a
    sigmoid = u.sigmoid()
    if name == "lipswish":
        gate = sigmoid / 1.1
        return a * gate, torch.addcmul(gate, u * gate, 1 - sigmoid)
    gate = F.softplus(u).tanh()
    return a * gate / 1.088, torch.addcmul(gate, u * sigmoid, 1 - gate.square()) / 1.088


def matrices(layout: Layout, parameters: Tensor) -> Tensor:
    """Return each block's two weight matrices, unbounded, as [blocks, 2, hidden, inputs]."""
    t = layout.tables
    key = ("reference", parameters.device)
    if key not in layout.per_device:
        side = np.arange(len(t.node)) >= t.writes[0]
        places = (side * t.hidden + layout.unit_of_weight) * t.inputs + t.node
        layout.per_device[key] = torch.from_numpy(places).to(parameters.device)
    dense = parameters.new_zeros(len(parameters), 2 * t.hidden * t.inputs)
    dense = dense.index_copy(1, layout.per_device[key], parameters[:, : t.hidden_bias])
    return dense.view(len(parameters), 2, t.hidden, t.inputs)


def spectral_factor(weights: Tensor, vectors: Tensor, limit: float, nudge: Tensor | None) -> Tensor:
    """Return what brings each matrix's norm down to `limit`, by a step of power iteration from `vectors`."""
    with torch.no_grad():
        left = F.normalize(weights @ (vectors if nudge is None else vectors + nudge)[..., None], dim=-2)
        right = F.normalize(weights.mT @ left, dim=-2)
        if nudge is not None:
            vectors.copy_(right[..., 0])
    return limit / (left.mT @ weights @ right).clamp(min=limit)


def top_singular_vectors(weights: Tensor) -> Tensor:
    """Return the vectors from which one step of power iteration gives the exact norm."""
    if weights.shape[-1] > MOST_DENSE_INPUTS:
        vectors = [_lanczos(matrix) for matrix in weights.detach().cpu().flatten(0, -3).numpy()]
        return torch.from_numpy(np.stack(vectors)).view(*weights.shape[:-2], -1).to(weights)
    exact = weights.detach().cpu().double().nan_to_num(0.0, 0.0, 0.0)
    return torch.linalg.eigh(exact.mT @ exact).eigenvectors[..., -1].to(weights)


def _lanczos(matrix: np.ndarray) -> np.ndarray:
    from scipy import sparse

    masked = sparse.csr_array(matrix).astype(float)
    masked.data[~np.isfinite(masked.data)] = 0
    # Adding the identity changes no vector, and lets a matrix of zeros through.
    gram = masked.T @ masked + sparse.eye_array(matrix.shape[1])
    return sparse.linalg.eigsh(gram, k=1, which="LA", rng=0)[1][:, 0]


def blocks(layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None) -> list[BlockWeights]:
    """Return each block's weights, with the layout's bound applied."""
    t = layout.tables
    dense = matrices(layout, parameters)
    on_nodes = dense[..., : t.size] if layout.context else dense
    if layout.bound == "spectral":
        on_nodes = on_nodes * spectral_factor(on_nodes, vectors, layout.limit, nudge)
    into, out = on_nodes.unbind(1)
    gains = into * out
    if layout.bound == "diagonal":
        loads = torch.where(gains > 0, STEEPEST_DESCENT * gains, -gains).sum(1, keepdim=True)
        factors = layout.limit / loads.clamp(min=layout.limit)
        out = out * torch.where(_ownership(layout, gains), factors, 1.0)
        gains = gains * factors
    if layout.context:
        into = torch.cat([into, dense[:, 0, :, t.size :]], dim=-1)
    hidden_bias = parameters[:, t.hidden_bias : t.output_bias]
    output_bias = parameters[:, t.output_bias : t.output_bias + t.size]
    absent = [None] * len(parameters)
    sharpness = F.softplus(parameters[:, t.sharpness]) if t.sharpness else absent
    scale = parameters[:, t.scale : t.scale + t.size].exp() if t.scale else absent
    return list(map(BlockWeights, into, hidden_bias, out, output_bias, gains, sharpness, scale))


def _ownership(layout: Layout, like: Tensor) -> Tensor:
    t = layout.tables
    key = ("ownership", like.device)
    if key not in layout.per_device:
        layout.per_device[key] = torch.from_numpy(t.node[t.writes[:-1], None] == np.arange(t.size)).to(like.device)
    return layout.per_device[key]


def _residual(layout: Layout, block: BlockWeights, context: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    inputs = torch.cat([x, context], dim=1) if layout.context else x
    value, slope = activate(layout.activation, F.linear(inputs, block.into, block.hidden_bias), block.sharpness)
    return torch.addmm(x + block.output_bias, value, block.out), slope @ block.gains + 1


def residual_stack(
    layout: Layout, parameters: Tensor, vectors: Tensor, nudge: Tensor | None, x: Tensor, context: Tensor
) -> tuple[Tensor, Tensor]:
    """Run x through every block, and return the value and each node's log-diagonal of the Jacobian."""
    log_diag = None
    for block in blocks(layout, parameters, vectors, nudge):
        x, diagonal = _residual(layout, block, context, x)
        if block.scale is not None:
            x = x * block.scale
            diagonal = diagonal * block.scale
        log_diag = diagonal.log() if log_diag is None else log_diag + diagonal.log()
    assert log_diag is not None
    return x, log_diag


def residual_stack_inverse(
    layout: Layout, parameters: Tensor, vectors: Tensor, y: Tensor, context: Tensor, iteration: roots.Iteration | None
) -> Tensor:
    """Invert the stack by the iteration or, without one, exactly."""
    for block in reversed(blocks(layout, parameters, vectors, None)):
        target = y if block.scale is None else y / block.scale
        y = roots.invert(partial(_residual, layout, block, context), target, layout.generations, iteration)
    return y


def _mlp_parts(layout: Layout, parameters: Tensor) -> tuple[Tensor, ...]:
    """Return each weight's place in the two dense matrices, those matrices, the two biases and the sharpness."""
    t = layout.tables
    key = ("mlp", parameters.device)
    if key not in layout.per_device:
        # Each unit's row holds its outputs' weights and then its inputs', just as the inputs are numbered.
        places = layout.unit_of_weight.astype(np.int64) * t.inputs + t.node
        layout.per_device[key] = torch.from_numpy(places).to(parameters.device)
    weights, *others = parameters[0].split([t.hidden_bias, t.hidden, t.size, int(t.sharpness > 0)])
    dense = weights.new_zeros(t.hidden * t.inputs).index_copy(0, layout.per_device[key], weights)
    return layout.per_device[key], *dense.view(t.hidden, t.inputs).split([t.size, layout.context], dim=1), *others


def masked_mlp(layout: Layout, parameters: Tensor, inputs: Tensor) -> Tensor:
    """Run a masked network of one hidden layer."""
    _, out, into, hidden_bias, output_bias, beta = _mlp_parts(layout, parameters)
    sharpness = F.softplus(beta) if layout.tables.sharpness else None
    return torch.addmm(
        output_bias, activation_value(layout.activation, F.linear(inputs, into, hidden_bias), sharpness), out
    )


def masked_mlp_vjp(
    layout: Layout, parameters: Tensor, inputs: Tensor
) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]:
    """Do as `fused.masked_mlp_vjp` does, for an activation with no sharpness."""
    places, out, into, hidden_bias, output_bias, _ = _mlp_parts(layout, parameters)
    value, slope = activate(layout.activation, F.linear(inputs, into, hidden_bias), None)

    def pullback(by_outputs: Tensor) -> tuple[Tensor, ...]:
        by_hidden = F.linear(by_outputs, out).mul_(slope)
        by_dense = torch.cat([value.T @ by_outputs, by_hidden.T @ inputs], dim=1)
        return torch.cat([by_dense.take(places), by_hidden.sum(0), by_outputs.sum(0)]), by_hidden @ into

    return torch.addmm(output_bias, value, out), pullback
