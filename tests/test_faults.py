"""Kills, full disks, damage and odd names: no finished run is lost, and nothing from a file is run."""

import csv
import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnflow_cli
from bnflow_cli.cli.output import FAST_CSV_CELLS, emit
from bnflow_cli.cli.shared import Formats
from bnflow_cli.errors import InputError, RunFailed
from bnflow_cli.store import runs as store

# Runs the command, which signals itself at the nth call of a function. That needs no timing.
SIGNALLED = """
import os, pkgutil, signal, sys
from bnflow_cli.cli import main
where, nth, number, *sys.argv[1:] = sys.argv[1:]
owner, name = where.rsplit(".", 1)
original, calls = getattr(pkgutil.resolve_name(owner), name), []
def signalling(*arguments):
    calls.append(name)
    if len(calls) == int(nth):
        os.kill(os.getpid(), int(number))
    return original(*arguments)
setattr(pkgutil.resolve_name(owner), name, signalling)
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
TRAINING, SAVING = "bnflow_cli.training.update.Update.__call__", "os.fsync"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".draft-" not in str(path)}


@pytest.fixture
def finished():
    return Path(bnflow_cli.train("tree", "gaussian")["run"].item())


@pytest.mark.parametrize(
    ("model", "where", "number", "status"),
    [
        ("grf --backend reference", TRAINING, signal.SIGKILL, -signal.SIGKILL),
        ("grf --backend reference", TRAINING, signal.SIGINT, 130),
        ("gaussian --seed 1", SAVING, signal.SIGKILL, -signal.SIGKILL),
        ("gaussian --seed 0", SAVING, signal.SIGKILL, -signal.SIGKILL),  # over the finished run itself
    ],
)
def test_a_stopped_command_leaves_the_store_as_it_was(finished, model, where, number, status):
    before = contents(finished.parent)
    small = " --train-size 200" * (where == TRAINING)
    arguments = f"{where} 3 {number} train --graph tree --model {model}{small}".split()
    done = subprocess.run([sys.executable, "-c", SIGNALLED, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (status, "", False), done.stderr
    assert contents(finished.parent) == before
    assert bnflow_cli.report()[["status", "seeds"]].to_numpy().tolist() == [["ok", 1]]


def test_only_an_abandoned_draft_is_cleared_away(tmp_path):
    abandoned, in_use, users_own = (tmp_path / f".draft-{end}" for end in ("a" * 32, "b" * 32, "chapter"))
    for folder in (abandoned, in_use, users_own):
        folder.mkdir()
    for folder in (abandoned, users_own):
        os.utime(folder, (0, 0))
    store.check_room(tmp_path)
    assert set(tmp_path.iterdir()) == {in_use, users_own}


@pytest.mark.parametrize(("room", "error"), [(0, InputError), (3, RunFailed)])
def test_a_full_disk(finished, monkeypatch, room, error):
    before, left = contents(finished.parent), iter(range(room))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(error, match="No space left"):
        bnflow_cli.train("tree", "gaussian")
    assert (contents(finished.parent), list(finished.parent.iterdir())) == (before, [finished])


def test_an_unwritable_store_is_found_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr("bnflow_cli.fitting.fit_network", pytest.fail)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write there.*--results"):
        bnflow_cli.train("tree", "gaussian", results=tmp_path / "file")


def test_two_commands_share_a_store(shell):
    train = "bnflow train --graph tree --model gaussian --seed"
    shell(f"{train} 0:5 & {train} 3:8 && wait $!")
    assert bnflow_cli.report()[["status", "seeds"]].to_numpy().tolist() == [["ok", 9]]


def test_a_reader_never_meets_part_of_a_file_while_others_save(tmp_path):
    files = {name: name.encode() * 100_000 for name in "abc"}

    def save_and_read(number):
        run = store.Run(tmp_path / str(number // 8))
        run.attach(files)
        return {path.name: path.read_bytes() for path in run.folder.glob("[!.]*")} == files

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(save_and_read, range(64)))


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1}', b"\xff\0"])
@pytest.mark.parametrize("file", ["run.json", "metrics.csv"])
def test_a_damaged_run_is_named_and_the_others_are_reported(finished, caplog, file, content):
    bnflow_cli.train("tree", "gaussian", seed=1)
    (finished / file).write_bytes(content)
    assert bnflow_cli.report()[["status", "seeds"]].to_numpy().tolist() == [["ok", 1], ["damaged", 0]]
    assert f"{finished}: the run is damaged ({file}" in caplog.text


def test_a_newer_format_is_refused(finished):
    (finished / "run.json").write_text(json.dumps({"format": store.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=rf"has format {store.FORMAT_VERSION + 1}.*Upgrade"):
        bnflow_cli.sample(finished)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_file_can_run_code(finished, tmp_path):
    mark = tmp_path / "ran"
    np.save(tmp_path / "rows.npy", np.array([Touch(mark)]))
    with pytest.raises(InputError, match=r"rows\.npy"):
        bnflow_cli.score(finished, tmp_path / "rows.npy")
    (finished / "weights.safetensors").write_bytes(pickle.dumps(Touch(mark)))
    with pytest.raises(InputError, match="damaged"):
        bnflow_cli.sample(finished)
    for node in (f"!!python/object/apply:os.mkdir ['{mark}']", f"""{{dist: "normal(open('{mark}', 'w'), 1)"}}"""):
        (finished / "graph.yaml").write_text(f"nodes:\n  a: {node}\n")
        with pytest.raises(InputError, match=r"graph\.yaml"):
            bnflow_cli.sample(finished)
    assert not mark.exists()


NAMES = ["=1+1", "@a, b", 'say "hi"; ', "[red]x[/]", "<b>&", "two\nlines", "\x1b[2J", "größe_%$", "010", "NA"]


def test_names_and_levels_survive_the_trip_from_sample_to_score(shell, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(NAMES))), columns=NAMES)
    table["=1+1"] = ["=2+2", "-a", "b,c"] * 20
    run = bnflow_cli.train({"name": "../../up", "nodes": dict.fromkeys(NAMES)}, "grf-markov", data=table, epochs=1)
    assert Path(run["run"].item()).resolve().parent == tmp_path / "results" / "runs"
    scored = shell("bnflow sample latest --n 30 | tee rows.csv | bnflow score --data -").stdout
    expected = bnflow_cli.score(run, bnflow_cli.sample(run, 30))["log_prob"]
    assert pd.read_csv(io.StringIO(scored))["log_prob"].tolist() == pytest.approx(expected.tolist())
    cells = {cell for row in csv.reader(io.StringIO((tmp_path / "rows.csv").read_text())) for cell in row}
    assert {"'=1+1", "'=2+2", "'-a", "'@a, b"} < cells


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        (Formats.table, ["[red]x[/]", r"\x1b[2J", r"two\nlines"]),
        (Formats.markdown, [r"\[red\]x\[/\]", r"\<b\>\&"]),
        (Formats.latex, ["{[}red]x{[}/]", r"größe\_\%\$", r"\textbackslash{}x1b"]),
    ],
)
def test_a_name_stays_text_in_a_table(capfd, style, expected):
    emit(pd.DataFrame({"node": NAMES}), style)
    printed = capfd.readouterr().out
    assert [part for part in expected if part not in printed] == []


@pytest.mark.parametrize("rows", [4, FAST_CSV_CELLS // 4 * 4])
def test_csv_reads_back_exactly_from_either_writer(capfd, rows):
    generator = np.random.default_rng(0)
    few = {"=text": ["=1", "-2.5", 'a,"b"', None], "gaps": pd.array([1, None, 3, 4]), "flag": [True, False] * 2}
    table = pd.concat([pd.DataFrame(few)] * (rows // 4), ignore_index=True)
    table["x"] = generator.normal(size=rows) * 10.0 ** generator.integers(-200, 200, rows)
    table.loc[0, "x"] = np.nan
    emit([table, table], Formats.csv)
    lines = list(csv.reader(io.StringIO(capfd.readouterr().out)))
    assert [line[:3] for line in lines[:5]] == [
        ["'=text", "gaps", "flag"],
        ["'=1", "1", "True"],
        ["-2.5", "", "False"],
        ['a,"b"', "3", "True"],
        ["", "4", "False"],
    ]
    assert [line[3] and float(line[3]) for line in lines[1:]] == ["", *table["x"][1:]] * 2


def test_a_closed_pipe_is_silent_and_a_full_output_is_not(shell):
    assert not shell("PYTHONUNBUFFERED=1 bnflow graph ecoli --simulate 5000 | head -1", status=141).stderr
    if Path("/dev/full").exists():
        assert "No space left" in shell("bnflow list > /dev/full", status=1).stderr


@pytest.mark.parametrize(("line", "message"), [("trian", "Did you mean 'train'"), ("train --grph x", "--graph")])
def test_a_slip_on_the_command_line_gets_one_line(shell, line, message):
    (said,) = shell(f"bnflow {line}", status=2).stderr.splitlines()
    assert message in said


def test_a_run_reads_later_tables_as_it_read_its_own(shell, tmp_path):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    rows[0, 2] = -999
    np.savetxt(tmp_path / "rows.txt", rows)
    (tmp_path / "g.csv").write_text("a,b\n0,1\n1,0\n")
    graph = "--graph g.csv --adjacency row-to-column --drop-edge b,a"
    reading = "--columns a,extra,old --rename old=b --na -999"
    trained = shell(f"cat rows.txt | bnflow train {graph} --model gaussian --data - {reading}")
    assert pd.read_csv(io.StringIO(trained.stdout))["n_dropped"].item() == 1
    scored = bnflow_cli.score("latest", bnflow_cli.Table(tmp_path / "rows.txt", rename={"old": "b"}))
    assert scored["log_prob"].between(-10, 0).all()  # which it would not be with -999 as a value
