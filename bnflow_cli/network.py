"""A fitted model in memory, and its form in a run folder."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import pandas as pd
import safetensors.torch
import torch

from bnflow_cli.causal.clauses import Clauses
from bnflow_cli.causal.mechanisms import Mechanisms
from bnflow_cli.causal.query import Question, answer
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.frames import on_callers_index
from bnflow_cli.data.reading.sources import Source, Table
from bnflow_cli.data.tables import read_chunks
from bnflow_cli.files import PathLike
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec, dump_spec, load_spec
from bnflow_cli.models.devices import find_device
from bnflow_cli.models.entry import Options
from bnflow_cli.models.randomness import new_generator, seeded
from bnflow_cli.options import Names, as_names, check_number, check_seed, spell
from bnflow_cli.store.identity import HASHES, record_files
from bnflow_cli.store.metrics import Metrics, read_metrics
from bnflow_cli.store.migrations import lacks_weight, stored_columns
from bnflow_cli.store.runs import Files, Run
from bnflow_cli.studies.sample import draw_rows
from bnflow_cli.studies.score import Scorer
from bnflow_cli.training.capabilities import with_mechanisms
from bnflow_cli.training.objectives.base import Objective
from bnflow_cli.training.objectives.density import Density, FactorisedDensity, Roots
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.tasks import build_objective

log = logging.getLogger("bnflow")

SAMPLED_CELLS_AT_ONCE = 2_000_000


@dataclass(eq=False, repr=False)
class Network:
    """A fitted model of a Bayesian network. `fit` makes one, and `load` reads one from a run.

    It takes and gives tables in the data's own units, and every function that takes runs takes it too.

    Attributes:
        spec: The graph as it was given, with its `dag`.
        settings: What was asked of the fit.
        structure: The graph that the model follows, which differs from the spec's if a variant was asked for.
        columns: The kind and scaling of each column.
        objective: The torch module, which works in the model's units. A flow is its `flow`.
        options: The model's own options, with the sizes that it chose.
        test_rows: Some test rows in the model's units, or training rows if none were held out.
        hashes: What identifies the code, the graph and the data.
        metrics: The figures that `train` reports.
        attachments: The learning curve and the studies, as the files that a run stores.
        error: Why the fit failed, if it did.

    Example:
        >>> bn.fit("tree", model="gaussian")
        <Network: gaussian on 'tree', 7 nodes, 8 edges, 15,000 rows>
    """

    spec: Spec
    settings: Settings
    structure: Dag
    columns: Columns
    objective: Objective
    options: Options
    test_rows: torch.Tensor
    hashes: Mapping[str, str]
    metrics: Metrics
    attachments: Files = field(default_factory=dict)
    error: str | None = None

    def __repr__(self) -> str:
        size = f"{len(self.structure.nodes)} nodes, {len(self.structure.edges)} edges"
        return f"<Network: {self.settings.model} on {self.spec.name!r}, {size}, {self.metrics['n_train']:,} rows>"

    def read(self, data: Source, keep: Names = ()) -> Iterator[pd.DataFrame]:
        """Read the model's columns, and those in `keep`, from a table, a bounded number of rows at a time."""
        chunks = read_chunks(Table.for_spec(data, self.spec), self.columns.names, as_names(keep), self.columns.text)
        return map(self.columns.with_known_words, chunks)

    def log_prob(self, data: Source) -> pd.Series:
        """Return each row's log-density, in nats and the data's own units.

        Args:
            data: A DataFrame, an array, a file's path or a `Table`, with a column for each node that was fitted.

        Returns:
            A value for each row, on a DataFrame's own index. A row with missing values counts by its known
            ones, and one that the model cannot give gets minus infinity.

        Example:
            >>> rows = bn.simulate("tree", 2).set_axis(["first", "second"])
            >>> list(bn.fit("tree", model="gaussian").log_prob(rows).index)
            ['first', 'second']
        """
        scorer = Scorer(self.objective, self.columns)
        parts = [pd.DataFrame(scorer.log_probs(table), table.index, ["log_prob"]) for table in self.read(data)]
        scorer.warn()
        return on_callers_index(parts, data)["log_prob"]

    def sample_chunks(self, n: int, seed: int = 0) -> Iterator[pd.DataFrame]:
        """Yield the rows of `sample`, a bounded number at a time."""
        n = check_number(spell("n"), n)
        generator = new_generator(check_seed(seed), self.objective.device)
        size = max(1, SAMPLED_CELLS_AT_ONCE // len(self.columns.names))
        for first in range(0, n, size):
            yield draw_rows(self.objective, self.columns, self.spec.dag.latents, min(size, n - first), generator)

    def sample(self, n: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Draw new rows.

        Args:
            n: The number of rows.
            seed: The same seed gives the same rows.

        Returns:
            A column for each node that was fitted, in the data's units.

        Example:
            >>> bn.fit("tree", model="gaussian").sample(5).shape
            (5, 7)
        """
        return pd.concat(self.sample_chunks(n, seed), ignore_index=True)

    def query(
        self,
        *,
        do: Clauses = (),
        given: Clauses = (),
        versus: Clauses = (),
        counterfactual: Source | None = None,
        impute: Source | None = None,
        keep: Names = (),
        draws: bool = False,
        n: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Answer a what-if question. The model must factorise, as grf-markov and gaussian do.

        Args:
            do: The intervention, as `{node: value}` or a text such as "dose=2". Several values for a node, such as
                an array or "dose=0:10:1", give an answer for each.
            given: The evidence, which applies after the intervention: `{node: value}`, or texts such as "age>50".
            versus: The baseline with which `do` is compared, written as `do` is.
            counterfactual: A table. The answer is what its rows would have been under `do`.
            impute: A table. The answer is its rows with their missing values filled in.
            keep: Further columns of that table to carry through.
            draws: Return the draws themselves, and not their summary.
            n: The number of draws. By default it is 20,000; to impute, 1,000 for each row, or 20 with `draws`; and
                for a counterfactual that has a spread, 200 for each row.
            seed: The same seed gives the same draws.

        Returns:
            A row for each level of a node, and one for its mean and spread. An answer about a table has
            that table's rows, on a DataFrame's own index.

        Example:
            >>> import numpy as np
            >>> nodes = {"dose": {"dist": "normal(1, 1)"}, "response": {"dist": "normal(2 * dose, 1)"}}
            >>> answer = bn.fit({"nodes": nodes}, model="gaussian").query(do={"dose": np.linspace(1, 3, 3)})
            >>> answer.query("node == 'response'")["mean"].round().tolist()
            [2.0, 4.0, 6.0]
        """
        question = Question(do, given, versus, counterfactual, impute, keep, draws, n, seed)
        return answer(self.mechanisms(), self.spec, question)

    def mechanisms(self) -> Mechanisms:
        """Return the model as queries see it."""
        density = with_mechanisms(self.objective.eval(), self.settings.entry)
        if self.settings.structure != "true":
            log.warning(
                "This run follows the %s structure, so its interventions are not your graph's.", self.settings.structure
            )
        return Mechanisms(density.conditionals, density.drawable, self.structure, density.device)

    def attach(self, files: Mapping[str, bytes]) -> None:
        """Keep the files of a study, to be saved with the model."""
        self.attachments |= files

    def files(self) -> Files:
        """Return the files of the model's run."""
        model = {
            "graph.yaml": dump_spec(self.spec, include_data=False).encode(),
            "weights.safetensors": _weights_file(self.objective),
            "test_rows.safetensors": safetensors.torch.save({"rows": self.test_rows.contiguous()}),
        }
        record = {**self.hashes, "options": self.options, "structure": self.structure.parents, **self.columns.to_dict()}
        if isinstance(self.objective, Density) and self.objective.roots:
            model["roots.safetensors"] = _weights_file(self.objective.roots.density)
            record["roots"] = self.objective.roots.record
        return model | self.attachments | record_files(self.settings, self.metrics, self.error, record)

    def save(self, folder: PathLike) -> Path:
        """Store the model as a run, which `load` and every command can open.

        The run holds up to 5,000 of the table's rows, so treat it as you would the table.

        Args:
            folder: A new or empty folder, or one that holds a run, which is then replaced.

        Returns:
            The folder.

        Example:
            >>> bn.load(bn.fit("tree", model="gaussian").save("tree-model"))
            <Network: gaussian on 'tree', 7 nodes, 8 edges, 15,000 rows>
        """
        Run(Path(folder)).replace(self.files())
        return Path(folder)

    @classmethod
    def from_run(cls, run: Run, device: str | None = None, backend: str | None = None) -> "Network":
        """Read a run, onto the CPU and the back end that it was trained on unless others are named."""
        run.require_ok()
        target = find_device(device or "cpu")
        record = run.record
        spec = load_spec(run.folder / "graph.yaml")
        with run.reading("test_rows.safetensors") as path:
            test_rows = safetensors.torch.load(path.read_bytes())["rows"]
        with run.reading("run.json"), seeded(0):
            settings = Settings.from_dict(record["settings"])
            if record["plugin"] != settings.entry.source_id():
                log.warning("%s: the model's file has changed since this run was trained.", run.folder)
            structure = Dag(record["structure"], spec.dag.latent)
            columns = stored_columns(run)
            objective, options = build_objective(_sized(settings, record["options"], backend), spec, structure, columns)
            roots = record.get("roots") and _untrained_roots(record["roots"], spec, columns, backend)
        _load_weights(objective, run, "weights.safetensors")
        if roots and isinstance(objective, Density):
            _load_weights(roots.density.to(target), run, "roots.safetensors")
            objective.roots = roots
        hashes = {name: record[name] for name in HASHES if name in record}
        attachments = {name: run.read(name) for name in run.attachment_names()}
        metrics = read_metrics(run)
        return cls(
            spec, settings, structure, columns, objective.to(target), options, test_rows, hashes, metrics, attachments
        )


def _weights_file(objective: Objective) -> bytes:
    # Cloning parts the parameters from the one vector that training made them views of.
    weights = {name: value.cpu().clone().contiguous() for name, value in objective.state_dict().items()}
    return safetensors.torch.save(weights)


def _load_weights(objective: Objective, run: Run, file: str) -> None:
    newer = {name: value for name, value in objective.state_dict().items() if lacks_weight(run, name)}
    with run.reading(file) as path:
        objective.eval().load_state_dict(newer | safetensors.torch.load(path.read_bytes()))


def _sized(settings: Settings, options: Options, backend: str | None) -> Settings:
    """Return the settings with the sizes that a stored model chose."""
    stored = {name: value for name, value in options.items() if value is not None}
    trained_on = stored.pop("backend")
    return replace(settings, options=settings.entry.resolve(stored, backend or trained_on))


def _untrained_roots(record: dict[str, Any], spec: Spec, columns: Columns, backend: str | None) -> Roots:
    links = Dag(record["structure"])
    settings = _sized(Settings(record["model"]), record["options"], backend)
    density, _ = build_objective(settings, spec, links, columns.only(links.nodes))
    return Roots(cast(FactorisedDensity, density), list(map(columns.names.index, links.nodes)), record)
