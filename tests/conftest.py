import os
import random
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        default="cpu",
        choices=["cpu", "cuda", "interpreter"],
        help="where the kernels and models run; 'interpreter' runs the CUDA kernels on the CPU",
    )
    parser.addoption("--plugin", action="append", default=[], help="a file that registers a model of your own")


def pytest_configure(config):
    import torch

    from bnflow_cli import load_plugin

    torch.set_num_threads(1)
    for path in config.getoption("--plugin"):
        load_plugin(path)
    if config.getoption("--device") == "interpreter":
        os.environ["TRITON_INTERPRET"] = "1"
        from bnflow_cli.kernels import fused
        from bnflow_cli.kernels.cuda import launch

        fused.launchers = lambda on_cuda: launch


@pytest.fixture(scope="session")
def interpreted(request):
    return request.config.getoption("--device") == "interpreter"


@pytest.fixture(scope="session")
def device(request):
    return "cuda" if request.config.getoption("--device") == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def own_results_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BNFLOW_RESULTS", str(tmp_path / "results"))


@pytest.fixture(autouse=True)
def messages_name_flags(monkeypatch):
    """Most tests call the library and check the message that a command would print."""
    from bnflow_cli.cli.flags import as_flag

    monkeypatch.setattr("bnflow_cli.options.spelling", as_flag)


@pytest.fixture
def shell(tmp_path):
    """Runs a command line with the installed `bnflow`, in an empty folder."""

    def run(line, status=0, **options):
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        options = options if "input" in options else {"stdin": subprocess.DEVNULL} | options
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line], cwd=tmp_path, env=env, capture_output=True, text=True, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


def random_wiring(size, edges, context=0, seed=0):
    """A random graph whose nodes are not numbered in topological order."""
    from bnflow_cli.models.wiring import Wiring

    generator = random.Random(seed)
    order = generator.sample(range(size), size)
    pairs = [(order[a], order[b]) for b in range(size) for a in range(b)]
    chosen = generator.sample(pairs, min(edges, len(pairs)))
    chosen += [(size + c, node) for c in range(context) for node in generator.sample(order, min(2, size))]
    return Wiring(tuple(tuple(sorted(p for p, child in chosen if child == i)) for i in range(size)), context)
