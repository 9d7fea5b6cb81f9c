"""Which group is best, beyond noise. docs/reports.md gives the test."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from safetensors import safe_open

from bnflow_cli.errors import InputError
from bnflow_cli.reports.groups import Group
from bnflow_cli.store.runs import Run

CONFIDENCE = 0.95


def kept_array(run: Run, name: str) -> Any:
    """`test_losses` or `samples`; None if the run has none."""
    if not (run.folder / "report.safetensors").exists():
        return None
    with run.reading("report.safetensors") as path, safe_open(path, "numpy") as file:
        return file.get_tensor(name) if name in file.keys() else None  # noqa: SIM118


def _row_losses(group: Group) -> Any:
    try:
        losses = [kept_array(member.run, "test_losses") for member in group.done]
    except InputError as error:
        logging.getLogger("bnflow").warning("%s Its rows are not paired.", error)
        return None
    return None if any(own is None for own in losses) else np.mean(losses, axis=0, dtype=float)


def _row_variance(first: Group, second: Group, losses: dict[Group, Any]) -> float:
    """Of the difference of their means, from the draw of the test rows. Without each row's loss it is not paired."""
    if losses[first] is not None and losses[second] is not None and len(losses[first]) > 1:
        return (losses[first] - losses[second]).var(ddof=1) / len(losses[first])
    errors = [group.row["excess_se"] or group.row["nll_se"] or np.nan for group in (first, second)]
    return sum(errors) ** 2


def mark_best(groups: Sequence[Group]) -> None:
    """Give each row its `gap` to the lowest loss, `gap_se`, and `best`."""
    for group in groups:
        group.row["best"] = False
    rivals = [group for group in groups if group.done and group.row["status"] != "suspect"]
    if len(rivals) < 2:
        return
    loss = rivals[0].loss
    leader, *others = sorted(rivals, key=lambda group: group.row[loss])
    leader.row["gap"], losses = 0.0, {group: _row_losses(group) for group in rivals}
    noisiest = max(rivals, key=lambda group: -1 if group.row[f"{loss}_sd"] is None else group.row[f"{loss}_sd"])

    def seed_noise(group: Group) -> tuple[float, int]:
        """The mean's variance, and its degrees of freedom. One seed borrows the widest spread."""
        source = group if len(group.done) > 1 else noisiest
        return source.row[f"{loss}_sd"] ** 2 / len(group.done), len(source.done) - 1

    clear = leader.row["status"] == "ok" and len(leader.done) > 1
    for group in others:
        group.row["gap"] = group.row[loss] - leader.row[loss]
        if len(noisiest.done) > 1:
            noises = seed_noise(leader), seed_noise(group)
            variance = _row_variance(leader, group, losses) + sum(own for own, _ in noises)
            freedom = variance**2 / max(1e-300, sum(own**2 / degrees for own, degrees in noises))  # Welch's
            group.row["gap_se"] = variance**0.5
            clear = clear and group.row["gap"] > _critical(min(freedom, 1e6)) * variance**0.5
    leader.row["best"] = bool(clear)


def _critical(freedom: float) -> float:
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + CONFIDENCE) / 2)
