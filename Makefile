PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DECLARATIONS := $(wildcard streamhmm/*/*.pxd)
SOURCES := setup.py pyproject.toml $(DECLARATIONS) \
	$(wildcard cython_src/*.* cython_src/*/*.* $(DECLARATIONS:.pxd=.py))
KERNEL_TESTS := tests/inference
NODE_MODULES := examples/node/node_modules

.PHONY: demo test test-checked lint bench clean

demo: $(VENV)/.built
	$(BIN)/streamhmm demo

# Everything runs on the fastest build, then the kernel tests on each other one.
test: $(VENV)/.extra-test $(if $(shell command -v npm),$(NODE_MODULES))
	$(BIN)/pytest -q
	for build in $$($(BIN)/python -c 'from streamhmm.kernels import AVAILABLE as a; print(*a[1:])'); \
	do STREAMHMM_KERNELS=$$build $(BIN)/pytest -q $(KERNEL_TESTS) || exit 1; done

# The kernel tests with bounds checks and AddressSanitizer, on a copy of the package under build/.
test-checked: $(VENV)/.extra-test
	$(BIN)/pip install -q 'setuptools>=77' Cython
	STREAMHMM_CHECKED=1 $(BIN)/python setup.py -q build --build-base build/checked \
		--build-lib build/checked/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=build/checked/lib \
		$(BIN)/pytest -q $(KERNEL_TESTS) --ignore tests/inference/test_memory.py

lint: $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxi %.pxd,$(SOURCES))
	$(BIN)/mypy

bench: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks

clean:
	rm -rf build dist *.egg-info streamhmm/*/*.so $(NODE_MODULES) $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

# Installs only what the extra lists. Naming the project would compile it again or ask an index for it.
$(VENV)/.extra-%: $(VENV)/.built
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*project["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install -q -r $@.txt
	touch $@

# Without npm, the Node example's tests are skipped.
$(NODE_MODULES): examples/node/package.json
	cd examples/node && npm install --no-audit --no-fund
	touch $@
