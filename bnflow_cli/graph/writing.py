"""Graphs out: a spec, DOT, an edge list or a drawing, by the file's suffix."""

import itertools
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.graph.compare import Comparison
from bnflow_cli.graph.formats import dot, tabular
from bnflow_cli.graph.spec import Spec, dump_spec

SPECS, DOTS, DRAWINGS = (".yaml", ".yml"), (".dot", ".gv"), (".svg", ".png")

PathLike = str | os.PathLike[str]

log = logging.getLogger("bnflow")


def check_out(out: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or that is one of the command's `inputs`."""
    path = Path(out)
    if path.suffix.lower() not in (*SPECS, *DOTS, ".csv", *DRAWINGS):
        raise InputError(f"--out {out}: the file's name must end in .yaml, .dot, .csv, .svg or .png.")
    try:
        if path.is_dir():
            raise InputError(f"--out {out}: that is a folder.")
        if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
            raise InputError(f"--out {out}: that file is an input, and would be lost. Choose another name.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}.") from None


def write_graph(
    spec: Spec, out: PathLike, inputs: Iterable[PathLike] = (), comparison: Comparison | None = None
) -> None:
    """The file appears whole or not at all. Other text that it held is kept beside it, as FILE.bak, .bak1..."""
    check_out(out, [*inputs, *([spec.data] if spec.data else [])])
    path, suffix = Path(out).resolve(), Path(out).suffix.lower()
    content = _content(spec, suffix, path.parent, comparison)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        if suffix not in DRAWINGS and path.exists() and path.read_bytes() != content:
            backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
            backup = next(free for free in backups if not free.exists())
            shutil.copy(path, backup)
            log.info("The earlier %s is now %s.", out, backup.name)
        draft.replace(path)
    except OSError as error:
        raise RunFailed(f"--out {out}: could not write ({error.strerror}).") from None
    finally:
        draft.unlink(missing_ok=True)


def _content(spec: Spec, suffix: str, folder: Path, comparison: Comparison | None) -> bytes:
    if suffix in DRAWINGS:
        return dot.draw(spec.dag, comparison, suffix[1:])
    if comparison and suffix not in DOTS:
        raise InputError("--out with --compare draws the differences: the name must end in .svg, .png or .dot.")
    if suffix in SPECS:
        # A table beside the spec is named relatively, so that the two can move together.
        if spec.data:
            data = spec.data.resolve()
            spec = replace(spec, data=data.relative_to(folder) if data.is_relative_to(folder) else data)
        return dump_spec(spec).encode()
    if not comparison and (spec.types or spec.distributions):
        log.warning("A %s file keeps nodes, edges and latent marks, but not types or distributions.", suffix)
    return (dot.write_dot(spec.dag, comparison) if suffix in DOTS else tabular.write_edge_list(spec.dag)).encode()
