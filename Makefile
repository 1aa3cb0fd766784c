# `make demo` and `make test` create .venv and install what they need, at the locked versions.
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# A sourced ROS brings its own rclpy, and the wheels must never be installed over it.
ifdef ROS_DISTRO
PYTHON ?= python3
VENV_FLAGS := --system-site-packages
RUNTIME := .
else
# rclpy and ONNX Runtime have no wheels for a later Python.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
RUNTIME := '.[ros]'
endif

.PHONY: demo test quick-test gpu-check lock

demo: .venv/runtime-installed
	$(BIN)/rgbt-seg demo $(if $(DATA),--data "$(DATA)") $(if $(OUT),--out "$(OUT)")

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

quick-test: .venv/dev-installed
	$(BIN)/python -m pytest -m "not (ros or gpu or train or real_data or slow)"

# Runs TensorRT engines against the CPU's results, then times them.
gpu-check: .venv/dev-installed
	RGBT_SEG_REQUIRE_GPU=1 $(BIN)/python -m pytest -m gpu
	$(BIN)/rgbt-seg benchmark --backend tensorrt

# Needs uv. Keeps the pins that still fit; delete constraints.txt first to upgrade them all.
lock:
	uv pip compile setup.py --all-extras --universal --python-version 3.10 --quiet \
		--no-header --no-annotate --output-file constraints.txt

# Ubuntu 22.04's pip would build with the system's setuptools, and misplace the scripts.
$(BIN)/python:
	$(PYTHON) -m venv $(VENV_FLAGS) .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	touch .venv/COLCON_IGNORE

.venv/runtime-installed: setup.py constraints.txt | $(BIN)/python
	$(INSTALL) $(RUNTIME)
	touch $@

.venv/dev-installed: .venv/runtime-installed
	$(INSTALL) '.[train,tensorrt,dev]'
	touch $@
