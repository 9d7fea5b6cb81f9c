"""Seeded random networks, on which nothing was tuned."""

import numpy as np

from bnflow_cli.errors import InputError, located
from bnflow_cli.graph.schema import MAX_NODES
from bnflow_cli.graph.spec import Spec, spec_from_dict
from bnflow_cli.options import spell


def random_network(size: str, seed: int) -> Spec:
    """Draw a network of the size NODES:EDGES.

    A node is a weighted sum of the tanh of its parents, plus Laplace noise. The first third of them are latent.
    """
    with located(spell("random", size)):
        nodes, _, edges = (int(part) if part.isdecimal() else -1 for part in size.partition(":"))
        if not (3 <= nodes <= MAX_NODES and 0 <= edges <= nodes * (nodes - 1) // 2):
            raise InputError(f"expected NODES:EDGES, as in 44:66, with 3 to {MAX_NODES:,} nodes.")
        random = np.random.default_rng(seed)
        names = [f"x{number:04}" for number in random.permutation(nodes)]
        heads, tails = np.tril_indices(nodes, -1)
        chosen = random.choice(len(heads), edges, replace=False)
        document = {}
        for node, name in enumerate(names):
            parents = tails[chosen[heads[chosen] == node]]
            weights = random.choice([-2, 2], len(parents)) / np.sqrt(max(1, len(parents)))
            terms = (f"{weight:.2f} * tanh({names[parent]})" for weight, parent in zip(weights, parents, strict=True))
            document[name] = {"dist": f"laplace({' + '.join(terms) or 0}, 0.4)", "latent": node < nodes // 3}
        return spec_from_dict({"nodes": document}, name=f"random-{nodes}-{edges}-seed{seed}")
