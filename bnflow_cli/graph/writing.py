"""Writing a graph as a spec, DOT, an edge list or a drawing, by the file's suffix."""

import itertools
import logging
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.files import PathLike, write_files
from bnflow_cli.graph.compare import Comparison
from bnflow_cli.graph.formats import dot, tabular
from bnflow_cli.graph.spec import Spec, dump_spec
from bnflow_cli.options import spell

SPECS = (".yaml", ".yml")
DOTS = (".dot", ".gv")
DRAWINGS = (".svg", ".png")

log = logging.getLogger("bnflow")


def check_out(out: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or that is one of the command's `inputs`."""
    path = Path(out)
    label = spell("out", str(out))
    if path.suffix.lower() not in (*SPECS, *DOTS, ".csv", *DRAWINGS):
        raise InputError(f"{label}: the file's name must end in .yaml, .dot, .csv, .svg or .png.")
    try:
        if path.is_dir():
            raise InputError(f"{label}: that is a folder.")
        if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
            raise InputError(f"{label}: that file is an input, and would be lost. Choose another name.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}.") from None


def write_graph(
    spec: Spec, out: PathLike, inputs: Iterable[PathLike] = (), comparison: Comparison | None = None
) -> None:
    """Write the graph to `out`. Other text that the file held is kept beside it, as FILE.bak, FILE.bak1 and so on."""
    check_out(out, [*inputs, spec.data] if spec.data else inputs)
    path = Path(out).resolve()
    suffix = Path(out).suffix.lower()
    if suffix in DRAWINGS:
        content = dot.draw(spec.dag, comparison, suffix[1:])
    else:
        content = _text(spec, suffix, path.parent, comparison).encode()
        _back_up(path, content)
    write_files(path.parent, {path.name: content})


def _back_up(path: Path, new_content: bytes) -> None:
    try:
        if path.exists() and path.read_bytes() != new_content:
            backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
            backup = next(free for free in backups if not free.exists())
            shutil.copy(path, backup)
            log.info("The earlier %s is now %s.", path.name, backup.name)
    except OSError as error:
        raise RunFailed(f"{path}: could not keep a copy ({error.strerror}).") from None


def _text(spec: Spec, suffix: str, folder: Path, comparison: Comparison | None) -> str:
    if comparison and suffix not in DOTS:
        raise InputError(
            f"{spell('out')} with {spell('compare')} draws the differences: the name must end in .svg, .png or .dot."
        )
    if suffix in SPECS:
        # A table beside the spec is named relatively, so that the two can move together.
        if spec.data:
            data = spec.data.resolve()
            spec = replace(spec, data=data.relative_to(folder) if data.is_relative_to(folder) else data)
        return dump_spec(spec)
    if not comparison and (spec.types or spec.distributions):
        log.warning("A %s file keeps nodes, edges and latent marks, but not types or distributions.", suffix)
    return dot.write_dot(spec.dag, comparison) if suffix in DOTS else tabular.write_edge_list(spec.dag)
