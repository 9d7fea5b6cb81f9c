import io
import json
import shutil
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import bnflow_cli
from bnflow_cli import InputError
from bnflow_cli.graph.spec import load_spec
from bnflow_cli.reports import papers
from bnflow_cli.sweeps.plan import cell_settings
from bnflow_cli.sweeps.recipe import Recipe
from bnflow_cli.training.dataset import graph_id

ROWS = 400


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Path(bnflow_cli.train("tree", "grf", epochs=1, results=tmp_path_factory.mktemp("original")).loc[0, "run"])


@pytest.fixture
def fake(original, tmp_path):
    """Stores copies of a run, with these settings and each seed's losses by row."""

    def store(losses, record=(), metrics=(), options=(), **settings):
        for seed, own in enumerate(losses):
            folder = tmp_path / "results" / "runs" / str(len(list(tmp_path.glob("results/runs/*"))))
            shutil.copytree(original, folder)
            stored = json.loads((folder / "run.json").read_text()) | dict(record)
            stored["settings"] |= settings | {"seed": seed, "options": stored["settings"]["options"] | dict(options)}
            (folder / "run.json").write_text(json.dumps(stored))
            row = pd.read_csv(folder / "metrics.csv", dtype=str).assign(nll=np.mean(own), excess=np.mean(own) + 9)
            row.assign(**dict(metrics)).to_csv(folder / "metrics.csv", index=False)
            safetensors.numpy.save_file({"test_losses": np.full(ROWS, own, np.float32)}, folder / "report.safetensors")

    return store


def noise(seed, sd):
    values = np.random.default_rng(seed).normal(size=ROWS)
    return sd * (values - values.mean()) / values.std(ddof=1)


@pytest.mark.parametrize(
    "seeds, row_sd, marked",
    [
        ((-0.001, 0, 0.001), 0.1, True),  # the rows' own spread of 5 cancels
        ((-0.001, 0, 0.001), 2.0, False),
        ((-0.1, 0, 0.1), 0.1, False),
        ((0,), 0.1, False),
    ],
)
def test_the_best_is_marked_only_beyond_noise(fake, seeds, row_sd, marked):
    fake([noise(0, 5) + 1 + own for own in seeds], lr=1.0)
    fake([noise(0, 5) + noise(1, row_sd) + 1.1 + own for own in seeds], lr=2.0)
    report = bnflow_cli.report()
    assert report["best"].tolist() == [marked, False] and report["gap"].tolist() == pytest.approx([0, 0.1])
    if len(seeds) > 1:
        expected = np.sqrt(row_sd**2 / ROWS + 2 * np.var(seeds, ddof=1) / len(seeds))
        assert report.loc[1, "gap_se"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "other",
    [
        {"metrics": {"test_id": "x"}},
        {"record": {"train_id": "x"}},
        {"record": {"code": "x"}},
        {"task": "inference", "metrics": {"neg_elbo": 1}},
    ],
)
def test_runs_that_do_not_compare_are_neither_pooled_nor_ranked(fake, other):
    fake([1.0, 1.001])
    fake([5.0, 5.001], **other)
    for by in ((), "model"):
        report = bnflow_cli.report(by=by)
        assert report["seeds"].tolist() == [2, 2] and not report["best"].any() and report["gap"].isna().all()
    assert len(bnflow_cli.report(pivot="graph")) == 2


def test_a_pivot_keeps_other_test_rows_off_the_line(fake):
    fake([1.0])
    fake([5.0], metrics={"test_id": "x"}, structure="full")
    table = bnflow_cli.report(pivot="structure", columns=pd.Index(["test_id", "true,full"]))
    assert table["test_id"].nunique() == 2 and table[["true", "full"]].isna().sum(axis=1).tolist() == [1, 1]


@pytest.fixture
def grid(fake):
    for graph, base in (("a", 10), ("b", 0)):
        for budget, gain in ((5000, 0), (15000, 1)):
            for model, loss in (("grf", 3), ("gnf-a", 5)):
                named = {"graph": graph, "test_id": graph}
                fake(
                    [base + loss - gain + own for own in (0, 0.01)],
                    metrics=named,
                    options={"budget": budget},
                    model=model,
                )


def test_by_where_sort_and_within(grid):
    def rows(**options):
        return bnflow_cli.report(**options)["nll"].round().tolist()

    assert rows() == [12, 13, 14, 15, 2, 3, 4, 5]
    assert rows(sort="-nll") == [15, 14, 13, 12, 5, 4, 3, 2]  # a figure never orders across test rows
    assert rows(sort="model,-budget") == [14, 4, 15, 5, 12, 2, 13, 3]
    assert rows(where=["budget=large", "model!=gnf-a"]) == [12, 2]
    assert rows(where="nll<3.5") == [2, 3]
    assert bnflow_cli.report(where="seed=1")["seeds"].tolist() == [1] * 8
    pooled = bnflow_cli.report(by="model")
    assert pooled["nll"].tolist() == pytest.approx([12.505, 14.505, 2.505, 4.505]) and "budget" not in pooled
    assert bnflow_cli.report()["best"].tolist() == [True, False, False, False] * 2
    assert bnflow_cli.report(within="budget")["best"].tolist() == [True, True, False, False] * 2


def test_a_pivot_has_the_papers_layout(grid, shell):
    table = pd.read_csv(io.StringIO(shell("bnflow report --all --pivot graph").stdout))
    assert table[["model", "budget", "a_best"]].to_numpy().tolist() == [
        ["gnf-a", 5000, False],
        ["gnf-a", 15000, False],
        ["grf", 5000, False],
        ["grf", 15000, True],
    ]
    assert table["b"].tolist() == pytest.approx([5.005, 4.005, 3.005, 2.005])
    assert bnflow_cli.report(pivot="graph", value="excess", as_text=True).loc[3, "b"].startswith("11.005 ± 0.007 *")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"by": "modle"}, "Did you mean 'model'"),
        ({"where": "model"}, "expected NAME=A,B"),
        ({"where": "nll<low"}, "expected NAME=A,B"),
        ({"where": "model=vae"}, "no run has"),
        ({"sort": "speed"}, "no such column"),
        ({"pivot": "nll"}, "no such column"),
        ({"value": "nll"}, "no --pivot"),
        ({"html": "data.csv"}, r"ending in \.html"),
        ({"html": "nowhere/page.html"}, "cannot write"),
    ],
)
def test_a_bad_option_is_named(original, options, message):
    with pytest.raises(InputError, match=message):
        bnflow_cli.report(original, **options)


def test_the_papers_figure_stands_only_beside_its_own_setting(fake):
    fake([1], lr=1.0)
    fake([2], options={"budget": 15000, "activation": "lipswish"})
    fake([3], options={"lipschitz": 0.5})
    fake([4], record={"graph_id": "altered"})
    fake([5], metrics={"n_train": 500})
    report = bnflow_cli.report().sort_values("nll")
    assert report["paper_nll"].fillna(0).tolist() == [8.64, 8.649, 0, 0, 0]
    assert report["paper_excess"].iloc[0] == pytest.approx(0.045)


def test_every_published_figure_has_its_graph_and_its_recipe():
    for benchmark in papers.PAPER_DATASETS:
        spec = load_spec(benchmark.name)
        assert benchmark.graph_ids == (graph_id(spec), graph_id(spec.with_overrides(types={"*": "real"})))
    made = set()
    for name in (*(f"table{n}" for n in (1, 2, 4, 5, 9, 10, 11)), "poster-prescribed", "poster-uci"):
        for cell in Recipe.load(name).cells({"lr": ["0.01"], "patience": ["10"]}):
            settings = asdict(cell_settings(cell.options))
            made.add(papers._key(settings | settings["options"], cell.options.get("graph", cell.part)))
    assert made >= papers.published().keys()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


NO_TEST_ROWS = {"n_test": 0} | dict.fromkeys(
    ("test_id", "val_loss", "nll", "nll_se", "nll_z", "excess", "excess_se"), ""
)


def test_runs_without_test_rows_are_listed_but_never_ranked(fake, original, tmp_path):
    for blocks in (1, 2):
        fake([1.0, 1.1], record={"train_id": "all"}, metrics=NO_TEST_ROWS, options={"blocks": blocks}, all_rows=True)
    samples = safetensors.numpy.load_file(original / "report.safetensors")["samples"]
    for folder in tmp_path.glob("results/runs/*"):
        safetensors.numpy.save_file({"samples": samples}, folder / "report.safetensors")
        safetensors.numpy.save_file({"rows": samples[:0]}, folder / "test_rows.safetensors")
        pd.read_csv(folder / "history.csv").assign(val_loss=None).to_csv(folder / "history.csv", index=False)
    fake([1.0, 1.001])
    report = bnflow_cli.report(sort="nll", html=tmp_path / "page.html")
    assert report[["status", "seeds"]].to_numpy().tolist() == [["ok", 2]] * 3
    assert report["nll"].isna().tolist() == [True, True, False] and report["params"].notna().all()
    assert report["gap"].isna().all() and not report["best"].any()
    assert "no test rows to rank by" in Page(tmp_path / "page.html").text
    assert sorted(bnflow_cli.report(pivot="graph", as_text=True)["tree"])[:2] == ["", ""]


def test_a_setting_that_older_runs_lack_is_unset_for_them(fake, tmp_path):
    fake([1.0, 1.001], record={"code": "older"})
    fake([2.0, 2.001], novelty=False)
    fake([3.0, 3.001], novelty=True)
    report = bnflow_cli.report(by="novelty", sort="-novelty", html=tmp_path / "page.html")
    assert report["novelty"].fillna("unset").tolist() == [True, False, "unset"]
    assert bnflow_cli.report(where="novelty=default", sort="novelty")["nll"].round().tolist() == [1]
    assert bnflow_cli.report(pivot="novelty")["novelty=default"].count() == 1


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path, shell):
    title, odd = '../<script>alert(1)</script>"$\\x$', '"><img onerror=1> $\\frac{$ 雨'
    spec = {"name": title, "nodes": {odd: {"dist": "normal(0, 1)"}, "_b": {"linear": {"weights": {odd: 1}, "sd": 1}}}}
    runs = pd.concat(bnflow_cli.train(spec, "grf", epochs=2, blocks=n, train_size=200, seed="0:1") for n in (1, 2))
    bnflow_cli.invert(runs, method="newton,banach", alpha="0.5,1")
    bnflow_cli.train(spec, "grf", epochs=2, train_size=200, lr=1e6)
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    shell("PYTHONPATH=. bnflow report --all --html page.html --plots out/figures", status=1)
    page, files = Page(tmp_path / "page.html"), list((tmp_path / "out" / "figures").iterdir())
    assert title in page.text and "training diverged" in page.text
    assert page.tags.isdisjoint({"script", "onerror", "link", "iframe"})
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert {file.stem.rpartition("-")[2] for file in files} == {
        "losses",
        "learning",
        "samples",
        "inversion",
        "blocks",
        "graph",
    }
    assert (
        sum(link.startswith("data:") for link in page.links)
        == len(files)
        == len(list((tmp_path / "out").rglob("*.png")))
    )
