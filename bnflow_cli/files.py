"""Writing files so that each appears whole or not at all."""

import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from bnflow_cli.errors import InputError, RunFailed

PathLike = str | os.PathLike[str]
ABANDONED_AFTER_SECONDS = 24 * 3600


def _clear_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(".draft-" + "[0-9a-f]" * 32):
        with suppress(FileNotFoundError):  # another command has just finished with it
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _draft(parent: Path, files: Mapping[str, bytes]) -> Iterator[Path]:
    """Put the files on disk in a hidden folder, from which they can be renamed."""
    _clear_abandoned_drafts(parent)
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


def write_files(folder: Path, files: Mapping[str, bytes], outdated: Iterable[str] = ()) -> None:
    """Write files to a folder, in their order. A new folder appears by one rename.

    In an old one the other files stay, but for those in `outdated`. They go once the new ones are safely on disk.
    """
    try:
        with _draft(folder if folder.is_dir() else folder.parent, files) as draft:
            if draft.parent != folder:
                with suppress(OSError):  # another process has just made the folder
                    draft.rename(folder)
                    return
            for name in outdated:
                (folder / name).unlink(missing_ok=True)
            for name in files:
                (draft / name).replace(folder / name)
    except OSError as error:
        place = folder / next(iter(files)) if len(files) == 1 else folder
        raise RunFailed(f"{place}: could not save ({error.strerror}).") from None


def check_writable(label: str, folder: Path, size: int = 0) -> None:
    """Refuse, before any long work, a folder with no room for `size` bytes."""
    try:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        with _draft(existing, {"probe": os.urandom(size)}):
            pass
    except OSError as error:
        raise InputError(f"{label}: cannot write there ({error.strerror}).") from None
