# A sourced ROS works with its own Python only. Otherwise the one in .python-version, if it is there.
PREFERRED_PYTHON := python$(shell cat .python-version)
PYTHON ?= $(or $(if $(ROS_DISTRO),,$(shell command -v $(PREFERRED_PYTHON))),python3)
# The distribution whose wheels serve where no ROS is sourced: jazzy or kilted.
ROS_WHEELS ?= jazzy
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

# Tests, demo and benchmarks talk only to this host.
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# Humble checks the type of every field of a message, and later distributions only on request.
export ROS_PYTHON_CHECK_FIELDS := 1
# The tests on real recordings skip without this folder; docs/development.md gives its layout.
export MAGIC_MOMENTS_DATA ?= $(realpath ../shared/data)

# All that use DDS.
NODE_TESTS := $(wildcard $(patsubst %,test/test_%.py,client doctor labels launch node* package rviz transport viewer))

.PHONY: setup demo test kernels test-nodes test-library lint bench gpu-check gpu-on-host settings animation clean

setup: $(VENV)/.interfaces $(VENV)/.development

demo: $(VENV)/.interfaces
	$(BIN)/python -m magic_moments_ros.nodes.demo

# The nodes' tests wait much of the time, so the others run beside them on what they leave.
test: setup $(VENV)/.browser
	$(MAKE) --jobs 2 lint kernels
	$(MAKE) --jobs 2 --keep-going test-nodes test-library

kernels: $(VENV)/.library
	$(BIN)/python tools/compile_kernels.py

test-nodes: setup
	$(BIN)/python -m pytest --quiet $(NODE_TESTS)

test-library: setup
	nice -n 19 $(BIN)/python -m pytest --quiet $(addprefix --ignore=,$(NODE_TESTS))

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup
	$(BIN)/python -m benchmarks

gpu-on-host: setup
	$(BIN)/python -m pytest -k '(on_host or test_cuda) and not real_sequence'
	$(BIN)/python test/map_on_both_devices.py

# GPU_PYTHON=python3 uses an environment that already has the library's dependencies.
gpu-check: $(if $(GPU_PYTHON),,$(VENV)/.library)
	$(or $(GPU_PYTHON),$(BIN)/python) -m benchmarks.gpu_check

settings: $(VENV)/.library
	$(BIN)/python -m tools.write_settings

animation: $(VENV)/.library
	$(BIN)/magic-moments demo --no-viewer --animation docs/demo.webp

clean:
	rm -rf $(VENV) build install log

$(VENV)/.library: requirements/library.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) tools/make_environment.py $(VENV)
	$(PIP) -r $<
	$(PIP) --no-deps --no-build-isolation --config-settings editable_mode=compat -e .
	touch $@

$(VENV)/.development: requirements/development.txt $(VENV)/.library
	$(PIP) -r $<
	$(BIN)/python -c 'import open3d' 2>/dev/null || tools/apt_install.sh libusb-1.0-0 libegl1 libgl1 libgomp1
	touch $@

# Without a browser, the viewer's tests skip and say so.
$(VENV)/.browser: | $(VENV)/.library
	command -v "$${CHROMIUM:-chromium}" || command -v chromium-browser || command -v google-chrome \
		|| tools/apt_install.sh chromium || true
	touch $@

# A sourced ROS is used as it is; the wheels serve only where there is none.
# The wheels of another distribution go first, with what was generated against them.
$(VENV)/.ros-$(ROS_WHEELS): requirements/ros-$(ROS_WHEELS).txt $(VENV)/.library
	$(BIN)/python -m pip freeze --local | grep -E '^ros[-_]' | xargs -r $(BIN)/python -m pip uninstall --quiet --yes
	rm -rf $(VENV)/.ros* $(VENV)/build $(VENV)/lib/interfaces
	$(if $(ROS_DISTRO),$(PIP) catkin-pkg empy==3.3.4 lark pyyaml,$(PIP) -r $<)
	{ command -v cmake && command -v c++; } >/dev/null || tools/apt_install.sh build-essential cmake python3-dev
	touch $@

$(VENV)/.interfaces: $(VENV)/.ros-$(ROS_WHEELS) CMakeLists.txt package.xml tools/build_interfaces.py \
		$(wildcard srv/* msg/* scripts/* launch/*.py config/* rviz/*)
	$(BIN)/python tools/build_interfaces.py
	touch $@
