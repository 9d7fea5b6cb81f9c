"""One model against its reference and its peers."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor

from bnflow_cli.benchmarks.peers import Causal, Peer, peers, unmasked_parameters
from bnflow_cli.benchmarks.timing import Entrant, Figures, Timed, race, warmed, within_limit
from bnflow_cli.causal.conditioning import draw_given
from bnflow_cli.data.batch import Batch
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.objectives.base import Objective
from bnflow_cli.training.objectives.density import Density, FactorisedDensity
from bnflow_cli.training.objectives.inference import Inference
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import build_objective
from bnflow_cli.training.update import Update, for_device

QUERIES = ("do", "counterfactual", "given")
NEWTON_STEPS = 5
# Untrained blocks are near the identity, and would flatter every iteration. This is the share of a run's updates.
TRAINED_SHARE = 1 / 60


class Contest:
    """The contenders for one model on one graph. Both back ends have the same briefly trained weights."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data = data
        self.device = torch.device(settings.device)
        self.rows = torch.from_numpy(data.parts["train"].rows).to(self.device).nan_to_num(0.0)
        self.rate = self.rows.new_tensor(1e-4)
        model, options = build_objective(settings, data.spec, data.spec.dag, data.columns)
        self.settings = replace(settings, options=options)
        self.trained = model.to(self.device)
        self._train_briefly(model)
        self.models = {"bnflow": self._copy(options["backend"])}
        if options["backend"] == "fused":
            self.models["eager"] = self._copy("reference")
        flow, _, _ = model.inversion_case(self.rows[:1])
        # A GNF's Newton iteration may diverge, so its exact inverse is timed, as its peers' is.
        by_newton = "newton" in flow.inverses and not settings.model.startswith("gnf")
        self.iteration = Iteration(NEWTON_STEPS) if by_newton else None
        for name, peer in peers(settings.model, flow.wiring, options, unmasked_parameters(model)):
            self.models[name] = self._with_peer(peer)

    def _with_peer(self, flow: Peer) -> Objective:
        model: Objective = Density(flow)
        if self.settings.task == "inference":
            model = Inference(flow, self.data.spec, self.data.columns, raw=False)
        model.to(self.device)
        if self.settings.model == "sccnf":  # only a solver's time depends on the weights
            self._train_briefly(model)
        return model.eval()

    def _train_briefly(self, model: Objective) -> None:
        update = Update(model)
        size = max(1, self.rows.shape[1] / 100)  # large graphs would take minutes
        for _ in range(math.ceil(self.settings.entry.updates * TRAINED_SHARE / size)):
            update(Batch(self._draw(100)), self.rate * 50)
        model.eval()

    def _copy(self, backend: str) -> Objective:
        settings = replace(self.settings, options=self.settings.options | {"backend": backend})
        model, _ = build_objective(settings, self.data.spec, self.data.spec.dag, self.data.columns)
        model.to(self.device).load_state_dict(self.trained.state_dict())
        return model.eval()

    def _draw(self, count: int) -> Tensor:
        return self.rows[torch.randint(len(self.rows), (count,), device=self.device)]

    def _update(self, model: Objective, rows: int, capture: bool) -> Timed:
        update = Update(model.train(), decay=model.decay(len(self.rows)))
        return partial(for_device(update) if capture else update, Batch(self._draw(rows)), self.rate)

    def _query(self, operation: str, model: Objective, rows: int) -> Timed:
        """Return a query that sets the root with the most children, or observes the node with the most parents."""
        flow = cast(Density, model).flow
        adjacency = flow.wiring.adjacency()
        root = max(flow.wiring.generations[0], key=lambda node: int(adjacency[:, node].sum()))
        x = self._draw(rows)
        if isinstance(flow, Causal):
            if operation == "do":
                return lambda: flow.flow().sample_interventional(root, 1.0, (rows,))
            return lambda: flow.flow().compute_counterfactual(x, root, 1.0)
        mechanisms = cast(FactorisedDensity, model).conditionals
        if operation == "counterfactual":
            names = flow.wiring.names
            changed = x.clone()
            changed[:, list(map(names.index, self.data.spec.dag.descendants([names[root]])))] = torch.nan
            changed[:, root] = 1.0
            return lambda: mechanisms.draw(Batch(changed), mechanisms.noise(x, None)[0])
        values = torch.full_like(x[:1], torch.nan)
        weights = torch.ones_like(values)
        if operation == "do":
            values[0, root] = 1
            weights[0, root] = 0
        else:
            values[0, adjacency.sum(1).argmax()] = 1
        return partial(draw_given, mechanisms, Batch(values, weights), rows, rows / 2)

    @torch.no_grad()
    def _use(self, operation: str, model: Objective, rows: int) -> Timed:
        if operation == "score":
            return partial(model.evaluate, model.log_prob, Batch(self._draw(rows)))
        if operation == "sample":
            return partial(model.sample, rows, new_generator(0, self.device))
        if operation in QUERIES:
            return self._query(operation, model, rows)
        flow, x, context = model.inversion_case(self._draw(rows))
        return partial(flow.inverse, flow(x, context)[0], context, self.iteration)

    def _call(self, operation: str, name: str, rows: int) -> Timed:
        model = self.models[name]
        if operation == "update":
            return self._update(model, rows, capture=name == "bnflow")
        return torch.no_grad()(self._use(operation, model.eval(), rows))

    def offers(self, operation: str, name: str = "bnflow") -> bool:
        """Return whether a contender can do an operation."""
        flow = getattr(self.models[name], "flow", None)
        if operation in QUERIES:
            answers = isinstance(flow, Factorised) or (isinstance(flow, Causal) and operation != "given")
            return answers and self.settings.task == "density"
        if operation == "invert":
            return self.iteration is None or not isinstance(flow, Peer)
        return operation != "update" or self.settings.entry.updates > 0

    def _compiled(self, rows: int) -> Iterator[tuple[str, Entrant]]:
        """Yield the reference's update, with its whole loss under torch.compile."""
        torch.compiler.reset()  # after eight variants of one function it would quietly run eagerly
        modes = {"compiled": "default"}
        if self.device.type == "cuda":
            modes = {"compiled": "reduce-overhead", "compiled and captured": "default"}
        for name, mode in modes.items():
            model = self._copy("reference")
            model.row_losses = torch.compile(model.row_losses, mode=mode, dynamic=False)  # type: ignore[method-assign]
            call = self._update(model, rows, capture=name != "compiled")
            call()
            yield name, warmed(call, rows, self.device)

    def time(self, operation: str, rows: int, limit: float, compiled: bool) -> Figures:
        """Return each contender's figures. One that ran out of time has only its size."""
        before = {name: deepcopy(model.state_dict()) for name, model in self.models.items()}
        entrants = {
            name: within_limit(partial(self._call, operation, name), rows, limit, self.device, name == "bnflow")
            for name in self.models
            if self.offers(operation, name)
        }
        eager = entrants.get("eager", entrants["bnflow"])
        if compiled and operation == "update" and eager:
            entrants.update(self._compiled(eager.rows))
        figures = race({name: entrant for name, entrant in entrants.items() if entrant}, rows, self.device)
        for name, model in self.models.items():
            model.eval().load_state_dict(before[name])  # updates would leave each with other weights
        sizes = {name: unmasked_parameters(self.models.get(name, self.trained)) for name in entrants}
        return {name: {"params": size, **figures.get(name, {})} for name, size in sizes.items()}
