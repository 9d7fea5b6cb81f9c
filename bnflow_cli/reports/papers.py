"""The published figures, and the runs that they apply to.

papers.csv holds those of Mouton & Kroon (2023), by table, and of Wehenkel & Louppe's poster, as losses.
"""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from bnflow_cli.models.registry import MODELS


class Benchmark(NamedTuple):
    name: str
    entropy: float | None = None  # of all nodes
    observed_entropy: float | None = None


# By the hash of the built-in spec, so that an altered graph of the same name has no published figure.
BENCHMARKS = {
    "d63b8edc63ba": Benchmark("arithmetic-circuit", 1.080),
    "a002d6a65c07": Benchmark("arithmetic-circuit-2"),
    "b1fa7a789fea": Benchmark("tree", 8.595),
    "667dc9fe5827": Benchmark("ecoli", 40.092, 35.011),
    "20567d02325c": Benchmark("arth", 36.532, 37.023),
    "ef50e4aa6dc0": Benchmark("protein"),
    "7b5d24cbc648": Benchmark("mehra"),
}
# The UCI tables have no graph, and are known by their number of test rows.
UCI = {204_928: "power", 105_206: "gas", 174_987: "hepmass", 3_648: "miniboone", 250_000: "bsds300"}
# Training and test rows: simulated; and protein's, as we split it and as the paper's author does.
SIMULATED_ROWS, PROTEIN_ROWS = (10_000, 5_000), ((5_226, 1_493), (4_502, 2_464))
FEWEST_MEHRA_ROWS = 1_000
KEY = ("graph", "task", "model", "structure", "budget", "activation", "train_size", "iw_samples", "dreg", "warmup")
COLUMNS = (
    *(f"paper_{name}" for name in ("nll", "nll_z", "neg_elbo", "excess", "sd", "inactive")),
    *(f"paper_{name}" for name in ("converged", "iters_max", "invert_ms")),
)


@cache
def published() -> dict[tuple[str, ...], dict[str, str]]:
    with Path(__file__).with_name("papers.csv").open(encoding="utf-8", newline="") as file:
        return {tuple(row[name] for name in KEY): row for row in csv.DictReader(file)}


def _benchmark(settings: Mapping[str, Any], rows: tuple[int, int]) -> Benchmark | None:
    found = BENCHMARKS.get(settings["graph_id"])
    if found is None:
        name = UCI.get(rows[1], "")
        return Benchmark(name) if name and name in settings["graph"].lower() else None
    if found.name == "mehra":
        return found if rows[1] >= FEWEST_MEHRA_ROWS else None
    usual = PROTEIN_ROWS if found.name == "protein" else (SIMULATED_ROWS,)
    sparse = settings["train_size"] == "2G"
    return found if any(rows[1] == test and (sparse or rows[0] == train) for train, test in usual) else None


def _key(settings: Mapping[str, Any], graph: str) -> tuple[str, ...] | None:
    """None if the model is not the paper's. How it was trained may differ."""
    if settings["model"] not in MODELS:
        return None
    options = MODELS[settings["model"]].options
    changed = {name: settings[name] for name, own in options.items() if settings.get(name, own.default) != own.default}
    budget = {None: "small", 5_000: "small", 15_000: "large"}.get(changed.pop("budget", None), "other")
    if changed.get("blocks") == 1 and (graph in UCI.values() or changed == {"blocks": 1, "width": 150}):
        budget, changed = "poster", {}
    if settings.get("budget"):  # any shape within the budget counts
        changed = {name: value for name, value in changed.items() if name not in ("blocks", "width")}
    changed.pop("warmup", None)
    named = [str(changed.pop(name, "")) for name in ("activation", "iw_samples", "dreg")]
    if changed:
        return None
    return (
        *(graph, settings["task"], settings["model"], settings["structure"], budget if "budget" in options else ""),
        *(named[0], str(settings["train_size"] or "all"), *named[1:], settings.get("warmup", "")),
    )


def paper_figures(settings: Mapping[str, Any], rows: tuple[int, int], ours: Mapping[str, Any]) -> dict[str, float]:
    """Beside a group's row, `ours`. `rows` are its numbers of training and test rows."""
    benchmark = _benchmark(settings, rows)
    found = published().get(_key(settings, benchmark.name) or ()) if benchmark else None
    if benchmark is None or found is None:
        return {}
    others = ("sd", "inactive", *(("converged", "iters_max", "invert_ms") if ours["rows"] == 100 else ()))
    figures = {f"paper_{name}": float(found[name]) for name in others if found[name]}
    figure, inference = float(found["figure"]), settings["task"] == "inference"
    if benchmark.name in ("protein", "mehra") or (found["tables"] == "poster" and benchmark.name not in UCI.values()):
        shift = None if ours["nll"] is None else ours["nll"] - ours["nll_z"]
        return figures | {"paper_nll_z": figure} | ({} if shift is None else {"paper_nll": figure + shift})
    figures["paper_neg_elbo" if inference else "paper_nll"] = figure
    entropy = benchmark.observed_entropy if inference or "warmup" in settings else benchmark.entropy
    return figures | ({} if entropy is None else {"paper_excess": round(figure - entropy, 3)})
