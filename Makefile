# Every target sets up what it needs in .venv. PYTHON must be 3.11, 3.12 or 3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint check-wheel

demo: $(VENV)/.core
	$(BIN)/python tools/demo.py

test: $(VENV)/.dev
	$(BIN)/pytest -q -m "not slow"

test-all: $(VENV)/.all
	$(BIN)/pytest -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Install the built wheel with no extras, then with `video`, and use it away from the checkout.
check-wheel: $(VENV)/.dev
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --outdir "$$away" . >"$$away/build.log" 2>&1 || { cat "$$away/build.log"; exit 1; }; \
	$(PYTHON) -m venv "$$away/venv"; cd "$$away"; venv/bin/pip install -q ./*.whl; \
	export TFDS_DATA_DIR="$$away/tfds" XDG_CACHE_HOME="$$away/cache"; \
	venv/bin/prrn synthesize -o pairs --count 2; \
	venv/bin/prrn derain pairs/input -o derained --dehaze 1; \
	venv/bin/prrn evaluate --set pairs=pairs --metrics psnr_y -o report; \
	venv/bin/prrn train --config=teacher:tiny; \
	venv/bin/pip install -q "$$(echo ./*.whl)[video]"; \
	{ printf 'YUV4MPEG2 W64 H64 F25:1 Ip C420jpeg\nFRAME\n'; head -c 6144 /dev/zero; } >clip.y4m; \
	venv/bin/prrn derain clip.y4m -o clip.mp4

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: EXTRAS :=
$(VENV)/.dev: EXTRAS := [dev,video,heic,onnx]
$(VENV)/.all: EXTRAS := [dev,video,heic,onnx,beam,bench]
$(VENV)/.core $(VENV)/.dev $(VENV)/.all: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e ".$(EXTRAS)"
	touch $@
