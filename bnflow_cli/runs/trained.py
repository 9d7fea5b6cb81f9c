"""A model with all that ties it to the data's names and units, and its form in a run folder."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from bnflow_cli.analysis.collapse import activity
from bnflow_cli.data.columns import Columns
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec, dump_spec, load_spec
from bnflow_cli.runs.settings import Settings, check_device_name
from bnflow_cli.runs.store import Run
from bnflow_cli.training.inference import Inference
from bnflow_cli.training.loop import seeded
from bnflow_cli.training.objective import Objective
from bnflow_cli.training.tasks import build_objective
from bnflow_cli.training.variational import Variational

KEPT_TEST_ROWS = 5_000


def find_device(name: str) -> torch.device:
    check_device_name(name)
    device = torch.device(name)
    if device.type == "cuda":
        if not torch.cuda.is_available():
            cause = "no GPU was found" if torch.version.cuda else f"torch {torch.__version__} is built without CUDA"
            raise InputError(f"--device {name}: {cause}. Use --device cpu.")
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"--device {name}: the GPUs here are numbered 0 to {torch.cuda.device_count() - 1}.")
        if device.index is not None:
            torch.cuda.set_device(device)  # Triton launches on the current device
    return device


@dataclass
class Trained:
    spec: Spec
    settings: Settings
    structure: Dag  # the graph that the model follows
    options: dict[str, Any]  # with the sizes that the model chose
    columns: Columns
    objective: Objective
    test_rows: Tensor  # in the model's units

    @classmethod
    def untrained(
        cls,
        spec: Spec,
        settings: Settings,
        structure: Dag,
        options: dict[str, Any],
        columns: Columns,
        test_rows: Tensor,
    ) -> "Trained":
        objective = build_objective(
            settings.entry, settings.task, options, spec, structure, columns, settings.raw, settings.tempering
        )
        return cls(spec, settings, structure, options, columns, objective, test_rows[:KEPT_TEST_ROWS].float())

    @property
    def device(self) -> torch.device:
        return self.objective.trainable[0].device

    @property
    def variational(self) -> Variational:
        if not isinstance(self.objective, Variational):
            raise InputError(
                f"this {self.settings.model} run has no latents to infer. Train a VAE, such as siren-vae, "
                "or a flow with --task inference."
            )
        return self.objective

    @cached_property
    def activity(self) -> pd.DataFrame:
        with seeded(0, self.device):
            return activity(self.variational, self.test_rows, self.spec.dag.latents)

    def sample(self, count: int, generator: torch.Generator) -> pd.DataFrame:
        """New rows in the data's units."""
        if not (self.settings.entry.stray_tails and self.settings.task == "density"):
            return self._draw(count, generator)
        low, high = np.array([(column.low, column.high) for column in self.columns.columns]).T
        ranged = (high > low) & [not column.levels for column in self.columns.columns]
        kept, missing, redrawn = [], count, 0
        while missing:
            table = self._draw(missing, generator)
            stray = (np.abs(table.to_numpy(float) - (low + high) / 2) > 1.5 * (high - low))[:, ranged].any(1)
            kept.append(table[~stray])
            missing, redrawn = int(stray.sum()), redrawn + int(stray.sum())
            if redrawn > 100 + 10 * count:
                raise RunFailed("nearly all of the model's samples lie far outside the data. Train it for longer.")
        if redrawn > max(5, count / 100):
            logging.getLogger("bnflow").warning("%d samples lay far outside the data, and were drawn again.", redrawn)
        return pd.concat(kept, ignore_index=True)

    @torch.no_grad()
    def _draw(self, count: int, generator: torch.Generator) -> pd.DataFrame:
        objective, latents = self.objective, {}
        if isinstance(objective, Inference):
            z, values = objective.sample_jointly(count, generator)
            latents = dict(zip(self.spec.dag.latents, objective.latent_units(z).cpu().numpy().T, strict=True))
        else:
            values = objective.sample(count, generator)
        if not values.isfinite().all():
            raise RunFailed("the model gave a sample that is not finite. Train it again, with a lower --lr.")
        table = self.columns.decode(values.cpu().numpy())
        return table.assign(**latents).sort_index(axis="columns") if latents else table

    def record(self) -> dict[str, Any]:
        return {"options": self.options, "structure": self.structure.parents, **self.columns.to_dict()}

    def files(self) -> dict[str, bytes]:
        # Cloning parts the parameters from the one vector that training made them views of.
        weights = {name: value.cpu().clone().contiguous() for name, value in self.objective.state_dict().items()}
        return {
            "graph.yaml": dump_spec(self.spec, include_data=False).encode(),
            "weights.safetensors": safetensors.torch.save(weights),
            "test_rows.safetensors": safetensors.torch.save({"rows": self.test_rows.contiguous()}),
        }

    @classmethod
    def load(cls, run: Run, device: str = "cpu", backend: str | None = None) -> "Trained":
        """On the back end that it was trained on, unless another is named."""
        record, target = run.require_ok().record, find_device(device)
        spec = load_spec(run.folder / "graph.yaml")
        with run.reading("test_rows.safetensors") as path:
            test_rows = safetensors.torch.load(path.read_bytes())["rows"]
        with run.reading("run.json"), seeded(0, torch.device("cpu")):
            settings = Settings(**record["settings"])
            if record["plugin"] != settings.entry.source_id():
                logging.getLogger("bnflow").warning(
                    "%s: the model's file has changed since this run was trained.", run.folder
                )
            stored = {
                name: value for name, value in record["options"].items() if name != "backend" and value is not None
            }
            options = settings.entry.resolve(stored, backend or record["options"]["backend"])
            structure = Dag(record["structure"], spec.dag.latent)
            model = cls.untrained(spec, settings, structure, options, Columns.from_dict(record), test_rows)
        with run.reading("weights.safetensors") as path:
            model.objective.eval().load_state_dict(safetensors.torch.load(path.read_bytes()))
        model.objective.to(target)
        return model
