"""The graph and the rows of each point of a grid."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bnflow_cli.data.reading.sources import Table
from bnflow_cli.discovery.table import header_names
from bnflow_cli.errors import InputError
from bnflow_cli.graph.dag import Dag, Edge
from bnflow_cli.graph.inputs import as_spec
from bnflow_cli.graph.spec import Spec
from bnflow_cli.options import spell
from bnflow_cli.sweeps.grid import Cell
from bnflow_cli.sweeps.keys import READING
from bnflow_cli.training.dataset import Dataset, prepare
from bnflow_cli.training.settings import Settings

STRUCTURES_WITHOUT_GRAPH = ("full", "coupling", "empty", "learned")


@dataclass(frozen=True)
class Reading:
    """The keys that say which graph and which tables to read, and how."""

    graph: str | None = None
    data: str | None = None
    valid: str | None = None
    test: str | None = None
    adjacency: str | None = None
    latent: Sequence[str] = ()
    na: Sequence[str] = ()
    drop_edge: Sequence[str | Edge] = ()
    columns: str | None = None
    type: Mapping[str, str] | None = None
    rename: Mapping[str, str] | None = None

    @classmethod
    def of(cls, cell: Cell) -> "Reading":
        """Take these keys from a point of the grid."""
        return cls(**{key: value for key, value in cell.options.items() if key in READING})

    def spec(self) -> Spec:
        """Read the graph. If there is none, the table's columns are the nodes."""
        if self.graph:
            spec = as_spec(self.graph, self.adjacency, self.drop_edge)
        else:
            table = Table.of(str(self.data), self.rename, self.na, self.columns)
            nodes = Dag(dict.fromkeys(header_names(table, ()), ()))
            spec = Spec(table.path.stem if table.path else "table", None, nodes)
        return spec.with_overrides(self.latent, self.type, self.na, self.columns)


class Datasets:
    """Runs that read the same rows in the same way share them."""

    def __init__(self, most_rows: int | None) -> None:
        self.most_rows = most_rows
        self.specs: dict[str, Spec] = {}
        self.datasets: dict[tuple[object, ...], Dataset] = {}

    def spec(self, reading: Reading, structure: str) -> Spec:
        """Return the graph of the runs that read so, and follow this structure."""
        if not (reading.graph or (reading.data and structure in STRUCTURES_WITHOUT_GRAPH)):
            how = spell("options", {"graph": "FILE"})
            raise InputError(f"there is no graph. Add a line such as 'graph: ecoli', or give {how}.")
        key = repr(reading)
        if key not in self.specs:
            self.specs[key] = reading.spec()
        return self.specs[key]

    def rows(self, spec: Spec, reading: Reading, settings: Settings) -> Dataset:
        """Return the rows of a run, split and encoded."""
        entry = settings.entry
        splitting = (settings.train_size, settings.split_seed, settings.all_rows)
        encoding = (settings.task, settings.raw, entry.latent, entry.mixed, entry.infers_positive)
        key = (repr(reading), splitting, encoding)
        if key not in self.datasets:
            data = prepare(spec, settings, reading.data, reading.valid, reading.test, reading.rename, self.most_rows)
            self.datasets[key] = data
            inferred = data.columns.describe()
            if inferred:
                logging.getLogger("bnflow").info("%s, for %s: %s", spec.name, entry.name, inferred)
        return self.datasets[key]
