from typing import Annotated, Any

import typer

from bnflow_cli.cli.options import Device, Format, Plugins, Set, pairs
from bnflow_cli.cli.output import emit

NAME = "bench"


def command(
    graph: Annotated[str, typer.Option(metavar="FILE", help="A graph spec, or the name of a built-in one.")] = "ecoli",
    model: Annotated[str, typer.Option(metavar="NAME", help="See 'bnflow list'.")] = "grf",
    data: Annotated[str | None, typer.Option(metavar="FILE", help="Rows, if the graph has none.")] = None,
    task: Annotated[str, typer.Option(metavar="density|inference", help="What the model is for.")] = "density",
    own: Set = None,
    operations: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="Of update, score, invert and sample.")
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="N,...", help="Batch sizes. Default: a small and a large one.")
    ] = None,
    compiled: Annotated[
        bool, typer.Option("--compiled", help="Also time updates under torch.compile; takes minutes.")
    ] = False,
    device: Device = "cpu",
    threads: Annotated[int, typer.Option(metavar="N", help="CPU threads, for every contender.")] = 1,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Time a model beside its baselines and peers, in one process."""
    from bnflow_cli.api.speed import bench

    chosen: dict[str, Any] = {
        "task": task,
        "operations": operations,
        "rows": rows,
        "compiled": compiled,
        "device": device,
        "threads": threads,
    }
    table = bench(graph, model, data=data, options=pairs(own, "--set"), **chosen)
    emit(table, style, ("operation", "rows", "contender", "ms", "ms_q25", "ms_q75", "ratio"))
