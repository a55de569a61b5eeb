# Each target does its own set-up. All that it needs is make, and Python 3 with venv or else uv.
BIN := .venv/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)

export UV_COMPILE_BYTECODE ?= 1

PROGRAMS := .tools/programs
BENCHMARKS := speed fidelity boxes scale service pages labels loop remedies phases recordings survey endurance

.PHONY: install demo test lint bench test-gpu bench-gpu up up-local up-worker down logs backup restore casereel

install: .venv/.installed

demo: install
	$(BIN)/casereel demo

test: lint
	-@$(MAKE) --no-print-directory $(PROGRAMS)/bin/docker-compose
	$(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install $(PROGRAMS)/bin/minio
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

test-gpu: install
	$(BIN)/pytest -m gpu

bench-gpu: install
	$(BIN)/python benchmarks/gpu.py

# The stack. docs/operating.md lists its settings, such as WORKERS, GPU and DATA_DIR.
up:
	@sh infra/stack.sh docker up

up-local: install $(PROGRAMS)/bin/minio
	@sh infra/stack.sh local up

up-worker:
	docker compose --file infra/compose.remote-worker.yml up --detach --build --wait

down logs:
	@sh infra/stack.sh last $@

backup:
	@sh infra/stack.sh last backup "$$TO"

restore:
	@sh infra/stack.sh last restore "$$FROM"

casereel:
	@sh infra/stack.sh last casereel $(ARGS)

$(PROGRAMS)/bin/minio: | install
	$(BIN)/python infra/fetch_programs.py $(PROGRAMS) minio

# For the tests, which need both.
$(PROGRAMS)/bin/docker-compose: | install
	$(BIN)/python infra/fetch_programs.py $(PROGRAMS) minio docker-compose

# uv takes the interpreter from .python-version. It finds one, or fetches one.
.venv/.installed: pyproject.toml .python-version | $(filter .tools/%,$(UV))
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --python .venv --editable . --group dev
	$(BIN)/python -m compileall -q shared services
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0
