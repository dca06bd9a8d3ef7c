PYTHON ?= python3
PYTHON_OLDEST ?= 3.12
VENV := .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
# Most of a test's time is spent waiting for Spark's planner, so two run at once, with a thread of PyTorch each.
PYTEST := pytest --numprocesses 2 --dist loadgroup
test test-cluster test-oldest: export OMP_NUM_THREADS := 1

.PHONY: demo test lint test-cluster test-oldest benchmark

demo: $(VENV)/installed
	$(BIN)/shipcast demo demo

test: lint
	$(BIN)/$(PYTEST)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-cluster: $(VENV)/installed
	$(BIN)/$(PYTEST) -m cluster

# The versions of Databricks Runtime 17.3 LTS. PYTHON_OLDEST is a version for uv to find, or a path.
test-oldest: $(VENV)/installed
	$(BIN)/uv venv --quiet --allow-existing --python $(PYTHON_OLDEST) $(VENV)-oldest
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)-oldest/bin/python --editable '.[dev]' \
		pyspark==4.0.0 delta-spark==4.0.0 pandas==2.2.3 'pyarrow==19.*' 'numpy==2.1.*' 'torch==2.7.*'
	$(VENV)-oldest/bin/$(PYTEST)

benchmark: $(VENV)/installed
	$(BIN)/python benchmarks/scoring_speed.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@
