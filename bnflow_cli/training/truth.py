"""What a spec's true distributions give to the rows that a model is scored on. Nothing here imports torch."""

import numpy as np
import pandas as pd

from bnflow_cli.data.censoring import censored_names
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Column, Floats
from bnflow_cli.graph.linear import linear_system
from bnflow_cli.graph.spec import Spec

# On a grid this fine, a cell's probability is its width times the density, to about a thousandth of a nat.
FEWEST_STEPS_IN_RANGE = 200


def _log_width(spec: Spec, column: Column) -> float | None:
    """Return what takes the true term to the column's terms, or None if a density would face a probability."""
    masses = column.masses
    if spec.distributions[column.name].kind:
        return 0.0 if masses in ("levels", 1) and not column.text else None
    if masses is None:
        return 0.0
    is_fine = isinstance(masses, float) and column.high - column.low >= FEWEST_STEPS_IN_RANGE * masses
    return float(np.log(masses)) if isinstance(masses, float) and is_fine else None


def _log_widths(spec: Spec, columns: Columns, rows: pd.DataFrame) -> Floats | None:
    if not spec.complete or censored_names(rows):
        return None
    widths = [_log_width(spec, column) for column in columns.columns]
    return None if None in widths else np.array(widths)


@np.errstate(all="ignore")
def true_terms(spec: Spec, columns: Columns, rows: pd.DataFrame) -> Floats | None:
    """Return each node's true term of each row's log-probability, where they are known and compare with a model's."""
    log_widths = _log_widths(spec, columns, rows)
    if log_widths is None or columns.names != spec.dag.nodes:
        return None
    values = {name: rows[name].to_numpy() for name in columns.names}
    terms = [np.add(*spec.distributions[name].log_density(values[name], values, np)) for name in columns.names]
    found = np.stack(terms, axis=1) + log_widths
    return found if np.isfinite(found).all() else None


def true_log_probs(spec: Spec, columns: Columns, rows: pd.DataFrame) -> Floats | None:
    """Return the same for whole rows. A linear network's is known even without its latent nodes."""
    if columns.names == spec.dag.nodes:
        terms = true_terms(spec, columns, rows)
        return None if terms is None else terms.sum(1)
    log_widths = _log_widths(spec, columns, rows)
    system = None if log_widths is None else linear_system(spec)
    if system is None or log_widths is None:
        return None
    places = list(map(spec.dag.nodes.index, columns.names))
    return system.marginal_log_density(rows[list(columns.names)].to_numpy(), places) + log_widths.sum()
