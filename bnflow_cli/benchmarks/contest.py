"""One model against its reference and its peers."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bnflow_cli.benchmarks.peers import Causal, Peer, peers, unmasked_parameters
from bnflow_cli.benchmarks.timing import Entrant, Job, race, warmed, within_limit
from bnflow_cli.causal.conditioning import Evidence, draw_given
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.flow import Factorised
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.density import Density
from bnflow_cli.training.inference import Inference
from bnflow_cli.training.objective import Objective
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import build_objective
from bnflow_cli.training.update import Update, for_device

QUERIES = ("do", "counterfactual", "given")
NEWTON_STEPS = 5
# Untrained blocks are near the identity, and would flatter every iteration. This is the share of a run's updates.
TRAINED_SHARE = 1 / 60


class Contest:
    """Both back ends have the same briefly trained weights."""

    def __init__(self, data: Dataset, settings: Settings, device: torch.device, compiled: bool) -> None:
        self.data, self.settings, self.device, self.compiled = data, settings, device, compiled
        self.rows = torch.from_numpy(data.parts["train"].rows).to(device).nan_to_num(0.0)
        self.options, self.rate = dict(settings.options), self.rows.new_tensor(1e-4)
        self.trained = self._briefly_trained(self._build(self.options))
        self.flow = getattr(self.trained, "flow", None)
        self.models = {"bnflow": self._copy(self.options["backend"])}
        if self.options["backend"] == "fused":
            self.models["eager"] = self._copy("reference")
        # A GNF's Newton iteration may diverge, so its exact inverse is timed, as its peers' is.
        inverses = self.trained.inversion_case(self.rows[:1])[0].inverses
        self._iterates = "newton" in inverses and not settings.model.startswith("gnf")
        if self.flow is not None:
            for name, flow in peers(settings.model, self.flow.wiring, self.options, unmasked_parameters(self.trained)):
                self.models[name] = self._with_peer(flow)

    def _build(self, options: dict[str, Any]) -> Objective:
        spec, settings = self.data.spec, self.settings
        return build_objective(settings.entry, settings.task, options, spec, spec.dag, self.data.columns).to(
            self.device
        )

    def _with_peer(self, flow: Peer) -> Objective:
        inference = isinstance(self.trained, Inference)
        model = Inference(flow, self.data.spec, self.data.columns, False) if inference else Density(flow)
        # Only a solver's time depends on the weights.
        return (self._briefly_trained if self.settings.model == "sccnf" else Objective.eval)(model.to(self.device))

    def _briefly_trained(self, model: Objective) -> Objective:
        update, fewer = Update(model), max(1, self.rows.shape[1] / 100)  # large graphs would take minutes
        for _ in range(math.ceil(self.settings.entry.updates * TRAINED_SHARE / fewer)):
            update(self._draw(100), self.rate * 50)
        return model.eval()

    def _copy(self, backend: str) -> Objective:
        model = self._build(self.options | {"backend": backend}).eval()
        model.load_state_dict(self.trained.state_dict())
        return model

    def _draw(self, count: int) -> Tensor:
        return self.rows[torch.randint(len(self.rows), (count,), device=self.device)]

    def _update(self, model: Objective, rows: int, capture: bool = False, mode: str | None = None) -> Job:
        update = Update(model.train(), decay=model.decay(len(self.rows)))
        if mode:
            model.loss = torch.compile(model.loss, mode=mode, dynamic=False)  # type: ignore[method-assign]
        return partial(for_device(update) if capture else update, self._draw(rows), self.rate)

    def _query(self, operation: str, flow: Any, rows: int) -> Job:
        """It sets the root with the most children, or observes the node with the most parents."""
        parents = flow.wiring.parents
        root = max(flow.wiring.generations[0], key=lambda node: sum(node in own for own in parents))
        if isinstance(flow, Causal):
            if operation == "do":
                return lambda: flow.flow().sample_interventional(root, 1.0, (rows,))
            return partial(lambda x: flow.flow().compute_counterfactual(x, root, 1.0), self._draw(rows))
        if operation == "counterfactual":
            changed = (x := self._draw(rows)).clone()
            changed[:, root], changed[:, flow.wiring.descendants(root)] = 1.0, torch.nan
            return lambda: flow.complete(changed, flow(x)[0])
        evidence = Evidence.observed(torch.full_like(self.rows[:1], torch.nan))
        evidence.values[0, root if operation == "do" else max(range(len(parents)), key=lambda i: len(parents[i]))] = 1
        evidence.intervened[root] = operation == "do"
        return partial(draw_given, flow, evidence, rows, rows / 2)

    def _use(self, operation: str, model: Objective, rows: int) -> Job:
        if operation == "score":
            return partial(model.evaluate, model.log_prob, self._draw(rows))
        if operation == "sample":
            return partial(model.sample, rows, torch.Generator(self.device).manual_seed(0))
        if operation in QUERIES:
            return self._query(operation, model.flow, rows)
        flow, x, context = model.inversion_case(self._draw(rows))
        iteration = Iteration(NEWTON_STEPS) if self._iterates else None
        return partial(flow.inverse, flow(x, context)[0], context, iteration)

    def _job(self, operation: str, name: str, rows: int) -> Job:
        if operation == "update":
            return self._update(self.models[name], rows, capture=name == "bnflow")
        with torch.no_grad():
            return torch.no_grad()(self._use(operation, self.models[name].eval(), rows))

    def offers(self, operation: str, name: str = "bnflow") -> bool:
        flow = getattr(self.models[name], "flow", None)
        if operation in QUERIES:
            answers = isinstance(flow, Factorised) or (isinstance(flow, Causal) and operation != "given")
            return answers and self.settings.task == "density"
        if operation == "invert":
            return not (self._iterates and isinstance(flow, Peer))
        return operation != "update" or self.settings.entry.updates > 0

    def _compiled(self, rows: int) -> Iterator[tuple[str, Entrant]]:
        torch.compiler.reset()  # after eight variants of one function it would quietly run eagerly
        on_gpu = self.device.type == "cuda"
        ways = {"compiled": (False, "reduce-overhead" if on_gpu else "default")}
        for name, (capture, mode) in (ways | ({"compiled and captured": (True, "default")} if on_gpu else {})).items():
            job = self._update(self._copy("reference"), rows, capture, mode)
            job()
            yield name, warmed(job, rows, self.device)

    def time(self, operation: str, rows: int, limit: float) -> dict[str, dict[str, Any]]:
        """Each contender's figures. One that ran out of time has only its size."""
        before = {
            name: {key: value.clone() for key, value in model.state_dict().items()}
            for name, model in self.models.items()
        }
        makers: dict[str, Callable[[int], Job]] = {
            name: partial(self._job, operation, name) for name in self.models if self.offers(operation, name)
        }
        entrants = {
            name: within_limit(make, rows, limit, self.device, name == "bnflow") for name, make in makers.items()
        }
        if self.compiled and operation == "update" and (eager := entrants.get("eager", entrants["bnflow"])):
            entrants |= self._compiled(eager.rows)
        figures = race({name: entrant for name, entrant in entrants.items() if entrant}, rows, self.device)
        for name, model in self.models.items():
            model.eval().load_state_dict(before[name])  # updates would leave each with other weights
        sizes = {name: unmasked_parameters(self.models.get(name, self.trained)) for name in entrants}
        return {name: {"params": sizes[name]} | figures.get(name, {}) for name in entrants}
