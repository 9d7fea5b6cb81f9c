import torch

from bnflow_cli import Model, Option, register
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.mlp import masked_mlp


class Skewed(Factorised):
    """y = sinh(asinh((x - m) / s) - k), with m, log s and k from the node's parents."""

    def __init__(self, wiring, options):
        super().__init__(wiring)
        outputs = [parents for parents in wiring.parents for _ in range(3)]
        self.network = masked_mlp(wiring.size + wiring.context, outputs, options["width"], "elu", options["backend"])

    def conditions(self, x, context):
        return self.network(self.inputs(x, context)).view(*x.shape, 3).unbind(-1)

    def forward(self, x, context=None):
        m, log_s, k = self.conditions(x, context)
        u = torch.asinh((x - m) / log_s.exp())
        return torch.sinh(u - k), torch.cosh(u - k).log() - torch.cosh(u).log() - log_s

    def solve(self, generation, x, y, context):
        m, log_s, k = self.conditions(x, context)
        return (m + log_s.exp() * torch.sinh(torch.asinh(y) + k))[:, list(self.wiring.generations[generation])]


options = {"width": Option(100, "hidden units")}
register(Model("skewed", "skewed normals", Skewed, "parents", ("density", "inference"), options, fused=lambda _: True))
