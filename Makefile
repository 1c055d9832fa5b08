PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: build test lint demo bench clean

test: build $(VENV)/group-test
	$(BIN)/pytest -n 2

lint: build $(VENV)/group-lint $(VENV)/group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $$(find src -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy

demo: build $(VENV)/group-demo
	$(BIN)/python -m examples.demo

bench: build $(VENV)/group-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Compiles only what changed.
build: $(VENV)/installed
	@$(BIN)/python setup.py -q build_ext --inplace

clean:
	rm -rf build $(VENV) src/*.egg-info
	find src -name '*.so' -delete

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'

$(VENV)/group-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --group $*
	@touch $@

$(VENV)/installed: $(VENV)/group-build
	$(BIN)/pip install -q --no-build-isolation -e .
	@touch $@
