"""What can be checked of the CUDA kernels without a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bnflow_cli.graph.spec import builtin_names, load_spec
from bnflow_cli.kernels import fused
from bnflow_cli.kernels.layout import Layout, Unit
from bnflow_cli.kernels.roots import Iteration
from bnflow_cli.models.stack import graph_units
from bnflow_cli.models.wiring import Wiring

triton = pytest.importorskip("triton")
SM_90_SHARED_BYTES = 227 * 1024


def test_the_kernel_tests_pass_in_the_interpreter():
    tests = Path(__file__).with_name("test_kernels.py")
    command = [sys.executable, "-m", "pytest", "-q", "-x", str(tests), "--device", "interpreter"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]


@pytest.fixture
def compiled(monkeypatch):
    """Every launch compiles its kernel for an H100, and runs nothing."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import JITFunction, mangle_type

    from bnflow_cli.kernels.cuda import launch

    found = []

    def compile_only(kernel, *arguments, grid, warmup, num_warps, num_stages, **named):
        values = dict(zip(kernel.arg_names, arguments, strict=False)) | named
        constants = {p.name: values[p.name] for p in kernel.params if p.is_constexpr or values[p.name] is None}
        types = {name: "constexpr" if name in constants else mangle_type(values[name]) for name in kernel.arg_names}
        aligned = {(k,): [["tt.divisibility", 16]] for k, kind in enumerate(types.values()) if kind[0] == "*"}
        source = triton.compiler.ASTSource(kernel, types, constants, aligned)
        options = {"num_warps": num_warps, "num_stages": num_stages}
        found.append(triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options))

    monkeypatch.setattr(JITFunction, "run", compile_only)
    monkeypatch.setattr(fused, "launchers", lambda on_cuda: launch)
    return found


def launch_everything(layout, rows):
    t = layout.tables
    parameters, vectors = torch.zeros(10, t.length), torch.zeros(10, 2, t.size)
    x, context = torch.empty(rows, t.size), torch.empty(rows, layout.context)
    y, log_diag, pullback = fused.residual_stack_vjp(layout, parameters, vectors, vectors, x, context)
    pullback(y, log_diag)
    fused.residual_stack_vjp(layout, parameters, vectors, None, x, context, save=False)
    for iteration in (None, Iteration(5)):
        fused.residual_stack_inverse(layout, parameters, vectors, y, context, iteration)


def assert_all_fit(compiled):
    names = {"constrain", "constrain_backward", "forward", "backward", "iterate", "solve"}
    assert {kernel.metadata.name for kernel in compiled} == names
    assert all(kernel.asm["cubin"] and kernel.metadata.shared <= SM_90_SHARED_BYTES for kernel in compiled)


@pytest.mark.parametrize("graph", builtin_names())
def test_each_kernel_compiles_for_sm_90(graph, compiled):
    dag = load_spec(graph).dag
    wiring = Wiring.of(dag, dag.nodes)
    for rows in (100, 10_000, 40_000):
        launch_everything(Layout(wiring.generations, graph_units(wiring, 100)), rows)
    assert_all_fit(compiled)


@pytest.mark.parametrize(
    "layout",
    [
        Layout([[0]], [Unit((0, 1), (0,))], context=1, bound="diagonal", scaled=True),
        Layout([[0]], [Unit((1,), (0,))], context=1, activation="relu", bound="none"),
    ],
    ids=["scaled", "masked_mlp"],
)
def test_the_other_forms_compile_for_sm_90(layout, compiled):
    launch_everything(layout, 100)
    assert_all_fit(compiled)
