from typing import Annotated

import typer

from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Device, Format, Plugins, Set, option, pairs

NAME = "bench"
SHOWN = ("graph", "model", "operation", "rows", "contender", "ms", "ms_q25", "ms_q75", "ratio", "timed_rows")


def command(
    graph: Annotated[list[str] | None, option("FILE", "A graph. May be repeated. Default: ecoli.")] = None,
    random: Annotated[list[str] | None, option("NODES:EDGES", "A random network. May be repeated.")] = None,
    seed: Annotated[int, option("N", "Decides the random networks. Default: 0.")] = 0,
    model: Annotated[str, typer.Option(metavar="NAME,...|all", help="See 'bnflow list'.")] = "grf",
    data: Annotated[str | None, option("FILE", "Rows, if the graph has none.")] = None,
    task: Annotated[str, typer.Option(metavar="density|inference", help="What the model is for.")] = "density",
    own: Set = None,
    operations: Annotated[
        str | None,
        option("NAME,...", "Default: update,score,invert,sample. Also: do, counterfactual, given, learn, commands."),
    ] = None,
    rows: Annotated[str | None, option("N,...", "Batch sizes. Default: a small and a large one.")] = None,
    compiled: Annotated[
        bool, typer.Option("--compiled", help="Also time updates under torch.compile; takes minutes.")
    ] = False,
    limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="A slower call is timed on fewer rows, and scaled up.")
    ] = 5.0,
    device: Device = "cpu",
    threads: Annotated[int, typer.Option(metavar="N", help="CPU threads, for every contender.")] = 1,
    plugin: Plugins = None,
    style: Format = None,
) -> None:
    """Time models beside their baselines and peers, in one process."""
    arguments = {
        name: value for name, value in locals().items() if value is not None and name not in ("own", "plugin", "style")
    }
    from bnflow_cli.api.bench import bench_chunks

    emit(bench_chunks(**arguments, options=pairs(own, "--set")), style, SHOWN)
