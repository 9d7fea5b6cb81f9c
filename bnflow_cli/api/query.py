import logging
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from bnflow_cli.api.arguments import Runs, as_list, as_runs, as_table
from bnflow_cli.causal.clauses import Clauses, parse_clauses
from bnflow_cli.causal.queries import Network, settings_of
from bnflow_cli.data.frames import beside
from bnflow_cli.data.tables import Source, read_table
from bnflow_cli.errors import InputError
from bnflow_cli.models.flow import Factorised
from bnflow_cli.network import Trained
from bnflow_cli.progress import progress
from bnflow_cli.ranges import parse_seeds
from bnflow_cli.store.runs import PathLike
from bnflow_cli.training.density import Density

log = logging.getLogger("bnflow")
DRAWS, DRAWS_PER_ROW, IMPUTED_COPIES = 20_000, 1_000, 20
MOST_CELLS = 200_000_000


def _network(model: Trained, seed: int) -> Network:
    objective, settings = model.objective, model.settings
    if isinstance(objective, Density) and isinstance(objective.flow, Factorised):
        if settings.structure != "true":
            log.warning(
                "This run follows the %s structure, so its interventions are not your graph's.", settings.structure
            )
        return Network(objective.flow, model.structure, model.columns, model.device, seed)
    if not isinstance(objective, Density):
        reason = "it has latent nodes, and no density for each node given its parents"
    elif settings.entry.reach == "all":
        reason = "it does not use the graph"
    else:
        reason = "a node's term depends on all its ancestors, not only its parents, so the density does not factorise"
    raise InputError(
        f"this {settings.model} run cannot answer queries: {reason}. "
        "Train grf-markov, gaussian, or a GNF with --blocks 1."
    )


def _sampled(
    network: Network, do: Clauses, given: Clauses, versus: Clauses, draws: bool, n: int
) -> Iterator[pd.DataFrame]:
    settings = settings_of(parse_clauses(do, network.columns, "--do"), "--do")
    evidence = parse_clauses(given, network.columns, "--given")
    (baseline,) = settings_of(parse_clauses(versus, network.columns, "--versus"), "--versus")
    if unset := [name for name in baseline if name not in settings[0]]:
        raise InputError(f"--versus: {unset[0]!r} needs a --do to be compared with.")
    smallest = float(n)
    with progress("answering", len(settings)) as advance:
        for setting in settings:
            arms = [
                network.draws(arm, evidence, n) for arm in ([setting, setting | baseline] if baseline else [setting])
            ]
            smallest = min(smallest, *(size for _, size in arms))
            if baseline:
                answer = network.effect(arms, list(baseline), paired=not evidence)
            else:
                answer = arms[0][0] if draws else network.summary(*arms[0])
            yield answer if draws else beside({f"do_{name}": value for name, value in setting.items()}, answer)
            advance()
    log.info(
        "Effective sample size: %s. The spread is the model's own, and leaves out the uncertainty of the fit.",
        f"{smallest:,.0f}",
    )


def _check_combination(given: dict[str, Any]) -> None:
    excluded = {
        "counterfactual": ("impute", "given", "versus", "draws", "n"),
        "impute": ("do", "given", "versus"),
        "versus": ("draws",),
    }
    for option, others in excluded.items():
        if given[option] and (clash := [other for other in others if given[other]]):
            raise InputError(f"--{option} does not go with --{clash[0]}.")
    if given["counterfactual"] and not given["do"]:
        raise InputError("--counterfactual needs a --do: what should have been different?")
    if given["keep"] and not (given["counterfactual"] or given["impute"]):
        raise InputError("--keep carries a file's columns through, so it needs --counterfactual or --impute.")


def query(
    runs: Runs | None = "latest",
    *,
    do: Clauses = (),
    given: Clauses = (),
    versus: Clauses = (),
    counterfactual: Source | None = None,
    impute: Source | None = None,
    keep: str | Iterable[str] = (),
    draws: bool = False,
    n: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Ask each run what would happen: a row per node, or the draws, or the rows of `counterfactual` or `impute`.

    `do`, `given` and `versus` are texts such as "a=1.5", "a=0:10:1" and "b>2", lists of them, or dicts.
    """
    files = {"counterfactual": counterfactual is not None, "impute": impute is not None}
    _check_combination(files | {"do": do, "given": given, "versus": versus, "keep": keep, "draws": draws, "n": n})
    parse_seeds(seed)
    usual = DRAWS if impute is None else IMPUTED_COPIES if draws else DRAWS_PER_ROW
    answers = []
    for run in as_runs(runs, results):
        model = Trained.load(run, device)
        network, count = _network(model, seed), usual if n is None else n
        names, source = network.columns.names, impute if counterfactual is None else counterfactual
        source = None if source is None else as_table(source, model.spec)
        table = None if source is None else read_table(source, names, as_list(keep), text=network.columns.text)
        fewest, most = (
            1 if draws else 100,
            MOST_CELLS // (len(names) * (len(table) if draws and table is not None else 1)),
        )
        if not fewest <= count <= most:
            raise InputError(f"--n: expected {fewest} to {most:,} draws, not {count}.")
        if table is None:
            parts = list(_sampled(network, do, given, versus, draws, count))
        elif impute is None:
            settings = settings_of(parse_clauses(do, network.columns, "--do"), "--do")
            parts = [
                beside({"row": range(1, len(table) + 1)}, network.counterfactual(table, each)) for each in settings
            ]
        else:
            parts = [network.imputed_copies(table, count) if draws else network.impute(table, count)]
            log.info("The spread is the model's own, and leaves out the uncertainty of the fit.")
        answers += [beside({"run": str(run.folder)}, part) for part in parts]
    return pd.concat(answers, ignore_index=True)
