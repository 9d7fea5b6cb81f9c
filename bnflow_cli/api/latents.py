"""`latents`: what a model infers of its latent nodes."""

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_network, find_runs
from bnflow_cli.data.frames import beside, csv_bytes, on_callers_index
from bnflow_cli.data.reading.sources import Source
from bnflow_cli.errors import InputError
from bnflow_cli.files import PathLike
from bnflow_cli.options import Names, as_names, spell
from bnflow_cli.studies.latents import activity, information, posteriors
from bnflow_cli.training.capabilities import with_posterior


def latents(
    runs: Runs | None = "latest",
    *,
    data: Source | None = None,
    mi: bool = False,
    keep: Names = (),
    device: str | None = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Show how much each latent is used, or infer the latents of given rows.

    Args:
        runs: VAEs, or flows for inference: a `Network`, a run's folder or name, several of those, or a table of runs.
        data: A table, for whose rows the posterior means and sds are returned. With `mi`, the latents' true values.
        mi: Return the mutual information with the true latents, and keep it with the run.
        keep: Further columns of `data` to carry through.
        device: As for `load`.
        results: As for `load`.

    Returns:
        A row for each latent, for each row of `data` on a DataFrame's own index, or with `mi` for each pair of nodes.

    Example:
        >>> run = bn.train("tree", "vae", train_size=100, epochs=2)
        >>> list(bn.latents(run))
        ['run', 'node', 'activity', 'explained', 'inactive']
    """
    keep = as_names(keep)
    if keep and (mi or data is None):
        raise InputError(
            f"{spell('keep')} carries the columns of {spell('data')} through, and does not go with {spell('mi')}."
        )
    tables = []
    for label, run in find_runs(runs, results).items():
        network = as_network(run, device)
        model = with_posterior(network.objective, network.settings.entry)
        if mi:
            table = information(model, network.columns, network.spec, data)
            run.attach({"information.csv": csv_bytes(table)})
        elif data is None:
            table = activity(model, network.spec, network.test_rows)
        else:
            rows = pd.concat(network.read(data, keep))
            table = beside(rows[keep], posteriors(model, network.columns, network.spec.dag, rows))
        tables.append(beside({"run": label}, table))
    return on_callers_index(tables, None if mi else data)
