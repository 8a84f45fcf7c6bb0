PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-slow lint lock

setup: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/rolloutwatch demo

test: setup
	$(BIN)/pytest -m "not slow"

test-slow: setup
	$(BIN)/pytest -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins every version, for every supported Python, in a file that names no registry.
lock:
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.10 --all-extras --group dev \
		--no-header --no-annotate --output-file requirements.txt
