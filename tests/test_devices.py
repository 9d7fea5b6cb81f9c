"""Training on a GPU. Most of these run only with --device cuda."""

import pytest
import torch

import bnflow_cli
from bnflow_cli.errors import InputError
from bnflow_cli.training import loop, update


@pytest.fixture
def gpu(device):
    if device != "cuda":
        pytest.skip("needs --device cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(InputError, match=r"--device cuda: .* Use --device cpu"):
        bnflow_cli.train("tree", "grf", device="cuda")


@pytest.mark.parametrize("model", ["grf", "grf-markov", "gnf-a"])
@pytest.mark.parametrize("trained_on, loaded_on", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_loads_on_the_other_device(gpu, model, trained_on, loaded_on):
    rows = bnflow_cli.simulate("tree", 300, seed=5)
    run = bnflow_cli.train("tree", model, test=rows, epochs=3, device=trained_on)
    assert -bnflow_cli.score(run, rows, device=loaded_on)["log_prob"].mean() == pytest.approx(
        run.loc[0, "nll"], rel=1e-5
    )
    assert bnflow_cli.invert(run, method="exact", device=loaded_on)["converged"].tolist() == [100]


@pytest.mark.parametrize(
    "model, settings",
    [
        ("grf", {}),
        ("grf", {"task": "inference"}),
        ("grf-markov", {}),
        ("gnf-m", {}),
        ("gnf-s", {}),
        ("siren-plus", {"dreg": True, "iw_samples": 4}),
    ],
)
def test_updates_are_replayed_and_never_wait_for_the_gpu(gpu, model, settings, monkeypatch):
    steps = []

    def watched(plain):
        steps.append(step := update.for_device(plain))

        def call(batch, rate):
            torch.cuda.set_sync_debug_mode("error" if batch.values.shape in step.graphs else "default")
            try:
                step(batch, rate)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return call

    on_cpu = bnflow_cli.train("tree", model, epochs=50, train_size=1050, **settings)
    monkeypatch.setattr(loop, "for_device", watched)
    run = bnflow_cli.train("tree", model, epochs=50, train_size=1050, device="cuda", **settings)
    assert sorted(shape[0] for shape in steps[-1].graphs) == [50, 100]
    assert run.loc[0, "val_loss"] == pytest.approx(on_cpu.loc[0, "val_loss"], abs=0.5)


def test_queries_and_gaps_run_on_the_gpu(gpu):
    rows = bnflow_cli.simulate("tree", 1000).assign(
        side=lambda table: (table["z0"] > 0).map({True: "up", False: "down"})
    )
    rows.loc[::5, "z4"] = None
    graph = {"nodes": {"z0": {}, "side": {"parents": ["z0"]}, "z4": {"parents": ["z0", "side"]}}}
    run = bnflow_cli.train(graph, "grf-markov", data=rows, epochs=20, device="cuda")
    on_gpu, on_cpu = (bnflow_cli.query(run, given="z4>2", device=device) for device in ("cuda", "cpu"))
    assert on_gpu["mean"].tolist() == pytest.approx(on_cpu["mean"].tolist(), abs=0.05, nan_ok=True)
