"""python recipes/random-graph.py SEED [NODES [EDGES]] > random.yaml

A random nonlinear network, as a spec that can simulate rows. A node is a sum of random functions of its
parents, at times with a product of two, plus normal or Laplace noise whose scale may depend on a parent.
"""

import sys
from itertools import combinations

import numpy as np

from bnflow_cli.data.simulate import simulate
from bnflow_cli.graph.spec import Spec, dump_spec, spec_from_dict

SHAPES = ("tanh(1.5 * {})", "sin(1.5 * {})", "abs({})", "softplus(2 * {})", "exp(-({} ^ 2))")


def random_spec(seed: int, size: int = 11, edges: int = 20) -> Spec:
    random = np.random.default_rng(seed)
    names = [f"x{number:02}" for number in random.permutation(size)]  # so that names do not give the order away
    pairs = list(combinations(names, 2))
    chosen = [pairs[k] for k in random.permutation(len(pairs))[:edges]]
    nodes: dict[str, dict[str, str]] = {}
    scaled: dict[str, str] = {}
    for name in names:
        parents = [scaled[parent] for parent, child in chosen if child == name]
        terms = [random.choice(SHAPES).format(f"({parent} + {random.uniform(-0.5, 0.5):.2f})") for parent in parents]
        if len(parents) > 1 and random.uniform() < 0.3:
            terms.append(f"tanh({parents[0]} * {parents[1]})")
        mean = " + ".join(f"{random.choice([-1, 1]) * random.uniform(0.8, 1.6):.2f} * {term}" for term in terms)
        scale = f"{random.uniform(0.3, 0.6):.2f}"
        if parents and random.uniform() < 0.3:
            scale += f" * (0.5 + sigmoid({parents[-1]}))"
        nodes[name] = {"dist": f"{random.choice(['normal', 'normal', 'laplace'])}({mean or 0}, {scale})"}
        # Children see the node z-scored, so that no function is flat over its whole range.
        values = simulate(spec_from_dict({"nodes": nodes}), 2_000)[name]
        scaled[name] = f"(({name} + {-values.mean():.2f}) / {values.std():.2f})"
    return spec_from_dict({"nodes": nodes}, name=f"random-{seed}")


if __name__ == "__main__":
    print(dump_spec(random_spec(*map(int, sys.argv[1:]))), end="")
