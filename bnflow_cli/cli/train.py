"""`bnflow train`: fit a model, and store it as a run."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Text, Texts, option

SHOWN = (
    "graph",
    "model",
    "seed",
    "status",
    "params",
    "seconds",
    "nll",
    "nll_se",
    "neg_elbo",
    "excess",
    "inactive",
    "run",
)


def command(
    context: typer.Context,
    graph: str = option(
        "Graph", "--graph GRAPH", "The graph to follow: a file, or a name from 'bnflow list'.", default=shared.REQUIRED
    ),
    structure: Text = option(
        "Graph",
        "--structure NAME",
        "Give the model other edges over the same nodes: full, empty, random, rewired, reduced or coupling. "
        "Default: true, which is the graph as given.",
    ),
    latent: Texts = option("Graph", "--latent NAME", "Mark this node as latent, so that it needs no column."),
    drop_edges: Texts = shared.DROP_EDGES,
    adjacency: Text = shared.ADJACENCY,
    data: Text = option(
        "Data",
        "--data FILE",
        "The table to fit, with a column for each node. 70% of its rows train, 10% validate and 20% test. "
        "Default: the graph's own table, or else rows simulated from the graph.",
    ),
    valid: Text = shared.VALID,
    test: Text = shared.TEST,
    all_rows: bool | None = option(
        "Data", "--all-rows", "Train on every row, and hold none out for testing. The test figures are then empty."
    ),
    train_size: Text = option(
        "Data",
        "--train-size N|2G",
        "Train on only N rows, and validate on at most half as many. 2G is twice the number of nodes. "
        "Default: all the training rows.",
    ),
    split_seed: int | None = shared.SPLIT_SEED,
    types: Texts = shared.TYPES,
    raw: bool = option("Data", "--raw", "Do not scale the columns to a mean of 0 and an sd of 1.", default=False),
    rename: Texts = shared.RENAME,
    na: Texts = shared.NA,
    columns: Text = shared.COLUMNS,
    model: str = option(
        "Model", "--model NAME", "The model to fit, such as grf; 'bnflow list' has them all.", default=shared.REQUIRED
    ),
    task: Text = shared.TASK,
    budget: Text = option(
        "Model",
        "--budget SIZE",
        "How many parameters the model may have: small (5,000), large (15,000) or a number. Default: small.",
    ),
    blocks: int | None = option(
        "Model", "--blocks N", "How many blocks, or steps, the flow stacks. Default: set by the model and the budget."
    ),
    width: int | None = option(
        "Model", "--width N", "How many hidden units each layer has. Default: set by the model and the budget."
    ),
    activation: Text = option(
        "Model",
        "--activation NAME",
        "The hidden units' activation: lipmish, lipswish, tanh, elu or relu. "
        "Default: lipmish for a residual flow, and elu for a GNF.",
    ),
    options: Texts = shared.OPTIONS,
    epochs: int | None = option(
        "Training",
        "--epochs N",
        "How many passes to make over the training rows; plateau may stop sooner. "
        "Default: set by the model and the number of rows.",
    ),
    batch_size: int | None = option("Training", "--batch-size N", "How many rows each update uses. Default: 100."),
    lr: float | None = option(
        "Training", "--lr RATE", "The learning rate to start from. Default: 0.01, or 0.001 for vae and vae-iaf-maf."
    ),
    schedule: Text = option(
        "Training",
        "--schedule NAME",
        "How the learning rate falls: smoothly to 0 (cosine), or tenfold whenever the validation loss stalls "
        "(plateau) or the training loss does (training-plateau). Default: cosine.",
    ),
    patience: int | None = option(
        "Training",
        "--patience N",
        "How many epochs to wait for a better validation loss, before plateau cuts the rate or cosine stops. "
        "Default: 10 for plateau; cosine runs to its end.",
    ),
    ramp: int | None = option(
        "Training", "--ramp N", "Raise the learning rate from 0 over the first N updates. Default: the model's own."
    ),
    tempering: int | None = option(
        "Training", "--tempering N", "For inference, aim at a softer target over the first N updates. Default: 2,000."
    ),
    weight_decay: float | None = option(
        "Training", "--weight-decay X", "The size of Adam's L2 penalty on the weights. Default: 0."
    ),
    iw_samples: int | None = option(
        "Training a VAE", "--iw-samples K", "Train on the importance-weighted bound, with K samples a row. Default: 1."
    ),
    dreg: bool | None = option(
        "Training a VAE", "--dreg", "Use doubly reparameterised gradients, which are less noisy."
    ),
    warmup: Text = option(
        "Training a VAE",
        "--warmup WHICH",
        "Raise the KL weight of these latents slowly, so that they do not collapse: none, all, select (those "
        "with no observed child) or NAME,NAME. Default: all for the siren models, otherwise none.",
    ),
    seed: str = option(
        "Runs",
        "--seed SEEDS",
        "Fit one run for each of these seeds, such as 3, the list 0,2 or the range 0:4.",
        default="0",
    ),
    results: Text = shared.RESULTS,
    device: str = shared.DEVICE,
    backend: Text = shared.BACKEND,
    plugin: Texts = shared.PLUGIN,
    style: shared.Style = shared.FORMAT,
) -> None:
    """Fit a model, and store it as a run.

    It prints a row for each run, with its figures on the test rows. Pipe that into another command to use the runs.

    Examples:
        # Fit a flow to rows simulated from a built-in graph.
        bnflow train --graph tree --model grf

        # Fit three seeds of a baseline, and average their figures.
        bnflow train --graph tree --model gaussian --seed 0:2 | bnflow report

        # Fit your own table, with a model that can answer queries.
        bnflow train --graph my.yaml --data my.csv --model grf-markov
    """
    from bnflow_cli.api.train import train

    table = train(**keywords(context))
    emit(table, style, SHOWN)
    if (table["status"] != "ok").any():
        raise typer.Exit(1)
