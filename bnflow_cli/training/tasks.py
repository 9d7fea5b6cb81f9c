"""The three jobs that a model can be fitted for, and all that differs among them. Nothing here imports torch."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from bnflow_cli.data.columns import Columns
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.distributions import Mixture, Parametric
from bnflow_cli.graph.latent_variants import with_latent_structure
from bnflow_cli.graph.spec import Spec
from bnflow_cli.graph.variants import with_structure
from bnflow_cli.models.entry import Options
from bnflow_cli.options import spell
from bnflow_cli.training.settings import Settings

if TYPE_CHECKING:
    from bnflow_cli.training.objectives.base import Objective

UNBOUNDED_FAMILIES = ("normal", "laplace", "student_t")


def _stated_types(spec: Spec) -> dict[str, str]:
    """A discrete distribution states its node's type, unless the spec gives another."""
    return {node: true.kind for node, true in spec.distributions.items() if true.kind} | spec.types


def _inference_types(spec: Spec) -> dict[str, str]:
    """Every node is real. Refuse a spec whose true density a flow cannot be trained against."""
    task = spell("task", "inference")
    spec.require_complete(f"serve {task}, which trains against its true density")
    for node, kind in _stated_types(spec).items():
        if kind != "real":
            raise InputError(f"{task} takes every node as real, but {node!r} is {kind}.")
    for node, whole in spec.distributions.items():
        parts = [part.distribution for part in whole.components] if isinstance(whole, Mixture) else [whole]
        bounded = [part.family for part in parts if isinstance(part, Parametric)]
        bounded = [family for family in bounded if family not in UNBOUNDED_FAMILIES]
        bounds_a_parent = "uniform" in bounded and spec.dag.latent & whole.parents
        if bounded and (node in spec.dag.latent or bounds_a_parent):
            raise InputError(
                f"{task}: node {node!r} is {bounded[0]}, so some latent values are impossible, and a flow "
                "gives every value some probability. Write the node in terms of a normal one."
            )
    return dict.fromkeys(spec.dag.nodes, "real")


@dataclass(frozen=True)
class Task:
    """A job for a model."""

    name: str  # that of its file in `objectives/`
    infers_latents: bool  # if not, it fits the latent nodes' columns like any other
    vary_structure: Callable[[Dag, str, int], Dag] = with_structure
    column_types: Callable[[Spec], dict[str, str]] = _stated_types


DENSITY = Task("density", infers_latents=False)
INFERENCE = Task("inference", infers_latents=True, column_types=_inference_types)
AUTOENCODING = Task("autoencoding", infers_latents=True, vary_structure=with_latent_structure)


def task_of(settings: Settings) -> Task:
    """Return the job that these settings ask for."""
    if settings.entry.latent:
        return AUTOENCODING
    return INFERENCE if settings.task == "inference" else DENSITY


def build_objective(settings: Settings, spec: Spec, structure: Dag, columns: Columns) -> "tuple[Objective, Options]":
    """Return an untrained model that follows `structure`, with its loss, and the options with the sizes it chose."""
    module = import_module(f"bnflow_cli.training.objectives.{task_of(settings).name}")
    objective, options = module.build(settings, spec, structure, columns)
    objective.decay_times_rows = options.get("decay", 0.0)
    return objective, options
