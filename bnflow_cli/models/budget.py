"""Choosing a model's depth and width under a budget of unmasked parameters."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from bnflow_cli.errors import InputError
from bnflow_cli.models.registry import BUDGETS

Options = dict[str, Any]
MOST_PARAMETERS = 50_000_000


def choose_size(
    options: Options, per_block: Callable[[int], int], width: int, fewest_blocks: int = 1, shared: int = 0
) -> tuple[int, int]:
    """Blocks and width, which it also writes to `options`, so that a stored run rebuilds the same model.

    The width is the model's usual one and the blocks fill the budget. With `--blocks` and `--budget`, or
    where even the fewest blocks pass the budget, the width gives way. `per_block` counts by width.
    """
    budget = (options["budget"] or BUDGETS["small"]) - shared
    blocks = options["blocks"] or max(fewest_blocks, budget // per_block(options["width"] or width))
    if options["width"]:
        width = options["width"]
    elif options["budget"] or not options["blocks"]:
        widest = budget // blocks if options["blocks"] else width
        width = max(1, bisect_right(range(1, widest + 1), budget // blocks, key=per_block))
    if blocks * per_block(width) > MOST_PARAMETERS:
        raise InputError(f"{blocks} blocks of width {width} have more than {MOST_PARAMETERS:,} parameters.")
    options.update(blocks=blocks, width=width)
    return blocks, width
