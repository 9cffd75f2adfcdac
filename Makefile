PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint benchmark

demo: .venv/installed
	$(BIN)/tann-pyg demo

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers' own requirements could replace torch.
benchmark: .venv/installed
	$(INSTALL) --no-deps dgl==1.1.3 packaging pytorch-tree-lstm==0.1.3 fastfeedforward==0.2.1
	$(BIN)/python examples/benchmarks/peers.py
	$(BIN)/python examples/benchmarks/experts_speed.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[code,plot,test,lint,docs]'
	touch $@
