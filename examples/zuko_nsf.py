"""zuko's neural spline flow on the graph, with grf-plus's preprocessing: the peer in docs/results.md.

bnflow train --plugin examples/zuko_nsf.py --graph ecoli --model zuko-nsf
"""

from bnflow_cli import Model, Option, register

register(
    Model(
        "zuko-nsf",
        "zuko's NSF, with its default sizes",
        "bnflow_cli.benchmarks.peers:nsf",
        reach="all",  # zuko gives the log-determinant whole, not node by node
        options={
            "blocks": Option(3, "transforms"),
            "width": Option(64, "hidden units in each layer"),
            "hidden_layers": Option(2, "hidden layers"),
            "bins": Option(8, "the spline's bins"),
        },
        infers_positive=True,
    )
)
