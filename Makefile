PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint snapshots

install: .venv/installed

.venv/installed: pyproject.toml hatch_build.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/crosscam demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Pins new commands, keys, fields and routes in tests/public_surface/snapshots.
snapshots: install
	UPDATE_SNAPSHOTS=1 $(BIN)/pytest tests/public_surface
