"""What a fitted model can do beyond scoring and sampling. Every command asks here, and gets the same refusal."""

from bnflow_cli.errors import InputError
from bnflow_cli.models.entry import Model
from bnflow_cli.options import spell
from bnflow_cli.training.objectives.base import Objective
from bnflow_cli.training.objectives.density import Density, FactorisedDensity
from bnflow_cli.training.objectives.variational import Variational


def with_node_terms(objective: Objective, entry: Model) -> Density:
    """Return a model whose log-density has a term for each node."""
    if not isinstance(objective, Density) or entry.reach == "all":
        raise InputError(f"this {entry.name} run has no term for each node. A graphical flow for density does.")
    return objective


def with_mechanisms(objective: Objective, entry: Model) -> FactorisedDensity:
    """Return a model that gives each node's density given its parents, as queries need."""
    if not isinstance(objective, Density):
        reason = "it has latent nodes, and no density for each node given its parents"
    elif isinstance(objective, FactorisedDensity):
        return objective
    elif entry.reach == "all":
        reason = "it does not use the graph"
    else:
        reason = "a node's term depends on all its ancestors, not only its parents, so the density does not factorise"
    raise InputError(
        f"this {entry.name} run cannot answer queries: {reason}. "
        f"Train grf-markov, gaussian, or a GNF with {spell('blocks', 1)}."
    )


def with_posterior(objective: Objective, entry: Model) -> Variational:
    """Return a model that infers latent nodes."""
    if not isinstance(objective, Variational):
        raise InputError(
            f"this {entry.name} run has no latents to infer. Train a VAE, such as siren-vae, "
            f"or a flow with {spell('task', 'inference')}."
        )
    return objective
