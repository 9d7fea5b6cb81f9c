"""Other libraries' flows on the same graph, as bnflow flows, so that one loop trains and times them all.

causalflows and strnn come with the extra `bench`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
import zuko
from torch import Tensor, nn

from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.entry import Options
from bnflow_cli.models.families.sccnf import TIGHT_TOLERANCE
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.layers import count_parameters
from bnflow_cli.models.wiring import Wiring

LIBRARIES = ("zuko", "causalflows", "strnn")
MOST_GREEDY_NODES = 200  # on more, strnn's own way to make masks takes minutes
# No peer has a residual flow. Their affine flows, which are their fastest, stand in.
NORMALIZERS = {
    **dict.fromkeys(("gaussian", "grf", "grf-plus", "grf-markov", "gnf-a"), "MAF"),
    "gnf-s": "NSF",
    "gnf-m": "UNAF",
    "sccnf": "CNF",
}


class Peer(Flow):
    """Another library's flow."""

    capturable = False

    def __init__(self, wiring: Wiring, flow: nn.Module) -> None:
        super().__init__(wiring)
        self.flow: Any = flow  # each library has methods of its own


def _spread(y: Tensor, log_det: Tensor) -> tuple[Tensor, Tensor]:
    """Share a row's log-determinant evenly among its nodes, as the peers give it whole."""
    return y, (log_det.view(-1, 1) / y.shape[1]).expand_as(y)


class Zuko(Peer):
    """A flow of zuko's."""

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the value, and each node's share of the log-determinant."""
        return _spread(*self.flow.transform(context).call_and_ladj(x))

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Invert by the library's own method."""
        return self.flow.transform(context).inv(y)


class Causal(Zuko):
    """A flow of causalflows', which is one zuko transform and can also answer queries."""


class Strnn(Peer):
    """An autoregressive flow of strnn's."""

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the value, and each node's share of the log-determinant."""
        return _spread(*self.flow(x))

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Invert by the library's own method."""
        return self.flow.invert(y)


class StrnnOde(Peer):
    """strnn's continuous flow. It trains on an estimate of the trace, its fastest way, and scores by the exact one."""

    def __init__(self, wiring: Wiring, network: nn.Module, tolerance: float) -> None:
        from strnn.models.continuous_flows.continuous_flow import CNF, ODEfunc

        super().__init__(wiring, CNF(ODEfunc(network, "approximate"), atol=tolerance, rtol=tolerance))
        self.exact = CNF(ODEfunc(network, "brute_force"), atol=TIGHT_TOLERANCE, rtol=TIGHT_TOLERANCE)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the value, and each node's share of the log-determinant."""
        y, lost = (self.flow if self.training else self.exact)(x, x.new_zeros(len(x), 1))
        return _spread(y, -lost)

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Solve backwards. The library's `invert` also integrates the trace, which sampling does not need."""
        from torchdiffeq import odeint

        ends = y.new_tensor([1.0, 0.0])
        return odeint(self.flow.odefunc.diffeq, y, ends, rtol=TIGHT_TOLERANCE, atol=TIGHT_TOLERANCE)[-1]


def _integrand(options: Options) -> list[int]:
    return [options["integrand_width"]] * options["integrand_layers"]


def _zuko(library: str, kind: str, wiring: Wiring, options: Options, steps: int, hidden: list[int]) -> Peer:
    sizes: dict[str, object] = {"adjacency": wiring.families(), "hidden_features": hidden}
    if kind == "NSF":
        sizes["bins"] = options["bins"]
    if kind == "UNAF":
        sizes["signal"] = options["embedding"]
        sizes["network"] = {"hidden_features": _integrand(options)}
    if library == "zuko":
        peer = Zuko(wiring, getattr(zuko.flows, kind)(wiring.size, wiring.context, transforms=steps, **sizes))
    else:
        from causalflows import flows

        peer = Causal(wiring, getattr(flows, f"Causal{kind}")(wiring.size, wiring.context, **sizes))
    for module in peer.modules():
        if isinstance(module, zuko.flows.neural.UMNN):
            # UNAF has no argument for its quadrature. With the slope's point, it then has as many as ours.
            module.register_forward_hook(lambda _, __, made: setattr(made.transforms[0], "n", options["quadrature"]))
    return peer


def _strnn(kind: str, wiring: Wiring, options: Options, steps: int, hidden: list[int]) -> Peer:
    from strnn.models.continuous_flows import StrODENet
    from strnn.models.discrete_flows import autoregressive_flow as strnn

    masks = "greedy" if wiring.size <= MOST_GREEDY_NODES else "zuko"
    if kind == "CNF":
        network = StrODENet(wiring.size, hidden, "tanh", masks, {}, wiring.families().int().numpy())
        return StrnnOde(wiring, network, options["tolerance"])

    def step() -> nn.Module:
        conditions = 2
        normalizer = strnn.AffineNormalizer()
        if kind == "UNAF":
            conditions = options["embedding"]
            normalizer = strnn.MonotonicNormalizer(_integrand(options), conditions, options["quadrature"], "CCParallel")
        parents = wiring.adjacency().int().numpy()
        return strnn.AutoregressiveFlowStep(
            strnn.StrNNConditioner(wiring.size, hidden, conditions, "relu", parents, masks, {}), normalizer
        )

    return Strnn(wiring, strnn.AutoregressiveFlow([step() for _ in range(steps)], permute=False))


def unmasked_parameters(model: nn.Module) -> int:
    """Count the parameters that no mask holds at zero."""
    masks = (getattr(module, "mask", None) for module in model.modules())
    masked = sum(int((mask == 0).sum()) for mask in masks if isinstance(mask, Tensor))
    return count_parameters(model) - masked


def _matched(build: Callable[[list[int]], Peer], depth: int, narrowest: int, wanted: int) -> Peer:
    """Build a peer at the width that gives `wanted` unmasked parameters, to within 3% of that width."""
    low = high = narrowest
    peer = build([high] * depth)
    while depth and unmasked_parameters(peer) < wanted:
        low = high
        high *= 2
        peer = build([high] * depth)
    while high - low > max(1, 0.03 * high):
        middle = (low + high) // 2
        tried = build([middle] * depth)
        if unmasked_parameters(tried) < wanted:
            low = middle
        else:
            high = middle
            peer = tried
    return peer


def missing_libraries() -> list[str]:
    """Return the peers' libraries that are not installed."""
    return [library for library in LIBRARIES if find_spec(library) is None]


def peers(model: str, wiring: Wiring, options: Options, parameters: int) -> Iterator[tuple[str, Peer]]:
    """Yield a model's peers by name, each with about so many unmasked parameters.

    They have a GNF's steps and normalizer. A residual flow's stand-in has one step, which samples fastest.
    Every distinct set of parents needs a hidden unit, so on a large graph a peer may have more parameters.
    """
    kind = NORMALIZERS.get(model) if any(wiring.parents) else None  # they refuse a graph with no edges
    steps = options["blocks"] if model.startswith("gnf") else 1
    depth = 0 if model == "gaussian" else options.get("hidden_layers", 1)
    builders = {}
    if kind in ("MAF", "NSF", "UNAF"):
        builders[f"zuko {kind}"] = partial(_zuko, "zuko", kind)
        if steps == 1:
            builders[f"causalflows {kind}"] = partial(_zuko, "causalflows", kind)
    if kind in ("MAF", "UNAF", "CNF") and depth and not wiring.context:
        builders[f"strnn {kind}"] = partial(_strnn, kind)
    for name, build in builders.items():
        if name.split()[0] not in missing_libraries():
            narrowest = wiring.size if name.startswith("strnn") else len(set(wiring.parents))
            yield name, _matched(partial(build, wiring, options, steps), depth, narrowest, parameters)
