# Each target makes its own environment, and needs only Python 3.11+, make and a C++17 compiler.
# docs/contributing.md describes them.

PYTHON ?= python3
VENV = .venv
CONSTRAINTS = constraints.txt
PROJECT = .
# With -O0 the sanitized kernel builds in a third of the time, which suits a short run.
SANITIZED_SPEED = -O1

BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)
KERNEL = memplan/core/solvers/native/cpp
# The folder is listed too, so that removing a file also rebuilds.
KERNEL_SOURCES = $(KERNEL) $(wildcard $(KERNEL)/*)
HARD_PROBLEM = $(if $(MEMPLAN_CORPUS),$(MEMPLAN_CORPUS)/hard/A.1048576.csv,models/unet.json)

# Python is not built with the sanitizers, so their runtime is preloaded, and the C++ runtime with
# it for exceptions. Python frees little at exit, so leaks are not reported. Without -S, the
# editable install would supply its own kernel.
SANITIZED_PYTHON = PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1 \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	PYTHONPATH="$(CURDIR):$(CURDIR)/build/sanitized:$$(echo $(CURDIR)/$(VENV)/lib/*/site-packages)" \
	$(BIN)/python -S

# Many tests start a process, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs setup sanitize fuzz differential benchmarks \
	test-executorch test-versions test-lowest test-wheel test-install constraints clean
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
	$(BIN)/clang-format --dry-run -Werror $(wildcard $(KERNEL)/*pp)
	npx --yes @biomejs/biome@2.6.12 ci

docs: $(VENV)/.memplan $(VENV)/.group-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

setup: $(VENV)/.memplan $(VENV)/.group-test $(VENV)/.group-lint $(VENV)/.group-docs

# Captured at the descriptor, a sanitizer's report would be lost with the process.
sanitize: build/sanitized $(VENV)/.memplan $(VENV)/.group-test
	$(SANITIZED_PYTHON) -m pytest --capture=sys tests/core/solvers $(ARGS)

fuzz: build/sanitized $(VENV)/.memplan $(VENV)/.group-test
	$(SANITIZED_PYTHON) -m tests.fuzz $(ARGS)

build/sanitized: $(VENV)/.group-build $(KERNEL_SOURCES)
	CMAKE_ARGS="-DMEMPLAN_SANITIZE=ON -DCMAKE_CXX_FLAGS_DEBUG=$(SANITIZED_SPEED)" \
		SKBUILD_CMAKE_BUILD_TYPE=Debug \
		$(INSTALL) --no-deps --no-build-isolation --upgrade --target $@ \
		--config-settings build-dir=build/sanitized-objects .
	@touch $@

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

test-versions:
	$(MAKE) VENV=.venv-3.12 PYTHON=python3.12 test
	CXX=clang++ CMAKE_ARGS=-DMEMPLAN_WERROR=ON $(MAKE) VENV=.venv-3.13 PYTHON=python3.13 test

test-lowest: build/lowest.txt
	$(MAKE) VENV=.venv-lowest CONSTRAINTS=$< test

build/lowest.txt: pyproject.toml
	mkdir -p build
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' $< >$@

# The kernel's objects are there already, so this is quick enough for CI.
test-wheel: $(VENV)/.memplan
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist \
		--config-settings build-dir=$(VENV)/build .
	$(BIN)/python -m tests.installed $(HARD_PROBLEM) dist/*.whl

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
