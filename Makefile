# make           build/naiad and libnaiad
# make demo      compile a matmul, run it and check it
# make test      every test, those for a GPU too if there is one
# make sanitize  the C tests under ASan and UBSan, and the threaded ones under TSan
# make lint      clang-format, clang-tidy, ruff and mypy; `make format` applies the formatters
# make fuzz      each fuzzer for FUZZ_SECONDS, or one: fuzz-source, fuzz-ir, ... (needs clang)
# make random    compare the targets on KERNELS random kernels
# make random-card  the same on the card alone, for at most CARD_SECONDS
# make corpus    record what the benchmarks, the random kernels and the tests compile
# make ptx-diff  list what commit OLD and the working tree (or commit NEW) compile differently in that corpus
# make install   under PREFIX
#
# Python packages that are missing, CMake among them, go into .venv.

BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
FUZZ_SECONDS ?= 600
KERNELS ?= 20000
CARD_SECONDS ?= 400
CORPUS ?= $(BUILD)/corpus
CORPUS_SOURCES ?= benchmarks generated tests
OLD ?= HEAD
MAKEFLAGS += --no-print-directory

ifeq ($(shell command -v cmake),)
export PATH := $(abspath $(VENV))/bin:$(PATH)
NEED_CMAKE := $(VENV)/bin/cmake
endif

# An older PyTorch than that of tests/requirements.txt serves only beside a card, whose driver it is known to suit.
HAS_TEST_PACKAGES = import importlib.metadata as m, importlib.util as u, shutil, sys; \
	all(map(u.find_spec, ["numpy", "pytest", "scikit_build_core", "torch"])) \
	and ("torch==" + m.version("torch").split("+")[0] in open("tests/requirements.txt").read().split() \
		or shutil.which("nvidia-smi")) and print(sys.executable)
TEST_PYTHON := $(or $(shell $(PYTHON) -c '$(HAS_TEST_PACKAGES)' 2>/dev/null),$(abspath $(VENV))/bin/python)
NEED_TEST_PACKAGES := $(if $(findstring $(abspath $(VENV))/bin/python,$(TEST_PYTHON)),$(VENV)/test-packages)

C_FILES = $(shell find include src python tests examples tools -name '*.[ch]')
FUZZERS = $(patsubst tests/fuzz/fuzz_%.c,fuzz-%,$(wildcard tests/fuzz/fuzz_*.c))
WITH_PYTHON = -DNAIAD_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(TEST_PYTHON)"

# $(call build,DIRECTORY,OPTIONS,TARGETS)
build = cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_OPTIONS) && cmake --build $(1) -j $(JOBS) --target $(3)
# $(call sanitizers,LIST)
sanitizers = -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 "-DNAIAD_SANITIZE=$(1)"
# $(call ctest,DIRECTORY,OPTIONS)
ctest = cd $(1) && ctest -j $(JOBS) --output-on-failure --no-tests=error $(2)
# $(call replay_of,COMMIT,C COMPILER)
replay_of = $(BUILD)/commits/$(shell git rev-parse --short=12 "$(1)^{commit}")-$(or $(2),cc)/build/replay

.PHONY: all demo test test-packages cuda-tools random random-card corpus ptx-diff sanitize fuzz $(FUZZERS) lint format install clean
.NOTPARALLEL:

all: $(NEED_CMAKE)
	$(call build,$(BUILD),,naiad naiad_shared)

demo: $(NEED_CMAKE)
	$(call build,$(BUILD),,example_matmul)
	$(BUILD)/examples/example_matmul examples/matmul.py

test: $(NEED_CMAKE) test-packages
	$(call build,$(BUILD),$(WITH_PYTHON),all)
	$(call ctest,$(BUILD))
	NAIAD_TEST_BUILD="$(abspath $(BUILD))" PYTHONPATH="$(CURDIR)/python" "$(TEST_PYTHON)" -m pytest tests/python

test-packages: $(NEED_TEST_PACKAGES)

cuda-tools: $(VENV)/cuda/installed

random-card: RANDOM_OPTIONS = --card --seconds $(CARD_SECONDS)
random random-card: $(NEED_CMAKE) test-packages
	$(call build,$(BUILD),$(WITH_PYTHON),naiad_python naiad_audit)
	NAIAD_TEST_BUILD="$(abspath $(BUILD))" PYTHONPATH="$(CURDIR)/python:$(CURDIR)/tests/python" "$(TEST_PYTHON)" \
		-m random_kernels --count $(KERNELS) --jobs $(JOBS) --save $(BUILD)/random-kernels $(RANDOM_OPTIONS)

corpus: $(NEED_CMAKE) test-packages
	$(call build,$(BUILD),$(WITH_PYTHON),all)
	set -e; for source in $(CORPUS_SOURCES); do rm -rf "$(CORPUS)/$$source"; \
		NAIAD_TEST_BUILD="$(abspath $(BUILD))" PYTHONPATH="$(CURDIR)/python" "$(TEST_PYTHON)" \
		-m naiad tests/corpus/record.py $$source "$(CORPUS)/$$source"; done

ptx-diff: OLD_REPLAY = $(call replay_of,$(OLD),$(OLD_CC))
ptx-diff: NEW_REPLAY = $(if $(NEW),$(call replay_of,$(NEW)),$(BUILD)/replay)
ptx-diff: $(NEED_CMAKE)
	$(if $(wildcard $(CORPUS)),,$(MAKE) corpus)
	$(MAKE) $(OLD_REPLAY)
	$(if $(NEW),$(MAKE) $(NEW_REPLAY),$(call build,$(BUILD),,replay))
	rm -rf $(BUILD)/ptx-diff
	$(PYTHON) tests/corpus/compare.py "$(CORPUS)" $(OLD_REPLAY) $(NEW_REPLAY) --save $(BUILD)/ptx-diff

# The folder is named COMMIT-COMPILER.
$(BUILD)/commits/%/build/replay:
	mkdir -p $(BUILD)/commits/$*
	git archive $(firstword $(subst -, ,$*)) | tar -x -C $(BUILD)/commits/$*
	cd $(BUILD)/commits/$* && $(call build,build,-DCMAKE_C_COMPILER=$(shell echo $* | cut -d- -f2-),replay)

sanitize: $(NEED_CMAKE)
	$(call build,$(BUILD)-asan,$(call sanitizers,address;undefined),all)
	$(call ctest,$(BUILD)-asan)
	$(call build,$(BUILD)-tsan,$(call sanitizers,thread),test_threads)
	$(call ctest,$(BUILD)-tsan,-R test_threads)

fuzz: $(FUZZERS)

$(FUZZERS): fuzz-%: all
	$(call build,$(BUILD)-fuzz,-DCMAKE_C_COMPILER=clang $(call sanitizers,address;undefined;fuzzer-no-link),fuzz_$*)
	tests/fuzz/run $(BUILD)-fuzz $(BUILD)/naiad $* $(FUZZ_SECONDS)

lint: $(NEED_CMAKE) $(VENV)/lint-packages test-packages
	clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(call build,$(BUILD),$(WITH_PYTHON),example_ahead_of_time)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy --quiet -p $(BUILD) 2>&1 \
		--extra-arg=-fno-caret-diagnostics

format: $(VENV)/lint-packages
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format .

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-tsan $(BUILD)-fuzz python/naiad/*.so

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/bin/cmake: | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q cmake

$(VENV)/test-packages: tests/requirements.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -r $< && touch $@

$(VENV)/lint-packages: .ci/requirements.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -r $< && touch $@

# In a folder of their own, since PyTorch asks for other versions.
$(VENV)/cuda/installed: .ci/cuda-requirements.txt | $(VENV)/bin/pip
	rm -rf $(@D) && $(VENV)/bin/pip install -q --no-deps --target $(@D) -r $< && touch $@
