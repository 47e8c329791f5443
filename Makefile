# Every target does its own set-up in .venv.

PYTHON ?= python3
BIN := .venv/bin
LAYERS := codegen dsl ir passes runtime
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# With no C++ compiler on the machine, the `cc` extra brings one.
HAVE_CXX := $(shell command -v c++ || command -v g++ || command -v clang++)
COMPILER := $(if $(HAVE_CXX),,.venv/extra-cc)
# It is also the clang that metal-sim needs.
CLANG := $(if $(shell command -v clang),,.venv/extra-cc)

# With no ROCm on the machine, micromamba brings hiprtc for the tests. dslc looks for it in .venv/rocm.
HAVE_ROCM := $(ROCM_PATH)$(ROCM_HOME)$(wildcard /opt/rocm/lib/libhiprtc.so /usr/lib*/libhiprtc.so /usr/lib/*/libhiprtc.so)
CAN_BRING_ROCM := $(and $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),$(shell command -v micromamba))
ROCM := $(if $(HAVE_ROCM),,$(if $(CAN_BRING_ROCM),.venv/rocm/installed))

# It brings pycuda too, which pip would have to build against a CUDA toolkit.
PYCUDA := $(if $(CAN_BRING_ROCM),.venv/pycuda/installed)

# The report's page is tested in Chromium. As root on Debian, as in a container, apt brings it.
HAVE_CHROMIUM := $(shell command -v chromium || command -v chromium-browser)
CHROMIUM := $(if $(HAVE_CHROMIUM),,$(and $(filter 0,$(shell id -u)),$(shell command -v apt-get),chromium))

# The tests check Tenstorrent's kernels against the headers in this wheel. tests/tt/headers.py reads the version.
TTNN_VERSION := 0.81.1
TT_HEADERS := .venv/ttnn-$(TTNN_VERSION)/unpacked

# The fake Metal is held to the metadata in this wheel. tests/doubles/metal/metadata.py reads the version.
PYOBJC_VERSION := 13.1
METAL_METADATA := .venv/pyobjc-$(PYOBJC_VERSION)/downloaded

# The tests check an export's Metal calls against Apple's metal-cpp, which this wheel ships.
METAL_CPP := .venv/metal-cpp/downloaded

.PHONY: demo chat test zig aarch64 installs lint format fuzz golden bench effects gpu peers pycuda tt against-triton choices chromium links clean

demo: .venv/extra-demo $(COMPILER) $(CLANG)
	$(BIN)/python examples/demo.py $(if $(IMAGE),"$$IMAGE")

PROMPT ?= Why is the sky blue?
unexport PROMPT # which make would expand
chat: export DSLC_PROMPT := $(value PROMPT)
chat: .venv/extra-llm $(COMPILER)
	@PYTHONPATH=examples $(BIN)/python -m llm $(ARGS) -- "$$DSLC_PROMPT"

# The downloads run beside the linters. Many tests start processes, which need the cached bytecode.
# They import little of what is installed, so pip compiles none of it.
test: export PIP_COMPILE := 0
test:
	@$(MAKE) --no-print-directory --jobs 4 lint .venv/peer-torch $(CHROMIUM) $(ROCM) $(PYCUDA) .venv/numpy-1/installed $(TT_HEADERS) $(METAL_METADATA) $(METAL_CPP)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto $(ARGS)

# The tests of the CPU's kernels again: compiled by zig's clang, and as Arm code under qemu.
CPU_TESTS := tests/cpu tests/library tests/test_examples.py
NO_SIMULATOR := not -sim
zig: .venv/extra-dev
	CXX="$$(echo "$(CURDIR)"/.venv/lib/python3*/site-packages/ziglang/zig) c++" PYTHONDONTWRITEBYTECODE= \
		$(BIN)/pytest -n auto -k "$(NO_SIMULATOR)" $(or $(ARGS),$(CPU_TESTS) tests/language tests/fusion tests/api tests/runtime/test_signals.py)

aarch64: .venv/aarch64/installed links
	tools/aarch64.sh -n auto -k "$(NO_SIMULATOR) and not random" $(or $(ARGS),$(CPU_TESTS))

# The README's first example in new environments: from a wheel and from git, with and without a system compiler.
installs: .venv/extra-dev
	$(BIN)/pytest -m installs tests/test_packaging.py

lint: .venv/extra-dev links
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=build $(BIN)/lint-imports

format: .venv/extra-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

fuzz: .venv/extra-dev
	$(BIN)/python tools/fuzz.py --kernels 2000
	$(BIN)/python tools/fuzz.py --kernels 500 -d tt-sim -d tt-sim:blackhole --options '{"float": "f32", "floats": true}'
	$(BIN)/python tools/huge_arrays.py
	for kind in python arguments examples ir; do PYTHONPATH=tests:examples $(BIN)/python -m robustness.trials $$kind 120 || exit; done

golden: .venv/extra-dev
	$(BIN)/pytest tests/test_golden.py --update-golden

# `make bench PEERS=` leaves only NumPy and Numba, and so installs far less. Inductor is torch.compile.
PEERS ?= torch,inductor,taichi,warp,halide,opencv
comma := ,
MORE_PEERS := $(filter-out dslc numpy numba,$(subst $(comma), ,$(PEERS)))
PACKAGE_torch := torch==2.13.0
PACKAGE_inductor := $(PACKAGE_torch)
PACKAGE_taichi := taichi
PACKAGE_warp := warp-lang
PACKAGE_halide := halide
PACKAGE_opencv := opencv-python-headless
PACKAGE_transformers := transformers
PACKAGE_triton := triton==3.9.0
BENCH := $(BIN)/python benchmarks/run.py --peers dslc,numpy,numba$(if $(MORE_PEERS),$(comma)$(PEERS))
# conda-forge's, unless you name one or more builds of your own.
LLAMA_BENCH ?= $(if $(CAN_BRING_ROCM),.venv/llama/bin/llama-bench)

unexport OPENBLAS_CORETYPE # it would pin NumPy to older kernels
bench: .venv/extra-bench .venv/extra-llm $(COMPILER) $(CLANG) $(MORE_PEERS:%=.venv/peer-%) $(LLAMA_BENCH)
	@$(BENCH) $(ARGS)
	@echo
	@$(BIN)/python benchmarks/limits.py
	@echo
	@$(BENCH) --sizes
	@echo
	@$(BENCH) --avx2 --rounds 4
	@echo
	@PYTHONPATH=examples $(BIN)/python benchmarks/language_model.py $(LLAMA_BENCH)
	@echo
	@$(BIN)/python benchmarks/run.py --startup
	@echo
	@$(BIN)/python benchmarks/simulators.py
	@echo
	@$(BIN)/python benchmarks/expressions.py
	@echo
	@$(BIN)/python benchmarks/products.py

effects: .venv/extra-dev $(ROCM)
	@PYTHONPATH=benchmarks $(BIN)/python -m effects

# On an NVIDIA, AMD or Apple GPU: the device's tests, the fuzzer and the benchmark. With none, try ARGS=--double=cuda.
# PyTorch brings Triton, and PyPI's is not for ROCm. A peer that does not install is only a dash in the tables.
IS_MAC := $(filter Darwin,$(shell uname -s))
GPU_PEERS ?= $(if $(IS_MAC),torch,$(if $(shell command -v nvidia-smi),torch cupy))
PACKAGE_cupy := "cupy-cuda13x[ctk]"
gpu: .venv/extra-dev $(if $(IS_MAC),.venv/extra-metal)
	-@$(if $(GPU_PEERS),$(MAKE) --no-print-directory --keep-going $(GPU_PEERS:%=.venv/peer-%) >&2)
	@$(BIN)/python benchmarks/on_gpu.py $(ARGS)

# Checks that benchmark's PyTorch and Triton code, with no GPU, and the language model against transformers.
# They take several GB.
peers: .venv/extra-dev .venv/peer-torch .venv/peer-triton .venv/peer-transformers
	TRITON_INTERPRET=1 $(BIN)/pytest -m peers tests/test_gpu_peers.py tests/test_llm.py

# The real pycuda, over a stand-in for NVIDIA's driver. `make test` does this too.
pycuda: .venv/extra-dev $(PYCUDA)
	$(BIN)/pytest --double pycuda tests/drivers tests/test_examples.py

# Wherever ttnn finds a card or a simulator. It needs Python 3.12, whose own ttnn is used if it has one.
TT_PYTHON ?= python3.12
TESTS ?= tests
tt: .venv/tt/installed
	.venv/tt/bin/python -P -m pytest --device tt --timeout 3600 $(TESTS)

# Machine code only, so it needs no GPU. Triton takes 1 GB.
against-triton: .venv/extra-dev $(ROCM) .venv/peer-triton
	@$(BIN)/python benchmarks/against_triton.py
	@echo
	@$(BIN)/python benchmarks/products_against_triton.py

PACKAGE_heuristics := nvidia-matmul-heuristics==0.1.0.27
choices: .venv/extra-dev $(ROCM) .venv/peer-heuristics
	@$(BIN)/python benchmarks/product_choices.py

# The package in its installed shape, for mypy, import-linter and editors.
links:
	@mkdir -p build/dslc
	@find build/dslc -maxdepth 1 -type l ! -exec test -e {} \; -delete
	@for path in $(LAYERS) $(filter-out %/__pycache__,$(wildcard api/*)); do \
		test -e build/dslc/$${path#api/} || ln -s ../../$$path build/dslc/; \
	done

clean:
	rm -rf build dist out *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dslc needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/extra-%: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[$*]"
	@touch $@

# If this fails, the tests that need hiprtc say so, and the rest still run.
.venv/rocm/installed: | $(BIN)/python
	rm -rf $(@D)
	-micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge \
		hip-runtime-amd=6.3.3 && touch $@

.venv/pycuda/installed: | $(BIN)/python
	rm -rf $(@D)
	-micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge \
		pycuda python=$$($(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")') && touch $@

.venv/llama/bin/llama-bench: | $(BIN)/python
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/llama" --override-channels --channel conda-forge \
		"llama.cpp=*=cpu*"

.venv/aarch64/installed: | .venv/extra-dev
	@command -v qemu-aarch64 >/dev/null || { echo "install qemu-user, for qemu-aarch64" >&2; exit 1; }
	rm -rf $(@D)
	CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --no-pyc --platform linux-aarch64 \
		--prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge python=3.11 libstdcxx sysroot_linux-aarch64=2.28
	$(PIP) --target $(@D)/lib/python3.11/site-packages --python-version 3.11 --only-binary :all: \
		--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
		numpy ml_dtypes lark jinja2 click rich platformdirs greenlet pyelftools \
		scipy mpmath hypothesis gguf pytest pytest-timeout pytest-xdist
	@touch $@

chromium:
	-apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null

# The same goes for these. Nothing of the wheel runs, so it need not suit this Python or this machine.
$(TT_HEADERS): | .venv/extra-dev
	rm -rf $(@D)
	-$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--python-version 3.12 --platform manylinux_2_34_x86_64 --dest $(@D) ttnn==$(TTNN_VERSION) \
		&& $(BIN)/python tools/unpack_headers.py $(@D) && touch $@

$(METAL_METADATA): | .venv/extra-dev
	-$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--python-version 3.11 --platform macosx_11_0_universal2 --dest $(@D) \
		pyobjc-framework-Metal==$(PYOBJC_VERSION) && touch $@

$(METAL_CPP): | .venv/extra-dev
	-$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--python-version 3.11 --platform macosx_14_0_arm64 --dest $(@D) mlx-metal==0.32.4 && touch $@

# ttnn needs NumPy 1, under which kernels must mean the same.
.venv/numpy-1/installed: | .venv/extra-dev
	-$(PIP) --upgrade --only-binary :all: --target $(@D) numpy==1.26.4 ml_dtypes==0.5.4 && touch $@

.venv/tt/installed: pyproject.toml
	$(TT_PYTHON) -m venv --system-site-packages $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[dev,tt]"
	@touch $@

.venv/peer-torch: | .venv/extra-dev # two pips at once could each install what both need
.venv/peer-%: | $(BIN)/python
	$(PIP) $(or $(PACKAGE_$*),$(error no peer is called $*: choose from torch inductor taichi warp halide opencv))
	@touch $@
