"""Learning the graph of a fit from its own rows."""

from bnflow_cli.discovery.edges import as_dag, known_edges
from bnflow_cli.discovery.methods import FEWEST_ROWS, MAX_PARENTS, METHODS, MOST_COLUMNS, NORMALIZERS, usual_penalty
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag
from bnflow_cli.training.dataset import Dataset
from bnflow_cli.training.settings import Learning


def learn_structure(data: Dataset, how: Learning, seed: int) -> Dag:
    """Learn from the training and validation rows. A category counts by its level's number."""
    from bnflow_cli.discovery.learner import Learner

    names, encoded = data.columns.names, {part: own.rows for part, own in data.parts.items()}
    tables = (getattr(data.splits, part)[list(names)].dropna() for part in ("train", "valid"))
    numbers = {c.name: {level: k for k, level in enumerate(c.levels)} for c in data.columns.columns if c.text}
    train, valid = (
        table.assign(**{name: table[name].map(own) for name, own in numbers.items()}).to_numpy(float)
        for table in tables
    )
    if len(train) + len(valid) < FEWEST_ROWS or not 2 <= len(names) <= MOST_COLUMNS:
        raise InputError(f"learn takes 2 to {MOST_COLUMNS} columns, and at least {FEWEST_ROWS} whole rows.")
    learner = Learner(names, known_edges(names, (), (), ()), train, valid, encoded, data.columns.cell_widths)
    penalty = getattr(how, METHODS[how.learn][0])
    penalty = usual_penalty(how.learn, len(train) + len(valid), len(names)) if penalty is None else penalty
    options = how.learn, penalty, how.normalizer or NORMALIZERS[0], how.max_parents or MAX_PARENTS, how.effort
    return Dag(as_dag(names, learner.edges(seed, *options)).parents, data.spec.dag.latent)
