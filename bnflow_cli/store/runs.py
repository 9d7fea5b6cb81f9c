"""Run folders on disk. docs/runs.md gives the format. Nothing here imports torch."""

import csv
import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bnflow_cli.errors import InputError, RunFailed

FORMAT = 1
_PROBE_BYTES = 2**20  # about a run's size
_ABANDONED_AFTER = 24 * 3600  # seconds
_NO_FIGURES = {"cli", "api", "benchmarks", "reports", "sweeps"}  # folders of source that cannot change a run
PathLike = str | os.PathLike[str]


def runs_folder(results: PathLike | None = None) -> Path:
    return Path(results or os.environ.get("BNFLOW_RESULTS") or "results") / "runs"


@cache
def code_version() -> str:
    """A hash of the source that decides a run's figures."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        if _NO_FIGURES.isdisjoint(path.relative_to(package).parts):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def run_name(graph: str, model: str, seed: int, identity: Any) -> str:
    """Readable, and safe in a path whatever the names are."""
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
    safe = (re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:40] or "unnamed" for name in (graph, model))
    return "-".join([*safe, f"seed{seed}", digest])


@contextmanager
def _draft(parent: Path, files: Mapping[str, bytes]) -> Iterator[Path]:
    """The files, complete on disk in a hidden folder from which they can be renamed."""
    draft = parent / f".draft-{uuid.uuid4().hex}"
    try:
        draft.mkdir(parents=True)
        for name, content in files.items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def check_writable(folder: Path) -> None:
    """Before training: is there room for a run? Drafts that a killed process left are cleared away first."""
    try:
        for draft in folder.glob(".draft-*"):
            with suppress(FileNotFoundError):  # another command has just finished with it
                if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                    shutil.rmtree(draft, ignore_errors=True)
        with _draft(folder, {"probe": os.urandom(_PROBE_BYTES)}):
            pass
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror}). Choose another folder with --results."
        ) from None


def save(folder: Path, files: Mapping[str, bytes]) -> None:
    """A new folder appears by one rename. In one that exists, each file is replaced whole and the others stay."""
    try:
        with _draft(folder.parent, files) as draft:
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
                for name in files:
                    (draft / name).replace(folder / name)
    except OSError as error:
        raise RunFailed(f"{folder}: could not save ({error.strerror}).") from None


@dataclass(frozen=True)
class Run:
    folder: Path

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Whatever goes wrong while a file is read or used is reported as damage to it."""
        try:
            yield self.folder / name
        except InputError:
            raise
        except Exception as error:
            cause = (
                error.strerror if isinstance(error, OSError) and error.strerror else f"{type(error).__name__}: {error}"
            )
            raise InputError(f"{self.folder}: the run is damaged ({name}: {cause:.120}).") from None

    @cached_property
    def record(self) -> dict[str, Any]:
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: no such run folder.")
        with self.reading("run.json") as path:
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT:
                raise InputError(
                    f"{self.folder}: the run has format {record['format']}, and this bnflow reads up to "
                    f"format {FORMAT}. Upgrade bnflow."
                )
            return {key: record[key] for key in ("created", "code", "data_id", "graph_id", "settings")} | record

    def table(self, name: str) -> list[dict[str, str]]:
        with self.reading(name) as path, path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file, strict=True))

    @cached_property
    def metrics(self) -> dict[str, str]:
        with self.reading("metrics.csv"):
            (row,) = self.table("metrics.csv")
            if None in row.values() or row["status"] not in ("ok", "failed"):
                raise ValueError("the row is cut short")
            return row

    def require_ok(self) -> "Run":
        if self.record.get("error"):
            raise RunFailed(f"{self.folder}: this run failed: {self.record['error']}")
        return self


def all_runs(results: PathLike | None = None) -> list[Run]:
    folder = runs_folder(results)
    found = [Run(path) for path in sorted(folder.glob("[!.]*")) if path.is_dir()]
    if not found:
        raise InputError(f"{folder}: there are no runs. Make one with bnflow train.")
    return found


def latest_run(results: PathLike | None = None) -> Run:
    def created(run: Run) -> float:
        # A damaged run still counts, so that an older one is never served in its place.
        try:
            return float(run.record["created"])
        except InputError:
            return run.folder.stat().st_mtime

    return max(all_runs(results), key=created)


def find_run(name: PathLike, results: PathLike | None = None) -> Run:
    """A folder's path, the name of a folder in the store, or `latest`."""
    if name == "latest":
        return latest_run(results)
    stored = runs_folder(results) / name
    return Run(stored if not os.path.isdir(name) and os.path.isdir(stored) else Path(name))  # noqa: PTH112
