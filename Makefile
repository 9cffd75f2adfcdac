PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet

.PHONY: demo test lint docs benchmark

demo: .venv/installed
	$(BIN)/tann-pyg demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/sphinx-build -W --keep-going docs build/docs

# The first peers' own requirements could replace torch. DGL has no wheel for this Python, so it
# calls its library through ctypes, and its later releases load only with torch 2.2 or older.
benchmark: .venv/installed
	$(INSTALL) --no-deps --python-version 3.11 --only-binary :all: --upgrade \
		--target "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" dgl==1.1.3
	$(INSTALL) --no-deps pytorch-tree-lstm==0.1.3 fastfeedforward==0.2.1
	$(INSTALL) biopython==1.89 dynet38==2.2 newick==1.11.0 nltk==3.10.4
	$(BIN)/python -m examples.benchmarks.suite

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[test,lint]'
	touch $@
