"""What the examples in docstrings may assume: an empty folder, and `bn`."""

import pytest

import bnflow_cli
from bnflow_cli.models.registry import MODELS


@pytest.fixture(autouse=True)
def examples_run_alone(request, doctest_namespace, tmp_path, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["bn"] = bnflow_cli
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("BNFLOW_RESULTS", raising=False)
        monkeypatch.setattr("bnflow_cli.models.registry.MODELS", dict(MODELS))
