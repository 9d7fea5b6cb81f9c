"""The published figures, and the runs that they apply to.

papers.csv holds those of Mouton & Kroon (2023), by table, and of Wehenkel & Louppe's poster, as losses. A figure
applies to a run of the same model and objective on the same benchmark. How the run was trained may differ.
"""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

RunSettings = Mapping[str, Any]


class PaperDataset(NamedTuple):
    """A graph or table for which a paper gives figures."""

    name: str
    # Hashes of the built-in spec, as it is and with every type stated as real. An altered graph has no figure.
    graph_ids: tuple[str, ...] = ()
    entropy: float | None = None  # of all nodes
    observed_entropy: float | None = None


class Key(NamedTuple):
    """The columns of papers.csv that say which figure a row holds. One that does not apply is empty."""

    graph: str
    task: str
    model: str
    structure: str
    train_size: str
    budget: str = ""
    activation: str = ""
    iw_samples: str = ""
    dreg: str = ""
    warmup: str = ""


PAPER_DATASETS = (
    PaperDataset("arithmetic-circuit", ("d63b8edc63ba", "06edea9b58cd"), 1.080),
    PaperDataset("arithmetic-circuit-2", ("a002d6a65c07", "16cbabb1cfac")),
    PaperDataset("tree", ("b1fa7a789fea", "4214e2074a4d"), 8.595),
    PaperDataset("ecoli", ("667dc9fe5827", "35e23efbd591"), 40.092, 35.011),
    PaperDataset("arth", ("20567d02325c", "8085c7ce7f03"), 36.532, 37.023),
    PaperDataset("protein", ("ef50e4aa6dc0", "585979b0ff6d")),
    PaperDataset("mehra", ("7b5d24cbc648", "8ea94e2affb9")),
)
# The UCI tables have no graph, and are known by their number of test rows.
UCI = {204_928: "power", 105_206: "gas", 174_987: "hepmass", 3_648: "miniboone", 250_000: "bsds300"}
# Numbers of training and test rows. Protein has our split and that of the paper's author.
SIMULATED_SPLITS = ((10_000, 5_000),)
PROTEIN_SPLITS = ((5_226, 1_493), (4_502, 2_464))
FEWEST_MEHRA_ROWS = 1_000

BUDGET_NAMES = {5_000: "small", 15_000: "large"}
POSTER_WIDTH = 150
# The options that make a model the paper's. The others, such as a flow's shape within its budget, are free.
FLOWS: dict[str, RunSettings] = {
    "gnf-a": {"hidden_layers": 1},
    "gnf-m": {"hidden_layers": 1},
    "sccnf": {},
    "grf": {"hidden_layers": 1, "lipschitz": 0.99},
    "rf": {"hidden_layers": 1, "lipschitz": 0.99, "activation": "lipmish"},
}
VAES: dict[str, RunSettings] = {
    "vae": {"nll_samples": 50},
    "vae-iaf-maf": {"nll_samples": 50, "blocks": 3},
    "siren-vae": {"nll_samples": 50, "blocks": 5, "lipschitz": 0.99, "activation": "lipmish"},
}

INVERTED_ROWS = 100
PUBLISHED_INVERSION = ("converged", "iters_max", "invert_ms")
PAPER_COLUMNS = tuple(
    f"paper_{name}" for name in ("nll", "nll_z", "neg_elbo", "excess", "sd", "inactive", *PUBLISHED_INVERSION)
)


@cache
def published() -> dict[Key, dict[str, str]]:
    """Read the rows of papers.csv."""
    with Path(__file__).with_name("papers.csv").open(encoding="utf-8", newline="") as file:
        return {Key(*(row[name] for name in Key._fields)): row for row in csv.DictReader(file)}


def _paper_dataset(settings: RunSettings, train_rows: int, test_rows: int) -> PaperDataset | None:
    """Return the benchmark that has the run's graph and its numbers of rows, if there is one."""
    found = next((benchmark for benchmark in PAPER_DATASETS if settings["graph_id"] in benchmark.graph_ids), None)
    if found is None:
        name = UCI.get(test_rows)
        return PaperDataset(name) if name and name in settings["graph"].lower() else None
    if found.name == "mehra":
        return found if test_rows >= FEWEST_MEHRA_ROWS else None
    sparse = settings["train_size"] == "2G"
    for train, test in PROTEIN_SPLITS if found.name == "protein" else SIMULATED_SPLITS:
        if test_rows == test and (sparse or train_rows == train):
            return found
    return None


def _has_options(settings: RunSettings, options: RunSettings) -> bool:
    return all(settings.get(name) == value for name, value in options.items())


def _flow_key(settings: RunSettings, key: Key) -> Key | None:
    """Complete a flow's key. The poster's flows have one step and no budget."""
    budget = settings.get("budget")
    blocks = settings.get("blocks")
    width = settings.get("width")
    if budget is None and blocks == 1 and (width == POSTER_WIDTH or key.graph in UCI.values()):
        return key._replace(budget="poster")
    if budget is None and blocks is None and width is None:
        budget = 5_000  # A run that states no size stores none, and fills the small budget.
    if budget not in BUDGET_NAMES or not _has_options(settings, FLOWS[key.model]):
        return None
    activation = settings["activation"] if key.model == "grf" else ""
    return key._replace(budget=BUDGET_NAMES[budget], activation=activation)


def _vae_key(settings: RunSettings, key: Key) -> Key | None:
    """Complete a VAE's key. A warm-up of named latents counts as the paper's `select`."""
    papers_width = 200 if key.graph == "arth" else 100
    if settings.get("width") not in (None, papers_width) or not _has_options(settings, VAES[key.model]):
        return None
    warmup = settings["warmup"] if settings["warmup"] in ("none", "all") else "select"
    return key._replace(iw_samples=str(settings["iw_samples"]), dreg=str(settings.get("dreg", False)), warmup=warmup)


def _key(settings: RunSettings, graph: str) -> Key | None:
    """Return the key of the figure that these settings ask for, or None if the model is in neither paper."""
    key = Key(graph, settings["task"], settings["model"], settings["structure"], str(settings["train_size"] or "all"))
    if key.model in FLOWS:
        return _flow_key(settings, key)
    if key.model in VAES:
        return _vae_key(settings, key)
    return None


def _losses(key: Key, benchmark: PaperDataset, loss: float, ours: Mapping[str, Any]) -> dict[str, float]:
    """Put the published loss in each of the report's units that it converts to."""
    z_scored = key.graph in ("protein", "mehra") or (key.budget == "poster" and key.graph not in UCI.values())
    if z_scored:
        if ours["nll"] is None:
            return {"paper_nll_z": loss}
        return {"paper_nll_z": loss, "paper_nll": loss + ours["nll"] - ours["nll_z"]}
    inference = key.task == "inference"
    losses = {"paper_neg_elbo" if inference else "paper_nll": loss}
    entropy = benchmark.observed_entropy if inference or key.model in VAES else benchmark.entropy
    if entropy is not None:
        losses["paper_excess"] = round(loss - entropy, 3)
    return losses


def paper_figures(settings: RunSettings, rows: tuple[int, int], ours: Mapping[str, Any]) -> dict[str, float]:
    """Return the published figures to show beside a report's row, `ours`. `rows` counts its training and test rows."""
    benchmark = _paper_dataset(settings, *rows)
    if benchmark is None:
        return {}
    key = _key(settings, benchmark.name)
    if key is None or key not in published():
        return {}
    found = published()[key]
    names = ["sd", "inactive"]
    if ours["rows"] == INVERTED_ROWS:
        names += PUBLISHED_INVERSION
    figures = {f"paper_{name}": float(found[name]) for name in names if found[name]}
    return figures | _losses(key, benchmark, float(found["figure"]), ours)
