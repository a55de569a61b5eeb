# Each target does its own set-up. All that it needs is make, and Python 3 with venv or else uv.
BIN := .venv/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)

.PHONY: install demo test lint bench

install: .venv/.installed

demo: install
	$(BIN)/casereel demo

test: lint
	$(BIN)/pytest -n auto --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/fidelity.py
	$(BIN)/python benchmarks/boxes.py
	$(BIN)/python benchmarks/scale.py

# uv takes the interpreter from .python-version. It finds one, or fetches one.
.venv/.installed: pyproject.toml .python-version | $(filter .tools/%,$(UV))
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable . --group dev
	$(BIN)/python -m compileall -q shared services
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0
