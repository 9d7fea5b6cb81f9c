"""Choosing a model's depth and width under a budget of unmasked parameters.

Each choice is written to the builder's own copy of the options, from which a stored run rebuilds the same model.
"""

from bisect import bisect_right
from collections.abc import Callable

from bnflow_cli.errors import InputError
from bnflow_cli.models.entry import BUDGETS, Options
from bnflow_cli.models.wiring import Wiring

MOST_PARAMETERS = 50_000_000
# A generative flow carries evidence one edge further with each step.
FEWEST_BLOCKS_WITH_CONTEXT = 3


def choose_width(options: Options, count: Callable[[int], int], usual: int, blocks: int = 1, shared: int = 0) -> int:
    """Return the widest that the budget allows, up to the `usual` width for each small budget's worth of it.

    `count` gives a block's number of parameters from its width, and `shared` is the number outside the blocks.
    """
    budget = options["budget"] or BUDGETS["small"]
    widths = range(1, max(usual, usual * budget // BUDGETS["small"]) + 1)
    width = options["width"] or max(1, bisect_right(widths, (budget - shared) // blocks, key=count))
    if blocks * count(width) > MOST_PARAMETERS:
        raise InputError(f"at width {width}, the model has more than {MOST_PARAMETERS:,} parameters.")
    options["width"] = width
    return width


def choose_size(
    options: Options,
    wiring: Wiring,
    count: Callable[[int], int],
    usual: int,
    most_blocks: int = 1_000,
    shared: int = 0,
    fewest_blocks: int = 1,
) -> tuple[int, int]:
    """Return the number of blocks and their width.

    Blocks of the usual width fill the budget. The width gives way only where their number cannot.
    """
    fitting = ((options["budget"] or BUDGETS["small"]) - shared) // count(options["width"] or usual)
    fewest = FEWEST_BLOCKS_WITH_CONTEXT if wiring.context else fewest_blocks
    blocks = options["blocks"] or max(fewest, min(fitting, most_blocks))
    if blocks == fitting or (options["blocks"] and not options["budget"]):
        options["width"] = options["width"] or usual
    options["blocks"] = blocks
    return blocks, choose_width(options, count, usual, blocks, shared)
