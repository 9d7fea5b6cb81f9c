from typing import Annotated

import typer

from bnflow_cli.cli.options import (
    Adjacency,
    Backend,
    Device,
    DropEdges,
    Format,
    Header,
    Na,
    Plugins,
    Rename,
    Results,
    Set,
    option,
    pairs,
)
from bnflow_cli.cli.output import emit

NAME = "train"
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
    graph: Annotated[str, option("FILE", "A graph spec, or the name of a built-in one.", "--graph")],
    model: Annotated[str, option("NAME", "See 'bnflow list'.", "--model")],
    data: Annotated[str | None, option("FILE", "A table with a column for each node, split 70/10/20.")] = None,
    valid: Annotated[str | None, option("FILE", "The validation rows.")] = None,
    test: Annotated[str | None, option("FILE", "The test rows; --data is then split 90/10.")] = None,
    rename: Rename = None,
    na: Na = None,
    columns: Header = None,
    adjacency: Adjacency = None,
    drop_edges: DropEdges = None,
    split_seed: Annotated[int | None, option("N", "Decides the split and simulated rows. Default: 0.")] = None,
    train_size: Annotated[
        str | None, option("N|2G", "Train on N rows, or twice the nodes; validate on at most half that.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Do not scale the columns.")] = False,
    latent: Annotated[list[str] | None, option("NAME", "Mark a node as latent. May be repeated.")] = None,
    types: Annotated[
        list[str] | None,
        option("NAME=KIND", "real, positive, integer, categorical or spiked. The name * means all others.", "--type"),
    ] = None,
    task: Annotated[str | None, option("density|inference", "Default: density.")] = None,
    budget: Annotated[str | None, option("small|large|N", "The most parameters: 5,000 (default), 15,000 or N.")] = None,
    blocks: Annotated[int | None, option("N", "Blocks, or steps. Default: as many as the budget allows.")] = None,
    width: Annotated[int | None, option("N", "Hidden units in each layer.")] = None,
    activation: Annotated[str | None, option("NAME", "lipmish, lipswish, tanh, elu or relu.")] = None,
    structure: Annotated[
        str | None, option("NAME", "true (default), full, empty, random, rewired, reduced or coupling.")
    ] = None,
    iw_samples: Annotated[int | None, option("K", "VAEs: importance samples in the objective. Default: 1.")] = None,
    dreg: Annotated[bool | None, typer.Option("--dreg", help="VAEs: doubly reparameterised gradients.")] = None,
    warmup: Annotated[
        str | None, option("WHICH", "VAEs: none, all (default for siren-*), select or NAME,NAME.")
    ] = None,
    own: Set = None,
    schedule: Annotated[str | None, option("cosine|plateau", "Default: cosine. plateau is the paper's.")] = None,
    epochs: Annotated[int | None, option("N", "The length of cosine, or a cap on plateau.")] = None,
    patience: Annotated[
        int | None, option("N", "Epochs without gain until plateau cuts the rate, or cosine stops.")
    ] = None,
    batch_size: Annotated[int | None, option("N", "Default: 100.")] = None,
    lr: Annotated[
        float | None, option("RATE", "The starting learning rate. Default: 0.01; for vae and vae-iaf-maf, 0.001.")
    ] = None,
    ramp: Annotated[
        int | None, option("N", "Raise the rate from 0 over the first N updates. Default: the model's own.")
    ] = None,
    tempering: Annotated[
        int | None, option("N", "Inference: soften the target over the first N updates. Default: 2,000.")
    ] = None,
    weight_decay: Annotated[float | None, option("X", "Adam's L2 penalty. Default: 0.")] = None,
    seed: Annotated[str, option("SEEDS", "3, or 0,2 or 0:4: a run for each. Default: 0.")] = "0",
    device: Device = "cpu",
    backend: Backend = None,
    results: Results = None,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Fit one model per seed, store each run, and print a row for each."""
    arguments = {
        name: value for name, value in locals().items() if name not in ("latent", "types", "own", "plugin", "style")
    }
    from bnflow_cli.api.training import train

    arguments["rename"] = pairs(rename, "--rename")
    table = train(**arguments, latent=latent or (), types=pairs(types, "--type"), options=pairs(own, "--set"))
    emit(table, style, SHOWN)
    raise typer.Exit(int((table["status"] != "ok").any()))
