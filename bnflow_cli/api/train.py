"""`fit` and `train`: a model in memory, or a stored run for each seed."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnflow_cli.data.frames import typed_table
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.errors import RunFailed
from bnflow_cli.files import PathLike
from bnflow_cli.graph.dag import Edge
from bnflow_cli.graph.inputs import Graph, as_spec
from bnflow_cli.options import Names
from bnflow_cli.ranges import Numbers, parse_seeds
from bnflow_cli.store.identity import Planned
from bnflow_cli.store.metrics import TRAIN
from bnflow_cli.store.runs import Run, check_room, runs_folder
from bnflow_cli.text import NaCodes
from bnflow_cli.training.dataset import prepare
from bnflow_cli.training.settings import make_settings

if TYPE_CHECKING:
    from bnflow_cli.network import Network

log = logging.getLogger("bnflow")


def _plan(
    graph: Graph,
    model: str,
    data: Source | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    rename: Mapping[str, str] | None = None,
    na: NaCodes | None = (),
    columns: Names | None = None,
    adjacency: str | None = None,
    drop_edges: str | Iterable[str | Edge] = (),
    latent: Names | None = (),
    types: Mapping[str, str] | None = None,
    options: Mapping[str, object] | None = None,
    **others: object,
) -> Planned:
    """Check all the input, which needs no torch."""
    settings = make_settings(model, options, others)
    spec = as_spec(graph, adjacency, drop_edges).with_overrides(latent, types, na, columns)
    dataset = prepare(spec, settings, data, valid, test, rename)
    inferred = dataset.columns.describe()
    if inferred:
        log.info("%s", inferred)
    return Planned(dataset, settings)


def fit(graph: Graph, data: Source | None = None, model: str = "grf-markov", **settings: Any) -> "Network":
    """Fit a model on all rows, and return it. Nothing is written to disk.

    A model that is trained by updates is trained twice. The first time, a tenth of the rows shows how long to train.

    Args:
        graph: A networkx `DiGraph`, a list of (parent, child) pairs, a spec as a dict, a file, or a built-in name.
        data: A DataFrame, an array, a file's path or a `Table`, with a column for each node. By default the rows are
            those of the spec's own table, or are simulated from its distributions.
        model: A name from `catalogue()`.
        **settings: Any other keyword of `train` but `results`, such as `types={"visits": "integer"}`, `epochs=200`
            or one `seed`. With `all_rows=False` or a `train_size`, test rows are held out, and `metrics` has their
            figures.

    Returns:
        The fitted model.

    Raises:
        InputError: The graph, the table or an option is wrong.
        RunFailed: Training diverged.

    Example:
        >>> rows = bn.simulate("tree", 500)
        >>> bn.fit([("z0", "z1"), ("z1", "z4")], rows, epochs=5)
        <Network: grf-markov on 'graph', 3 nodes, 2 edges, 500 rows>
    """
    settings.setdefault("all_rows", settings.get("train_size") is None)
    planned = _plan(graph, model, data, **settings)

    from bnflow_cli.fitting import fit_network

    network = fit_network(planned)
    if network.error:
        raise RunFailed(network.error)
    return network


def train(
    graph: Graph, model: str, *, seed: Numbers = 0, results: PathLike | None = None, **settings: Any
) -> pd.DataFrame:
    """Fit a model for each seed, measure it on held-out rows, and store it as a run.

    Args:
        graph: A file, a built-in name, a spec as a dict, a networkx `DiGraph`, or a list of (parent, child) pairs.
        model: A name from `catalogue()`.
        seed: A seed, several, or a range such as "0:4".
        results: The folder that holds the store. By default it is `$BNFLOW_RESULTS`, or else `results`.
        **settings: Any of those below.

    Keyword Args:
        data: A DataFrame, an array, a file's path or a `Table`, with a column for each node. It is split 70/10/20.
        valid: The validation rows, in place of a share of `data`.
        test: The test rows, in place of a share of `data`.
        all_rows: Train on every row, as `fit` does. The test figures are then empty, unless `test` is given.
        train_size: Train on only so many rows, or with "2G" on twice as many as there are nodes.
        split_seed: The seed of the split, and of any simulated rows.
        rename: The node for each column that has another name, as `{column: node}`.
        na: More codes for a missing value.
        columns: The columns' names, for a table with no header.
        types: The kind of some columns, as `{node: kind}`. The node "*" stands for all the others.
        raw: Leave the columns unscaled.
        latent: More nodes to mark as latent.
        adjacency: The direction of an adjacency matrix, "row-to-column" or "column-to-row".
        drop_edges: Edges to leave out, each a pair or a text such as "PARENT,CHILD".
        structure: A variant of the graph to follow: "full", "empty", "random", "rewired", "reduced" or "coupling".
        task: "density", which is the default, or "inference".
        budget: The most parameters: "small", "large" or a number.
        blocks: The number of blocks, or steps.
        width: The number of hidden units in each layer.
        activation: The hidden units' activation.
        iw_samples: The number of importance samples in a VAE's loss.
        dreg: Give a VAE doubly reparameterised gradients.
        warmup: The latents whose KL term a VAE phases in: "none", "all", "select" or "NAME,NAME".
        options: The model's other options, as `{name: value}`.
        schedule: "cosine", which is the default, "plateau" or "training-plateau".
        epochs: How many passes to make over the training rows, at most.
        patience: The number of epochs without gain after which "plateau" cuts the rate, or "cosine" stops.
        batch_size: The number of rows in each update. By default it is 100.
        lr: The first learning rate. By default it is the model's own.
        ramp: The number of first updates over which the rate rises from 0.
        tempering: The number of first updates in which inference aims at a softer target.
        weight_decay: Adam's L2 penalty.
        device: "cpu", which is the default, "cuda" or "cuda:N".
        backend: "fused" or "reference". By default it is "fused" where the model has kernels.

    Returns:
        A row for each run. One that diverged has the status "failed", and its reason is logged.

    Example:
        >>> bn.train("tree", "gaussian", seed="0:1")[["seed", "status", "n_train"]]
           seed status  n_train
        0     0     ok    10000
        1     1     ok    10000
    """
    seeds = parse_seeds(seed)
    first = _plan(graph, model, **settings)
    folder = runs_folder(results)
    check_room(folder)

    from bnflow_cli.fitting import fit_network

    rows = []
    for planned in (Planned(first.data, replace(first.settings, seed=seed)) for seed in seeds):
        network = fit_network(planned)
        Run(folder / planned.name).attach(network.files())
        if network.error:
            log.error("seed %d: %s", planned.settings.seed, network.error)
        rows.append({"run": str(folder / planned.name), **network.metrics})
    return typed_table(rows, TRAIN)
