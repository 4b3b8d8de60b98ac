# Every target sets up what it needs in .venv. PYTHON=... chooses the interpreter for a new one.
BIN := .venv/bin
# uv trusts only its own certificates unless told otherwise, which fails behind a company's proxy.
UV := $(BIN)/uv --system-certs --quiet
INSTALL := $(UV) pip install --python $(BIN)/python --build-constraints requirements-build.txt --no-deps
COMPILE := $(UV) pip compile --universal --python $(BIN)/python --python-version 3.11 --no-annotate \
	--custom-compile-command "make lock"
PYTHON ?= python3 python3.13 python3.12 python3.11
# The tests and the demo start hundreds of processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint bench faults conformance schema lock

help:
	@echo "make demo    show the gateway at work on a local Kafka"
	@echo "make test    run the tests (ARGS go to pytest)"
	@echo "make lint    check style, formatting and types"
	@echo "make bench   measure the gateway beside its peers (ARGS=--help lists the options)"
	@echo "make faults  do 100 faults to the gateway under load, and judge it (ARGS=--help lists the options)"
	@echo "make conformance DATA=folder   score the public test sets in that folder"
	@echo "make schema  write deploy/contract.schema.json again"
	@echo "make lock    pin the dependencies again (ARGS=--upgrade moves them forward)"

demo: .venv/.runtime
	@$(BIN)/gateway demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict gateway

bench: .venv/.dev
	@$(BIN)/python -m bench $(ARGS)

faults: .venv/.dev
	@$(BIN)/python -m tests.faults $(ARGS)

conformance: .venv/.runtime
	@$(BIN)/python -m tests.conformance "$$DATA"

schema: .venv/.runtime
	$(BIN)/python -m gateway.contract.editor_schema > deploy/contract.schema.json

lock: $(BIN)/uv
	$(COMPILE) $(ARGS) pyproject.toml --extra dev --output-file requirements-dev.txt
	$(COMPILE) $(ARGS) pyproject.toml --constraints requirements-dev.txt --output-file requirements.txt
	printf '%s\n' uv hatchling editables | $(COMPILE) $(ARGS) - --output-file requirements-build.txt

$(BIN)/python:
	@for python in $(PYTHON); do \
		if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
			echo "Creating .venv with $$("$$python" --version)" >&2; \
			"$$python" -m venv .venv && exit 0; \
			rm -f $@; exit 1; \
		fi; \
	done; \
	echo "No Python 3.11 or newer was found (tried: $(PYTHON))." >&2; \
	echo "  fix: install one, or name it: make PYTHON=/path/to/python3 ..." >&2; \
	exit 1

$(BIN)/uv: | $(BIN)/python
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements-build.txt uv

.venv/.runtime: requirements.txt pyproject.toml | $(BIN)/uv
	@echo "Installing the gateway into .venv" >&2
	@$(INSTALL) --requirements requirements.txt --editable .
	@touch $@

.venv/.dev: requirements-dev.txt .venv/.runtime
	@echo "Installing the development tools into .venv" >&2
	@$(INSTALL) --requirements requirements-dev.txt
	@touch $@
