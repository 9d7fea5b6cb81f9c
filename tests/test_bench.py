import io
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

import bnflow_cli
from bnflow_cli.benchmarks import timing
from bnflow_cli.benchmarks.networks import random_network
from bnflow_cli.benchmarks.peers import peers, unmasked_parameters
from bnflow_cli.models.registry import MODELS
from bnflow_cli.models.wiring import Wiring

CPU = torch.device("cpu")


def test_each_contender_is_timed_at_what_it_offers(shell):
    line = "bnflow bench --random 6:7 --model gnf-a --set blocks=1 --operations update,do,given --rows 10"
    table = pd.read_csv(io.StringIO(shell(line).stdout))
    assert table.groupby("operation")["contender"].agg(list).to_dict() == {
        "update": ["bnflow", "eager", "zuko MAF", "causalflows MAF", "strnn MAF"],
        "do": ["bnflow", "eager", "causalflows MAF"],
        "given": ["bnflow", "eager"],
    }
    assert table.loc[2, "ratio"] == pytest.approx(table.loc[2, "ms"] / table.loc[0, "ms"])
    assert (table["ms_q25"] <= table["ms_q75"]).all() and (table["timed_rows"] == 10).all()


@pytest.mark.parametrize("model", ["grf", "gnf-s", "gnf-m", "sccnf"])
def test_a_peer_is_a_flow_on_the_same_graph_and_of_the_same_size(model):
    torch.manual_seed(0)
    wiring = Wiring(((2,), (), (1,)))
    ours, options = MODELS[model].build(wiring, MODELS[model].resolve({}))
    wanted = unmasked_parameters(ours)
    found = dict(peers(model, wiring, options, wanted))
    assert found
    for name, flow in found.items():
        assert unmasked_parameters(flow) == pytest.approx(wanted, rel=0.15), name
        x = torch.randn(1, 3)
        jacobian = torch.autograd.functional.jacobian(lambda row, flow=flow: flow.eval()(row)[0], x)[0, :, 0]
        assert jacobian[1, 0] == jacobian[1, 2] == jacobian[2, 0] == 0 and jacobian[0, 2] != 0, name
        y, log_diag = (own.detach() for own in flow(x))
        assert abs(log_diag.sum() - jacobian.slogdet().logabsdet) < 0.02, name
        torch.testing.assert_close(flow.inverse(y), x, atol=2e-3, rtol=0)


def test_a_slow_contender_is_scaled_only_from_where_it_is_linear(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def make(rows):
        def job():
            clock[0] += 0.05 + 1e-4 * rows

        return job

    entrant = timing.within_limit(make, 100_000, 0.3, CPU, False)
    figures = timing.race({"slow": entrant}, 100_000, CPU)["slow"]
    assert figures["timed_rows"] < 100_000 and figures["ms"] == pytest.approx(10_050, rel=0.1)
    assert timing.within_limit(make, 100_000, 20, CPU, False).rows == 100_000


def test_a_contender_that_runs_out_of_time_is_cut_short():
    def forever():
        with torch.no_grad():
            while True:
                torch.nn.functional.linear(torch.ones(1), torch.ones(1, 1))

    assert timing.within_limit(lambda rows: forever, 100, 0.001, CPU, False) is None
    assert torch.is_grad_enabled()


def test_random_networks_follow_their_seed():
    dag = random_network("20:150", 0).dag
    assert (len(dag.nodes), len(dag.edges)) == (20, 150)
    assert dag == random_network("20:150", 0).dag != random_network("20:150", 1).dag
    with pytest.raises(bnflow_cli.InputError, match="NODES:EDGES"):
        bnflow_cli.bench(random="4:7")


def test_a_list_of_edges_is_one_graph():
    rows = bnflow_cli.simulate("tree", 100)
    table = bnflow_cli.bench([("z0", "z1")], "gaussian", data=rows, operations=["counterfactual"], rows=10)
    assert table["contender"].tolist() == ["bnflow", "eager", "causalflows MAF"]


def test_the_zuko_plugin_trains(shell):
    plugin = Path(__file__).parents[1] / "examples" / "zuko_nsf.py"
    line = f"bnflow train --plugin {plugin} --graph tree --model zuko-nsf --train-size 300 --epochs 5 --blocks 1"
    (run,) = pd.read_csv(io.StringIO(shell(line).stdout)).itertuples()
    losses = pd.read_csv(Path(run.run) / "history.csv")["train_loss"]
    assert run.status == "ok" and losses.iloc[-1] < losses.iloc[0]
