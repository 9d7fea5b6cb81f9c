"""Seeded random networks, on which nothing was tuned."""

import numpy as np

from bnflow_cli.errors import InputError, located
from bnflow_cli.graph.spec import Spec, spec_from_dict

MOST_NODES = 5_000


def random_network(size: str, seed: int) -> Spec:
    """`size` is NODES:EDGES. A node is a sum of tanh of its parents, plus Laplace noise; the first third is latent."""
    nodes, _, edges = (int(part) if part.isdecimal() else -1 for part in size.partition(":"))
    if not (3 <= nodes <= MOST_NODES and 0 <= edges <= nodes * (nodes - 1) // 2):
        raise InputError(f"--random {size}: expected NODES:EDGES, as in 44:66, with 3 to {MOST_NODES:,} nodes.")
    random = np.random.default_rng(seed)
    names = [f"x{number:04}" for number in random.permutation(nodes)]
    children, parents = np.tril_indices(nodes, -1)
    chosen = random.choice(len(children), edges, replace=False)
    document = {}
    for node, name in enumerate(names):
        own = parents[chosen[children[chosen] == node]]
        weights = random.choice([-2, 2], len(own)) / np.sqrt(max(1, len(own)))
        mean = " + ".join(f"{weight:.2f} * tanh({names[parent]})" for weight, parent in zip(weights, own, strict=True))
        document[name] = {"dist": f"laplace({mean or 0}, 0.4)", "latent": node < nodes // 3}
    with located(f"--random {size}"):
        return spec_from_dict({"nodes": document}, name=f"random-{nodes}-{edges}-seed{seed}")
