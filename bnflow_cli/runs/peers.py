"""zuko's flows on the same graph, as bnflow flows, so that one loop trains and times both."""

from collections.abc import Callable
from typing import Any

import torch
import zuko
from torch import Tensor

from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.budget import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.wiring import Wiring


class ZukoFlow(Flow):
    capturable = False

    def __init__(self, wiring: Wiring, kind: Callable[..., Any], options: Options, **own: Any) -> None:
        super().__init__(wiring)
        adjacency = wiring.adjacency() | torch.eye(wiring.size, wiring.size + wiring.context, dtype=torch.bool)
        hidden = [options["width"]] * options["hidden_layers"]
        self.flow = kind(
            wiring.size,
            wiring.context,
            transforms=options["blocks"],
            adjacency=adjacency,
            hidden_features=hidden,
            **own,
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y, log_det = self.flow.transform(context).call_and_ladj(x)
        return y, (log_det / x.shape[1])[:, None].expand_as(x)

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        return self.flow.transform(context).inv(y)


def maf(wiring: Wiring, options: Options) -> Flow:
    return ZukoFlow(wiring, zuko.flows.MAF, options)


def nsf(wiring: Wiring, options: Options) -> Flow:
    return ZukoFlow(wiring, zuko.flows.NSF, options, bins=options["bins"])


def unaf(wiring: Wiring, options: Options) -> Flow:
    network = {"hidden_features": [options["integrand_width"]] * options["integrand_layers"]}
    flow = ZukoFlow(wiring, zuko.flows.UNAF, options, signal=options["embedding"], network=network)
    for module in flow.modules():
        if isinstance(module, zuko.flows.neural.UMNN):
            # UNAF has no argument for its quadrature. With the slope's point, it then has as many as ours.
            module.register_forward_hook(lambda _, __, made: setattr(made.transforms[0], "n", options["quadrature"]))
    return flow


# Each is built with the sizes that our model chose.
PEERS = {"gnf-a": ("zuko MAF", maf), "gnf-m": ("zuko UNAF", unaf), "gnf-s": ("zuko NSF", nsf)}
