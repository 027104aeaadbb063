PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install -c requirements/constraints.txt

.PHONY: setup demo test test-gpu

setup: .venv/.installed

demo: setup
	$(BIN)/pimae demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-gpu: setup
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('No GPU found.')"
	$(BIN)/pytest -m gpu

# The hosts bring two builds of OpenCV that share `cv2`; the last one installed must be the one
# that needs no display libraries.
.venv/.installed: setup.cfg pyproject.toml $(wildcard requirements/*.txt)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --upgrade pip
	$(PIP) --editable '.[tests]'
	$(PIP) --force-reinstall --no-deps opencv-python-headless
	touch $@
