"""The structured conditional continuous normalizing flow (Weilbach et al. 2020).

dx/dt = f(x, t) from t = 0 to 1. Each layer of f is tanh((W h) g1(t) + b g2(t)), the last without the tanh;
W is masked as in a GRF, and the gates g are linear in t. f also has a masked linear path, without which the
tanh layers grow stiff to draw straight lines. Each node's log-diagonal is the integral of df_i/dx_i.

    >>> from bnflow_cli.models.registry import MODELS
    >>> flow = build(Wiring(((), (0,))), MODELS["sccnf"].resolve({"width": 6})).eval()
    >>> x = torch.randn(5, 2)
    >>> torch.allclose(flow.inverse(flow(x)[0]), x, atol=1e-4)
    True
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchdiffeq import odeint

from bnflow_cli.errors import RunFailed
from bnflow_cli.kernels.fields import make_field
from bnflow_cli.kernels.fused import Vjp, integrate
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.kernels.tolerances import FIRST_ODE_STEP, MOST_ODE_STEPS
from bnflow_cli.models import masks
from bnflow_cli.models.budget import choose_width
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Flow, or_empty, with_context
from bnflow_cli.models.kernel_flow import KernelFlow
from bnflow_cli.models.layers import MaskedLayer, Owners, count_layer_parameters
from bnflow_cli.models.stack import OUTPUT_GAIN
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.options import spell

# The model learns to exploit a coarse solver, so whatever is validated or reported uses this, row by row.
TIGHT_TOLERANCE = 1e-6
# A constant linear field would tie each node to all its ancestors. One that varies in time, by this many cosines,
# can move the children first and the parents later. Its weights must reach 5 and more, which the gain makes quick.
SKIP_TERMS = 4
SKIP_GAIN = 4
USUAL_WIDTH = 150


class GatedLayer(MaskedLayer):
    """A masked layer, with the slopes in time of its gates and of its biases."""

    def __init__(self, mask: Tensor, gain: float) -> None:
        super().__init__(mask, gain=gain)
        self.slopes = nn.Parameter(torch.zeros(2, len(mask)))


class Sccnf(KernelFlow):
    """The flow that follows the field from t = 0 to 1."""

    capturable = False

    def __init__(self, wiring: Wiring, options: Options) -> None:
        super().__init__(wiring)
        hidden = masks.block_sets(wiring, options["width"])
        layer_masks = masks.block_masks(wiring, options["width"], options["hidden_layers"])
        self.layers = nn.ModuleList(
            GatedLayer(mask, OUTPUT_GAIN if mask is layer_masks[-1] else 1) for mask in layer_masks
        )
        self.skip = MaskedLayer(wiring.families(), SKIP_TERMS, gain=0.0)
        self.owners = Owners(hidden, wiring.size)
        self.tolerance = options["tolerance"]
        self.backend = options["backend"]
        owners = [members[0] for members in hidden]
        arrays = [mask.numpy() for mask in layer_masks]
        self.tables = make_field(arrays, owners, wiring.families().numpy(), SKIP_TERMS, SKIP_GAIN)

    def _control(self) -> tuple[float, bool]:
        """Return the tolerance, and whether it holds for each row."""
        return self.tolerance if self.training else TIGHT_TOLERANCE, not self.training

    def _field(self, context: Tensor | None, with_trace: bool) -> Callable[[Tensor, Tensor], Tensor]:
        """Return f(t, state). The state is x, followed by the log-diagonal if `with_trace` is set."""
        layers = [layer for layer in self.layers if isinstance(layer, GatedLayer)]
        matrices = [layer.matrices()[0] for layer in layers]
        owned = self.owners(matrices)
        sizes = [len(matrix) for matrix in matrices]
        # All the gates and biases are one line in t, so that they cost one call.
        biases = torch.cat([layer.bias[0] for layer in layers])
        at_start = torch.stack([torch.ones_like(biases), biases])
        slopes = torch.cat([layer.slopes for layer in layers], 1)
        skips = SKIP_GAIN * self.skip.matrices().flatten(1)
        frequencies = torch.pi * torch.arange(SKIP_TERMS, device=skips.device)

        def field(t: Tensor, state: Tensor) -> Tensor:
            gates, shifts = (row.split(sizes) for row in torch.addcmul(at_start, t, slopes))
            value = inputs = with_context(state[:, : self.wiring.size], context)
            tangent = owned[0]
            for k, (matrix, gate, shift) in enumerate(zip(matrices, gates, shifts, strict=True)):
                value = torch.addcmul(shift, F.linear(value, matrix), gate)
                if with_trace:
                    tangent = (F.linear(tangent, owned[k]) if k else tangent) * gate
                if k < len(layers) - 1:
                    value = value.tanh()
                    if with_trace:
                        tangent = torch.addcmul(tangent, tangent * value, value, value=-1)
            waves = (frequencies * t).cos().to(skips)
            skip = (waves @ skips).view(self.skip.shape)
            value = value + F.linear(inputs, skip, waves @ self.skip.bias)
            return torch.cat([value, tangent + skip.diagonal()], dim=1) if with_trace else value

        return field

    def _solve(self, field: Callable[[Tensor, Tensor], Tensor], state: Tensor, times: tuple[float, float]) -> Tensor:
        tolerance, by_row = self._control()
        options = {"max_num_steps": MOST_ODE_STEPS, "first_step": FIRST_ODE_STEP, "step_t": state.new_tensor(times[1:])}
        if by_row:
            options["norm"] = lambda error: error.square().mean(1).max().sqrt()
        try:
            return odeint(field, state, state.new_tensor(times), rtol=tolerance, atol=tolerance, options=options)[-1]
        except AssertionError as error:  # torchdiffeq's way to give up
            raise RunFailed(
                f"the ODE solver gave up ({str(error).split(':')[0]}). Try a lower {spell('lr')}."
            ) from None

    def kernel(self, parameters: Tensor, x: Tensor, context: Tensor) -> Vjp:
        """Integrate in the CPU's kernel."""
        return integrate(self.tables, *self._control(), True, parameters, x, context)

    def plain_forward(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """Integrate by torchdiffeq."""
        start = torch.cat([x, torch.zeros_like(x)], 1)
        y, log_diag = self._solve(self._field(context, True), start, (0, 1)).chunk(2, 1)
        return y, log_diag

    @torch.no_grad()
    def inverse(self, y: Tensor, context: Tensor | None = None, iteration: Iteration | None = None) -> Tensor:
        """Integrate backwards in time."""
        if self.runs_fused(y):
            return integrate(self.tables, *self._control(), False, self.flat_parameters(), y, or_empty(context, y))[0]
        return self._solve(self._field(context, False), y, (1, 0))


def build(wiring: Wiring, options: Options) -> Flow:
    """Build `sccnf`."""

    def count(width: int) -> int:
        layer_masks = masks.block_masks(wiring, width, options["hidden_layers"])
        return count_layer_parameters(layer_masks) + 2 * sum(map(len, layer_masks))

    choose_width(options, count, USUAL_WIDTH, shared=SKIP_TERMS * count_layer_parameters([wiring.families()]))
    return Sccnf(wiring, options)
