VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs benchmark

demo: $(VENV)/.has-examples
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs docs/_build

# The peers pin their own versions of PyMC and NumPy, so they get an environment of their own.
benchmark:
	$(MAKE) VENV=.venv-benchmark .venv-benchmark/.has-benchmark
	.venv-benchmark/bin/python -m tests.benchmarks $(ONLY)

$(BIN)/python:
	python=$$(sh .ci/find-python) && "$$python" -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
