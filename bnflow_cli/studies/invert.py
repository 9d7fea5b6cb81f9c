"""How accurately and how quickly a flow inverts (Mouton & Kroon 2023, section 5.1.2)."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.data.frames import csv_bytes, typed_table
from bnflow_cli.data.kinds.base import Floats
from bnflow_cli.errors import InputError
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.randomness import new_generator
from bnflow_cli.options import spell
from bnflow_cli.progress import progress
from bnflow_cli.studies.inversion_options import INVERT, InversionOptions
from bnflow_cli.training.loop import torch_threads
from bnflow_cli.training.objectives.base import Objective

TOLERANCE = 1e-4
MOST_ITERATIONS = 50


class Study(NamedTuple):
    """The outcome of inverting by one method."""

    method: str
    summary: pd.DataFrame  # a row for each step size
    rows: pd.DataFrame  # for each step size and row, the first count at which the row had converged
    curves: pd.DataFrame  # the error at each step size and count

    def files(self) -> dict[str, bytes]:
        """Return the study as a run stores it."""
        tables = {"-rows": self.rows, "-curves": self.curves, "": self.summary}
        return {f"inversion-{self.method}{part}.csv": csv_bytes(table) for part, table in tables.items()}


def _median_ms(job: Callable[[], object], device: torch.device) -> float:
    """Time up to 15 calls, or 3 if they are slow, after one that warms up."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 16 and sum(times) < 0.05):
        started = time.perf_counter()
        job()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[1:])


def _errors(guesses: Iterable[Tensor], x: Tensor) -> Floats:
    """Return each row's largest error at each guess, until all have converged. One that blew up is infinite."""
    errors = []
    for guess in islice(guesses, MOST_ITERATIONS):
        errors.append((guess - x).abs().amax(1).nan_to_num(torch.inf, torch.inf).cpu().double().numpy())
        if errors[-1].max() < TOLERANCE:
            break
    return np.array(errors)


def _study(flow: Flow, x: Tensor, context: Tensor | None, model: str, method: str, alphas: Sequence[float]) -> Study:
    y, _ = flow(x, context)
    newton = method == "newton"
    iterative = method != "exact"
    alphas = alphas if newton else [1.0]
    summary = []
    rows = []
    curves = []
    with progress(f"inverting by {method}", len(alphas)) as advance:
        for alpha in alphas:
            errors = _errors(flow.iterates(y, context, alpha, newton) if iterative else [flow.inverse(y, context)], x)
            converged = errors < TOLERANCE
            best = int(converged.sum(1).argmax()) if converged.any() else len(errors) - 1
            first = pd.Series(converged.argmax(0) + 1, dtype="Int64").where(pd.Series(converged.any(0)) & iterative)
            inverse = partial(flow.inverse, y, context)
            if iterative:  # a flow that only inverts exactly need not take this argument
                inverse = partial(inverse, Iteration(best + 1, alpha, newton))
            setting = {"method": method, "alpha": alpha if newton else None}
            figures = {
                "rows": len(x),
                "converged": converged[best].sum(),
                "iters_min": first.min(),
                "iters_max": first.max(),
                "max_error": errors[best].max(),
                "ms": _median_ms(inverse, x.device),
            }
            summary.append({"model": model} | setting | figures)
            rows.append(pd.DataFrame(setting | {"row": range(len(x)), "converged": converged.any(0), "iters": first}))
            counts = np.arange(1, len(errors) + 1) if iterative else None
            curve = {"iters": counts, "mean_error": errors.mean(1), "max_error": errors.max(1)}
            curves.append(pd.DataFrame(setting | curve))
            advance()
    return Study(method, typed_table(summary, INVERT).drop(columns="run"), pd.concat(rows), pd.concat(curves))


@torch.no_grad()
def inversion_studies(objective: Objective, model: str, rows: Tensor, options: InversionOptions) -> list[Study]:
    """Take the first rows through the model's flow and back, by each method."""
    if not len(rows):
        raise InputError("the model was fitted to a table with no complete row, so it has none to invert.")
    with torch_threads(1):
        chosen = rows[: options.rows].to(objective.device)
        flow, x, context = objective.eval().inversion_case(chosen, new_generator(0, objective.device))
        for method in options.methods:
            if method not in flow.inverses:
                raise InputError(f"{spell('method', method)}: {model} inverts by {' or '.join(flow.inverses)}.")
        return [
            _study(flow, x, context, model, method, options.alphas) for method in options.methods or flow.inverses[:1]
        ]
