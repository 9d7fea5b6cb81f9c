"""What kind of column the values make, where the spec does not say."""

import numpy as np

MAX_LEVELS = 10
MIN_ROWS_PER_LEVEL = 3  # with fewer repeats than this, few values may only mean few rows
MIN_SPIKE_SHARE, MIN_SPIKE_ROWS = 0.25, 20
MAX_INTEGER = 2.0**52  # from here on every float is whole


def is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.rint(values)) & (np.abs(values) < MAX_INTEGER)


def infer_kind(values: np.ndarray, *, infer_positive: bool) -> str:
    """The kind of a column that is not constant and has no NaN."""
    # The first rows settle most columns without sorting them all.
    if len(np.unique(values[:1000])) <= MAX_LEVELS:
        levels = len(np.unique(values))
        if levels <= MAX_LEVELS and len(values) >= MIN_ROWS_PER_LEVEL * levels:
            return "categorical"
    if is_whole(values).all():
        return "integer"
    if _spike_share(values)[0] >= MIN_SPIKE_SHARE and len(values) >= MIN_SPIKE_ROWS:
        return "spiked"
    if infer_positive and values.min() > 0 and log_helps(values):
        return "positive"
    return "real"


def _spike_share(values: np.ndarray) -> tuple[float, float]:
    """The share of rows at zero, the floor or the ceiling, whichever has the most; and that value."""
    return max((float(np.mean(values == spike)), float(spike)) for spike in (0.0, values.min(), values.max()))


def spike_of(values: np.ndarray) -> tuple[float, float]:
    """The value that many rows share, and a width for its cell that is fine beside the spread of the others."""
    spike = _spike_share(values)[1]
    others = values[values != spike]
    spread, distance = np.subtract(*np.percentile(others, [75, 25])), np.median(np.abs(others - spike))
    return spike, float(min(spread or distance, distance)) / 10


def log_helps(values: np.ndarray) -> bool:
    """Skewed to the right, by more than chance gives so many rows, and less so after a log."""
    skewness = _skewness(values / values.max())
    return skewness > max(1.0, 2 * np.sqrt(6 / len(values))) and abs(_skewness(np.log(values))) < skewness


def _skewness(values: np.ndarray) -> float:
    centred = values - values.mean()
    squares = centred * centred
    return float((squares * centred).mean() / squares.mean() ** 1.5) if squares.any() else 0.0
