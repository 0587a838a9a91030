# Each target makes its own environment, and needs only Python 3.11+, make and a C++17 compiler.

PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
PYTEST_ARGS ?=
FUZZ_ARGS ?=

BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)
# The folder is listed too, so that removing a file also rebuilds.
KERNEL_SOURCES = memplan/kernel/cpp $(wildcard memplan/kernel/cpp/*)

# Many tests start a process, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint sanitize fuzz differential benchmarks test-executorch test-lowest \
	test-install setup constraints clean

demo: $(VENV)/.memplan
	$(BIN)/memplan solve models/unet.json --capacity 416KiB

test: $(VENV)/.memplan $(VENV)/.group-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: $(VENV)/.memplan $(VENV)/.group-test $(VENV)/.group-lint

differential: $(VENV)/.memplan $(VENV)/.group-test
	$(BIN)/python -m tests.differential

benchmarks: $(VENV)/.memplan $(VENV)/.group-benchmarks
	$(BIN)/python -m benchmarks.peers $(if $(MINIMALLOC),--minimalloc "$(MINIMALLOC)")

clean:
	rm -rf .venv .venv-* build dist

$(VENV)/.pip:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	@touch $@

.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: $(VENV)/.pip pyproject.toml $(CONSTRAINTS)
	$(INSTALL) --group $*
	@touch $@

$(VENV)/.memplan: $(VENV)/.group-build $(KERNEL_SOURCES)
	$(INSTALL) --no-build-isolation --config-settings build-dir=$(VENV)/build --editable .
	@touch $@
