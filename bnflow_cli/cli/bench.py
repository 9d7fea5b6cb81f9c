"""`bnflow bench`: time the models."""

import typer

from bnflow_cli.cli import shared
from bnflow_cli.cli.keywords import keywords
from bnflow_cli.cli.output import emit
from bnflow_cli.cli.shared import Text, Texts, option

SHOWN = ("graph", "model", "operation", "rows", "contender", "ms", "ms_q25", "ms_q75", "ratio", "timed_rows")


def command(
    context: typer.Context,
    graph: Texts = option("Graph", "--graph GRAPH", "Time the models on this graph. Default: ecoli."),
    random: Texts = option("Graph", "--random NODES:EDGES", "Time them on a random network of this size."),
    seed: int = option("Graph", "--seed N", "The seed that draws the random networks.", default=0),
    data: Text = option("Graph", "--data FILE", "Take the rows from this table, if the graph has none."),
    model: str = option(
        "Model", "--model NAME,...", "The models to time: names from 'bnflow list', or all.", default="grf"
    ),
    task: Text = shared.TASK,
    options: Texts = shared.OPTIONS,
    operations: Text = option(
        "Timing",
        "--operations NAME,...",
        "What to time, out of update, score, invert, sample, do, counterfactual, given, learn and commands. "
        "Default: the first four.",
    ),
    rows: Text = option("Timing", "--rows N,...", "The batch sizes to time. Default: a small and a large one."),
    compiled: bool = option(
        "Timing", "--compiled", "Also time updates under torch.compile, which takes minutes.", default=False
    ),
    limit: float = option(
        "Timing", "--limit SECONDS", "A call that would take longer is timed on fewer rows, and scaled up.", default=5.0
    ),
    threads: int = option("Computing", "--threads N", "How many CPU threads each contender may use.", default=1),
    device: str = shared.DEVICE,
    plugin: Texts = shared.PLUGIN,
    style: shared.Style = shared.FORMAT,
) -> None:
    """Time the models beside plain torch and other libraries.

    The contenders take turns in one process. The column ratio is each one's time over bnflow's.

    Examples:
        # Time one training update.
        bnflow bench --graph tree --operations update --rows 100

        # Time two models on a random network of 44 nodes and 66 edges.
        bnflow bench --random 44:66 --model grf,gnf-a
    """
    from bnflow_cli.api.bench import bench_chunks

    emit(bench_chunks(**keywords(context)), style, SHOWN)
