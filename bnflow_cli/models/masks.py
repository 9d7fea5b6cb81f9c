"""Masks by sets (Mouton & Kroon, appendix A.1): a weight exists where the later unit's set holds the earlier's.

A set is a tuple of inputs. In a residual block its first member is the unit's owner.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice, pairwise

import torch
from torch import Tensor

from bnflow_cli.models.wiring import Wiring

Set = tuple[int, ...]


def families(wiring: Wiring) -> list[Set]:
    """Each node with its parents: the outputs' sets."""
    return [(node, *parents) for node, parents in enumerate(wiring.parents)]


def block_sets(wiring: Wiring) -> list[Set]:
    """The sets of a residual block's hidden units: each node alone, and with its parents."""
    return list(dict.fromkeys(members for family in families(wiring) for members in (family[:1], family)))


def deal(sets: Sequence[Set], width: int) -> list[Set]:
    """Give the sets out in turn to `width` units, or to more if some set would go unused."""
    return list(islice(cycle(sets), max(width, len(sets))))


def supersets(sets: Sequence[Set], later: Sequence[Set]) -> list[tuple[int, ...]]:
    """For each of `sets`, the places in `later` of those that hold it."""
    holders = defaultdict(set)
    for place, members in enumerate(later):
        for member in members:
            holders[member].add(place)
    found = {members: tuple(sorted(set.intersection(*(holders[m] for m in members)))) for members in set(sets)}
    return [found[members] for members in sets]


def layer_masks(inputs: int, hidden: Sequence[Set], depth: int, outputs: Sequence[Set]) -> list[Tensor]:
    """The [later, earlier] mask of each matrix in a network with `depth` hidden layers."""
    layers: list[Sequence[Set]] = [[(i,) for i in range(inputs)], *[hidden] * depth, outputs]
    masks = []
    for earlier, later in pairwise(layers):
        masks.append(torch.zeros(len(later), len(earlier), dtype=torch.bool))
        for column, rows in enumerate(supersets(earlier, later)):
            masks[-1][list(rows), column] = True
    return masks
