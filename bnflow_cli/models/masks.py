"""Masks by sets (Mouton & Kroon, appendix A.1): a weight exists where the later unit's set holds the earlier's.

A set is a tuple of inputs. In a residual block its first member is the unit's owner.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice, pairwise

import torch
from torch import Tensor

from bnflow_cli.models.wiring import Wiring

Inputs = tuple[int, ...]


def families(wiring: Wiring) -> list[Inputs]:
    """Return each node followed by its parents. These are the sets of a block's outputs."""
    return [(node, *parents) for node, parents in enumerate(wiring.parents)]


def block_sets(wiring: Wiring, width: int) -> list[Inputs]:
    """Return the set of each hidden unit of a residual block, which is a node alone or with its parents."""
    sets = dict.fromkeys(members for family in families(wiring) for members in (family[:1], family))
    return deal(list(sets), width)


def deal(sets: Sequence[Inputs], width: int) -> list[Inputs]:
    """Give the sets out in turn to `width` units, or to more if some set would go unused."""
    return list(islice(cycle(sets), max(width, len(sets))))


def supersets(sets: Sequence[Inputs], later: Sequence[Inputs]) -> list[tuple[int, ...]]:
    """Return, for each of `sets`, the places in `later` of those that hold it."""
    holders = defaultdict(set)
    for place, members in enumerate(later):
        for member in members:
            holders[member].add(place)
    found = {members: tuple(sorted(set.intersection(*(holders[i] for i in members)))) for members in set(sets)}
    return [found[members] for members in sets]


def layer_masks(inputs: int, hidden: Sequence[Inputs], depth: int, outputs: Sequence[Inputs]) -> list[Tensor]:
    """Return the [later, earlier] mask of each matrix in a network with `depth` hidden layers."""
    layers: list[Sequence[Inputs]] = [[(i,) for i in range(inputs)], *[hidden] * depth, outputs]
    masks = []
    for earlier, later in pairwise(layers):
        masks.append(torch.zeros(len(later), len(earlier), dtype=torch.bool))
        for column, rows in enumerate(supersets(earlier, later)):
            masks[-1][list(rows), column] = True
    return masks


def block_masks(wiring: Wiring, width: int, depth: int) -> list[Tensor]:
    """Return the masks of a network in which output i depends only on node i and its parents."""
    return layer_masks(wiring.size + wiring.context, block_sets(wiring, width), depth, families(wiring))
