"""zuko's neural spline flow on the graph, with bnflow's preprocessing: the peer in docs/results.md.

bnflow train --plugin examples/zuko_nsf.py --graph ecoli --model zuko-nsf
"""

import torch
import zuko

from bnflow_cli import Model, Option, register
from bnflow_cli.models.flow import Flow


class ZukoNsf(Flow):
    """zuko's NSF, with the graph as the mask of each transform."""

    capturable = False

    def __init__(self, wiring, options):
        super().__init__(wiring)
        self.flow = zuko.flows.NSF(
            wiring.size,
            wiring.context,
            transforms=options["blocks"],
            bins=options["bins"],
            adjacency=wiring.families(),
            hidden_features=[options["width"]] * options["hidden_layers"],
        )

    def forward(self, x, context=None):
        """zuko gives the log-determinant whole, so each node gets an even share of it."""
        y, log_det = self.flow.transform(context).call_and_ladj(x)
        return y, (log_det[:, None] / y.shape[1]).expand_as(y)

    @torch.no_grad()
    def inverse(self, y, context=None, iteration=None):
        """Invert exactly."""
        return self.flow.transform(context).inv(y)


register(
    Model(
        "zuko-nsf",
        "zuko's NSF, with its default sizes",
        ZukoNsf,
        reach="all",
        options={
            "blocks": Option(3, "transforms"),
            "width": Option(64, "hidden units in each layer"),
            "hidden_layers": Option(2, "hidden layers"),
            "bins": Option(8, "the spline's bins"),
        },
    )
)
