"""From a model's entry and a task to the objective that trains it."""

from dataclasses import replace
from typing import Any

from bnflow_cli.data.columns import Columns
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.inverse import faithful_inverse
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.centres import Centres
from bnflow_cli.models.entry import Model
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.wiring import Wiring
from bnflow_cli.training.autoencoding import Autoencoding
from bnflow_cli.training.density import Density
from bnflow_cli.training.gaps import DensityWithGaps
from bnflow_cli.training.inference import Inference
from bnflow_cli.training.objective import Objective


def build_objective(
    entry: Model,
    task: str,
    options: dict[str, Any],
    spec: Spec,
    structure: Dag,
    columns: Columns,
    raw: bool = False,
    tempering: int | None = None,
) -> Objective:
    """`structure` is the graph that the model follows; `options` gets the sizes that the model chose."""
    objective: Objective
    if entry.latent:
        objective = Autoencoding(entry.build(structure, options), options)
    elif task == "inference":
        wiring = Wiring.of(faithful_inverse(structure), structure.latents, structure.observed)
        objective = Inference(entry.build(wiring, options), spec, columns, raw, tempering)
    else:
        flow = entry.build(replace(Wiring.of(structure, columns.names), levels=columns.level_counts), options)
        if isinstance(flow, Factorised) and any(column.coarse for column in columns.columns):
            flow.centres = Centres(columns)
        objective = DensityWithGaps(flow) if entry.mixed else Density(flow)
    objective.decay_times_rows = options.get("decay", 0.0)
    return objective
