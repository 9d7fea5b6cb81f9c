# `make PYTHON=python3 gpu` uses an environment that already has bnflow's dependencies.
PYTHON ?= .venv/bin/python
READY := $(if $(filter .venv/%,$(PYTHON)),.venv/ready)
BNFLOW := $(PYTHON) -m bnflow_cli
SHELL := bash
.SHELLFLAGS := -o pipefail -c
.PHONY: demo test lint gpu

demo: $(READY)
	$(BNFLOW) train --graph ecoli.yaml --model grf | $(BNFLOW) invert --alpha 0.1:1.9 | $(BNFLOW) report

test: $(READY)
	$(PYTHON) -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

gpu: $(READY)
	$(PYTHON) -m pytest -q --device cuda tests/test_kernels.py tests/test_contract.py tests/test_cells.py tests/test_devices.py
	$(BNFLOW) bench --device cuda --compiled > results/bench-cuda.csv.part
	mv results/bench-cuda.csv.part results/bench-cuda.csv

.venv/ready: pyproject.toml constraints.txt
	python3 -m venv .venv
	.venv/bin/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
