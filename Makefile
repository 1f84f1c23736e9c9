PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: run test lint bench screenshots

run: .venv/installed
	$(BIN)/trendtui $(DATA)

test: .venv/installed-dev
	$(BIN)/python -m compileall -q engine tui samples  # or each test's subprocess may compile them again
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/trendtui
	for part in *.py engine tui samples; do ln -sfn ../../../$$part build/typing/trendtui/$$part; done
	$(BIN)/mypy
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: .venv/installed
	$(BIN)/python docs/screenshots.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
