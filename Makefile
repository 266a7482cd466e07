# Each target makes the environment that it needs, in .venv. Only Python 3.11+ and make are required,
# and Node 20+ to change the plugin.

PYTHON ?= $(shell for p in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests stay on one worker, since they share a kernel, a browser or loaded weights.
WORKERS ?= auto
PYTEST := $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile

PLUGIN := nbagent/plugin
NPM := PATH="$(abspath $(BIN)):$$PATH" npm --prefix $(PLUGIN) --silent

.PHONY: demo test quick bytecode lab lint plugin lint-plugin record bench bench-local matrix

demo: $(VENV)/.with-demo
	$(BIN)/python notebooks/demo.py

test: bytecode
	$(PYTEST) $(ARGS)

quick: bytecode
	$(PYTEST) -q -m 'not (slow or hypothesis or browser or weights or install)' $(ARGS)

# Tests start hundreds of processes. Where Python is told to write no bytecode, each would compile nbagent.
bytecode: $(VENV)/.with-dev
	@$(BIN)/python -m compileall -q -x $(PLUGIN) nbagent

lab: $(VENV)/.with-dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter lab --ServerApp.root_dir=. notebooks/01-first-agent.ipynb $(ARGS)

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The bundle is committed, so only these two targets need Node.
plugin: $(VENV)/.with-dev $(PLUGIN)/node_modules
	rm -rf $(PLUGIN)/lib
	$(NPM) run build

lint-plugin: plugin
	$(NPM) run lint
	@test -z "$$(git status --porcelain $(PLUGIN)/bundle)" || { echo "The bundle has changed. Commit it."; exit 1; }

$(PLUGIN)/node_modules: $(PLUGIN)/package-lock.json
	$(NPM) ci --no-audit --no-fund --ignore-scripts
	@touch $@

record: $(VENV)/.with-dev
	$(BIN)/nbagent record notebooks/*.ipynb $(ARGS)

bench: $(VENV)/.with-dev
	$(BIN)/python tests/benchmarks/all.py $(ARGS)

bench-local: $(VENV)/.with-dev
	$(BIN)/python -m tests.benchmarks.local_model $(CASES) $(or $(ARGS),--peers)

matrix: $(VENV)/.with-dev
	$(BIN)/python tests/matrix.py $(ARGS)

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "nbagent needs Python 3.11 or later. Name one: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

# An editable install takes a copy of the bundle, so a new one means installing again.
$(VENV)/.with-%: pyproject.toml $(PLUGIN)/bundle/package.json | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
