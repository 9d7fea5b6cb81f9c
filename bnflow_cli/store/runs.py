"""Run folders on disk. docs/runs.md gives the format. Nothing here imports torch."""

import csv
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.files import PathLike, check_writable, write_files
from bnflow_cli.options import spell

FORMAT_VERSION = 2
USUAL_RUN_BYTES = 2**20
# The files that describe a model, and that it does not need in order to work.
ATTACHMENTS = ("history.csv", "report.safetensors", "latents.csv", "information.csv", "inversion-*.csv", "step-*.json")

Files = dict[str, bytes]


def runs_folder(results: PathLike | None = None) -> Path:
    """Return the folder in which runs are stored."""
    return Path(results or os.environ.get("BNFLOW_RESULTS") or "results") / "runs"


def check_room(folder: Path) -> None:
    """Refuse, before any training, a store that cannot take a run."""
    try:
        check_writable(str(folder), folder, USUAL_RUN_BYTES)
    except InputError as error:
        raise InputError(f"{error} Choose another folder with {spell('results')}.") from None


@dataclass(frozen=True)
class Run:
    """A folder that holds one fitted model, or the record of a fit that failed."""

    folder: Path

    @classmethod
    def temporary(cls, files: Mapping[str, bytes]) -> "Run":
        """Return a run of these files, whose folder goes when the run does."""
        run = cls(Path(tempfile.mkdtemp(prefix="bnflow-")))
        weakref.finalize(run, shutil.rmtree, run.folder, ignore_errors=True)
        run.attach(files)
        return run

    def attach(self, files: Mapping[str, bytes]) -> None:
        """Write files to the folder. Those that it has under other names stay."""
        write_files(self.folder, files)

    def replace(self, files: Mapping[str, bytes]) -> None:
        """Make the folder hold this run, and no study of an earlier one. Refuse a folder of other things."""
        if self.folder.is_dir() and any(self.folder.iterdir()):
            try:
                _ = self.record
            except InputError:
                raise InputError(
                    f"{self.folder}: the folder holds other files, which might be lost. Choose a new one."
                ) from None
        # The record goes first and comes last, so that a mixture of two models never opens.
        record_last = dict(sorted(files.items(), key=lambda item: item[0] == "run.json"))
        write_files(self.folder, record_last, outdated=["run.json", *self.attachment_names()])

    def attachment_names(self) -> list[str]:
        """Return the names of the files that the model does not need."""
        return [path.name for pattern in ATTACHMENTS for path in self.folder.glob(pattern)]

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yield a file's path. Whatever goes wrong while it is read or used is reported as damage to it."""
        try:
            yield self.folder / name
        except InputError:
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            raise InputError(f"{self.folder}: the run is damaged ({name}: {cause:.120}).") from None

    def read(self, name: str) -> bytes:
        """Return a file's content."""
        with self.reading(name) as path:
            return path.read_bytes()

    def table(self, name: str) -> list[dict[str, str]]:
        """Return the rows of a CSV file."""
        with self.reading(name) as path, path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file, strict=True))

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of run.json."""
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: no such run folder.")
        with self.reading("run.json") as path:
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{self.folder}: the run has format {record['format']}, and this bnflow reads up to "
                    f"format {FORMAT_VERSION}. Upgrade bnflow."
                )
            required = {key: record[key] for key in ("created", "code", "data_id", "graph_id", "settings")}
            return required | record

    @cached_property
    def metrics(self) -> dict[str, str]:
        """The row of metrics.csv, as text."""
        with self.reading("metrics.csv"):
            (row,) = self.table("metrics.csv")
            if None in row.values() or row["status"] not in ("ok", "failed"):
                raise ValueError("the row is cut short")
            return row

    def require_ok(self) -> None:
        """Refuse a run whose fit failed."""
        if self.record.get("error"):
            raise RunFailed(f"{self.folder}: this run failed: {self.record['error']}")


def all_runs(results: PathLike | None = None) -> list[Run]:
    """Return every run in the store."""
    folder = runs_folder(results)
    found = [Run(path) for path in sorted(folder.glob("[!.]*")) if path.is_dir()]
    if not found:
        raise InputError(f"{folder}: there are no runs. Make one with bnflow train.")
    return found


def latest_run(results: PathLike | None = None) -> Run:
    """Return the newest run. A damaged one still counts, so that an older one is never served in its place."""

    def created(run: Run) -> float:
        try:
            return float(run.record["created"])
        except InputError:
            return run.folder.stat().st_mtime

    return max(all_runs(results), key=created)


def find_run(name: PathLike, results: PathLike | None = None) -> Run:
    """Return the run that a folder's path, the name of a folder in the store, or "latest" stands for."""
    if name == "latest":
        return latest_run(results)
    stored = runs_folder(results) / name
    # Path.is_dir would raise on a name that is too long.
    return Run(stored if not os.path.isdir(name) and os.path.isdir(stored) else Path(name))  # noqa: PTH112
