"""Adam on one vector of parameters, with the gradient's norm clipped, in torch."""

import torch
from torch import Tensor
from torch.optim.adam import adam

CLIP_NORM = 10.0
BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


class Adam:
    """It skips an update that is not finite, and never waits for the device: `taken` and `loss_sum` tell later."""

    def __init__(self, parameters: Tensor, weight_decay: float, decay: Tensor | None = None) -> None:
        self.parameters = parameters
        self.weight_decay = float(weight_decay)
        self.decay = decay  # each entry's rate of decoupled decay
        self.mean = torch.zeros_like(parameters)
        self.square = torch.zeros_like(parameters)
        self.taken = parameters.new_zeros(())
        self.loss_sum = parameters.new_zeros(())

    def step(self, loss: Tensor, gradient: Tensor, rate: Tensor) -> None:
        """Make one update."""
        norm = torch.linalg.vector_norm(gradient)
        skip = (norm + loss).mul_(0).nan_to_num_(1.0)
        self.loss_sum += loss.nan_to_num(0.0, 0.0, 0.0)
        adam(
            [self.parameters],
            [gradient],
            [self.mean],
            [self.square],
            [],
            [self.taken],
            fused=True,
            grad_scale=norm.div_(CLIP_NORM).clamp_(min=1),
            found_inf=skip,
            lr=rate,
            weight_decay=self.weight_decay,
            beta1=BETA1,
            beta2=BETA2,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )
        if self.decay is not None:
            self.parameters.div_(self.decay * rate * (1 - skip) + 1)
