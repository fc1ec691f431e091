PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 6 --dist loadfile
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/redis/bin

.PHONY: run test test-all test-slow lint format pins redis

run: .venv/runtime redis
	@$(BIN)/gemma-sre serve

test: .venv/development redis
	$(PYTEST) -m "not slow"

test-all: test test-slow

test-slow: .venv/development redis
	scripts/install-test-model
	scripts/install-test-kubernetes
	scripts/install-test-prometheus
	scripts/install-test-search
	$(PYTEST) -m slow

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/development
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

# Keeps the versions that are pinned already; add UPGRADE=--upgrade to move them.
pins: $(BIN)/uv
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-annotate --no-header $(UPGRADE) \
		pyproject.toml --extra all -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-annotate --no-header $(UPGRADE) \
		pyproject.toml --extra all --group dev -c requirements.txt -o requirements-dev.txt

redis:
	@scripts/install-redis </dev/null

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "gemma-sre needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check uv==0.13.15 </dev/null

.venv/runtime: requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python -r requirements.txt -e . </dev/null
	@touch $@

.venv/development: requirements-dev.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python -r requirements-dev.txt -e . </dev/null
	@touch $@
