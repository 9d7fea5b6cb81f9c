"""How accurately and how quickly a flow inverts (Mouton & Kroon 2023, section 5.1.2)."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.flow import Flow
from bnflow_cli.progress import progress

TOLERANCE = 1e-4
MOST_ITERATIONS = 50


class Study(NamedTuple):
    summary: pd.DataFrame  # a row for each step size
    rows: pd.DataFrame  # for each step size and row, the first count at which the row had converged
    curves: pd.DataFrame  # the error at each step size and count


def median_ms(job: Callable[[], Any], device: torch.device) -> float:
    """Warmed up; of up to 15 calls, or 3 if they are slow."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 16 and sum(times) < 0.05):
        started = time.perf_counter()
        job()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[1:])


def _errors(guess: Tensor, x: Tensor) -> Any:
    """Each row's largest reconstruction error; infinite where the iteration blew up."""
    return (guess - x).abs().amax(1).nan_to_num(torch.inf, torch.inf).cpu().double().numpy()


@torch.no_grad()
def study(flow: Flow, x: Tensor, context: Tensor | None, method: str, alphas: Sequence[float]) -> Study:
    """Take x through the flow and back. Counts rise until every row has converged."""
    y = flow.eval()(x, context)[0]
    iterative = method in ("newton", "banach")
    summary, rows, curves = [], [], []
    steps = list(alphas) if method == "newton" else [1.0]
    with progress(f"inverting by {method}", len(steps)) as advance:
        for alpha in steps:
            by_count, newton = [], method == "newton"
            for guess in (
                islice(flow.iterates(y, context, alpha, newton), MOST_ITERATIONS)
                if iterative
                else [flow.inverse(y, context)]
            ):
                by_count.append(_errors(guess, x))
                if by_count[-1].max() < TOLERANCE:
                    break
            errors = np.array(by_count)
            converged = errors < TOLERANCE
            most = converged.sum(1)
            chosen = int(most.argmax()) if most.any() else len(most) - 1
            first = pd.Series(converged.argmax(0) + 1, dtype="Int64").where(pd.Series(converged.any(0)) & iterative)
            iteration = Iteration(chosen + 1, alpha, newton) if iterative else None
            key = {"method": method, "alpha": alpha if method == "newton" else None}
            summary.append(
                key
                | {
                    "rows": len(x),
                    "converged": most[chosen],
                    "iters_min": first.min(),
                    "iters_max": first.max(),
                    "max_error": errors[chosen].max(),
                    "ms": median_ms(partial(flow.inverse, y, context, iteration), x.device),
                }
            )
            rows.append(pd.DataFrame(key | {"row": range(len(x)), "converged": converged.any(0), "iters": first}))
            counts = np.arange(1, len(errors) + 1) if iterative else None
            curves.append(
                pd.DataFrame(key | {"iters": counts, "mean_error": errors.mean(1), "max_error": errors.max(1)})
            )
            advance()
    return Study(pd.DataFrame(summary), pd.concat(rows), pd.concat(curves))
