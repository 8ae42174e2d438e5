# Each target sets up what it needs in .venv. Only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PINS = $(shell $(BIN)/python -c 'import sys; print("-c constraints.txt" * (sys.version_info < (3, 12)))')
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS)
OPENCV = $(shell $(BIN)/python -c 'from importlib.metadata import version; print(version("opencv-python-headless"))')
KERNEL_TESTS := tests/descriptors tests/learning tests/compat tests/features tests/io/test_damaged_models.py

.PHONY: demo test test-bounds test-install test-lowest lint docs benchmark

demo: $(VENV)/.plain
	$(BIN)/mottle demo

test: $(VENV)/.contrib
	$(BIN)/python -m pytest -n auto

# Kernels do not check their indices. Here they do, so that a stray one fails a test.
test-bounds: $(VENV)/.contrib
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n auto $(KERNEL_TESTS)

test-install:
	.ci/install newest

test-lowest:
	.ci/install lowest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.plain
	$(BIN)/python scripts/api_reference.py
	$(BIN)/python scripts/teaching_picture.py

# First the rows that have required figures for AVX2, and then all rows for this processor.
benchmark: $(VENV)/.contrib
	$(BIN)/python -m benchmarks.speed --avx2 lbp hog; avx2=$$?; $(BIN)/python -m benchmarks.speed && exit $$avx2

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "mottle needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.plain

# Tests and benchmarks compare with OpenCV's contrib modules. That wheel writes over the plain one's cv2,
# so it goes in last and at the same version.
$(VENV)/.contrib: $(VENV)/.dev
	$(INSTALL) --no-deps --force-reinstall opencv-contrib-python-headless==$(OPENCV)
	touch $@
