# Each target makes its own environment, and needs only Python 3.11+, make and a C++17 compiler.
# docs/contributing.md describes them.

PYTHON ?= python3
VENV = .venv
CONSTRAINTS = constraints.txt
PROJECT = .

BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)
# The folder is listed too, so that removing a file also rebuilds.
KERNEL_SOURCES = memplan/core/solvers/native/cpp $(wildcard memplan/core/solvers/native/cpp/*)
HARD_PROBLEM = $(if $(MEMPLAN_CORPUS),$(MEMPLAN_CORPUS)/hard/A.1048576.csv,models/unet.json)

# Python is not built with the sanitizers, so their runtime is preloaded, and the C++ runtime with
# it for exceptions. Python frees little at exit, so leaks are not reported.
SANITIZED_PYTHON = PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1 \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	.venv-sanitize/bin/python

# Many tests start a process, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint setup sanitize fuzz setup-sanitize differential benchmarks \
	test-executorch test-lowest test-install constraints clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

demo: $(VENV)/.memplan
	$(BIN)/memplan solve models/unet.json --capacity 416KiB

test: $(VENV)/.memplan $(VENV)/.group-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: $(VENV)/.memplan $(VENV)/.group-test $(VENV)/.group-lint

# Captured at the descriptor, a sanitizer's report would be lost with the process.
sanitize: setup-sanitize
	$(SANITIZED_PYTHON) -m pytest --capture=sys tests/core/solvers $(ARGS)

fuzz: setup-sanitize
	$(SANITIZED_PYTHON) -m tests.fuzz $(ARGS)

setup-sanitize:
	CMAKE_ARGS=-DMEMPLAN_SANITIZE=ON SKBUILD_CMAKE_BUILD_TYPE=RelWithDebInfo \
		$(MAKE) VENV=.venv-sanitize .venv-sanitize/.memplan .venv-sanitize/.group-test

differential: $(VENV)/.memplan $(VENV)/.group-test
	$(BIN)/python -m tests.differential $(ARGS)

benchmarks: $(VENV)/.memplan $(VENV)/.group-benchmarks
	$(BIN)/python -m benchmarks.peers $(if $(MINIMALLOC),--minimalloc "$(MINIMALLOC)") $(ARGS)

test-executorch:
	$(MAKE) VENV=.venv-executorch PROJECT='.[executorch]' \
		.venv-executorch/.group-executorch .venv-executorch/.memplan
	.venv-executorch/bin/python -m pytest tests/frontends/pytorch tests/frontends/executorch \
		--disable-warnings --show-capture=no
	.venv-executorch/bin/python -W ignore -m benchmarks.executorch_arenas

test-lowest: build/lowest.txt
	$(MAKE) VENV=.venv-lowest CONSTRAINTS=$< test

build/lowest.txt: pyproject.toml
	mkdir -p build
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' $< >$@

test-install: $(VENV)/.group-package
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/python -m tests.installed $(HARD_PROBLEM) dist/*.whl dist/*.tar.gz "git+file://$(CURDIR)"

constraints:
	rm -rf .venv-newest
	mkdir -p build && touch build/unpinned.txt
	$(MAKE) VENV=.venv-newest CONSTRAINTS=build/unpinned.txt setup \
		.venv-newest/.group-benchmarks .venv-newest/.group-package
	.venv-newest/bin/python -m pip freeze --all --exclude-editable --exclude setuptools >constraints.txt

clean:
	rm -rf .venv .venv-* build dist

$(VENV)/.pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("set PYTHON to 3.11 or newer")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	@touch $@

.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: $(VENV)/.pip pyproject.toml $(CONSTRAINTS)
	$(INSTALL) --group $*
	@touch $@

# The build folder is kept, so that only the C++ files that changed are compiled again.
$(VENV)/.memplan: $(VENV)/.group-build $(KERNEL_SOURCES)
	$(INSTALL) --no-build-isolation --config-settings build-dir=$(VENV)/build --editable '$(PROJECT)'
	@touch $@
