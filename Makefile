# Every target sets up what it needs in .venv, from Python and pip alone.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint api benchmarks

example: .venv/base
	$(BIN)/nearspace search examples/customers.csv --closest 5

test: .venv/dev
	$(BIN)/pytest -q -n auto

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: .venv/dev
	$(BIN)/python docs/write_api.py > docs/api.md

benchmarks: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/dev .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$(@F)]'
	touch $@
