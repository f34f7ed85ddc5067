# The usual tasks. CMake does the building; CMAKE_FLAGS passes options to it, as CTEST_FLAGS and PYTEST_FLAGS
# do to the test runners.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
DEMO_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))

# Instrumented code is built with -O1, and runs the tests in which it has a part.
CHECKED_FLAGS = -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG='-O1 -g1'
CHECKED_TESTS = not slow and not real_model and not unsanitized
SANITIZE_BUILD = $(BUILD)-sanitize
SANITIZE_FLAGS = -DDNK_SANITIZE=address,undefined $(CHECKED_FLAGS)
THREADS_BUILD = $(BUILD)-threads
THREADS_FLAGS = -DDNK_SANITIZE=thread $(CHECKED_FLAGS) -DDNK_BUILD_JAVA=OFF
COVERAGE_BUILD = $(BUILD)-coverage
COVERAGE_FLAGS = -DCMAKE_C_FLAGS='--coverage -fprofile-update=single' $(CHECKED_FLAGS) -DDNK_BUILD_JAVA=OFF
ARM_BUILD = $(BUILD)-arm
ARM_FLAGS = -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64-linux-gnu.cmake -DCMAKE_C_FLAGS_RELEASE=-O2 -DDNK_BUILD_TOOLS=OFF \
            -DDNK_BUILD_TESTS=ON -DDNK_OPENCL_INCLUDE_DIR=OFF -DDNK_ORT_INCLUDE_DIR=OFF \
            -DDNK_HOST_LOGITS="$(HOST_LOGITS)" --log-level=ERROR
FUZZ_BUILD = $(BUILD)-fuzz
FUZZ_FLAGS = -DCMAKE_C_COMPILER=clang -DDNK_FUZZ=ON $(SANITIZE_FLAGS) -DDNK_BUILD_TESTS=ON -DDNK_BUILD_JAVA=OFF \
             -DDNK_OPENCL_INCLUDE_DIR=OFF -DDNK_ORT_INCLUDE_DIR=OFF --log-level=ERROR
HOST_LOGITS = $(if $(filter /%,$(firstword $(BUILD))),,$(CURDIR)/)$(BUILD)/tiny_logits.f32
MAKEFLAGS += --no-print-directory

# CMake reads these two only for a new build folder.
ifneq ($(shell command -v ninja),)
export CMAKE_GENERATOR ?= Ninja
endif
ifneq ($(shell command -v ccache),)
export CMAKE_C_COMPILER_LAUNCHER ?= ccache
endif

# With relative paths, the builds that the tests make in other folders hit the same entries of ccache. Only under Ninja
# does the compiler run in the folder from which those paths are read.
ifeq ($(CMAKE_GENERATOR),Ninja)
export CCACHE_BASEDIR ?= $(CURDIR)
endif

# $(call configure,FOLDER,OPTIONS) and $(call build,FOLDER,OPTIONS)
configure = cmake -S . -B "$1" --log-level=WARNING $2 $(CMAKE_FLAGS)
build = $(call configure,$1,$2) && cmake --build "$1" --parallel $(JOBS)

# $(call test,FOLDER,OPTIONS,PYTEST_MARKERS)
define test
scripts/install_packages.sh build test
$(call build,$1,-DDNK_BUILD_TESTS=ON $2)
cd "$1" && ctest --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)
DUNNOCK_BUILD="$1" scripts/venv.sh pytest -q --numprocesses $(JOBS) --dist loadfile -m "$3" $(PYTEST_FLAGS)
endef

.PHONY: all demo test test-arm test-full test-sanitize test-threads coverage fuzz lint format install clean
.NOTPARALLEL:

all:
	$(call build,$(BUILD))

demo:
	scripts/install_packages.sh build
	$(call build,$(BUILD))
	"$(BUILD)/dunnock" run $(DEMO_MODEL) "Why is the sky blue?"

test:
	$(call test,$(BUILD),,not slow)

test-arm:
	scripts/install_packages.sh build test arm
	$(call build,$(BUILD),-DDNK_BUILD_TESTS=ON) --target tiny_logits
	"$(BUILD)/tests/tiny_logits" "$(HOST_LOGITS)"
	$(call build,$(ARM_BUILD),$(ARM_FLAGS)) --target test_kernels test_backends tiny_logits
	cd "$(ARM_BUILD)" && ctest --parallel $(JOBS) --output-on-failure --no-tests=error --tests-regex '^arm_'

test-full:
	scripts/install_packages.sh build web peers
	$(call test,$(BUILD))

test-sanitize:
	$(call test,$(SANITIZE_BUILD),$(SANITIZE_FLAGS),$(CHECKED_TESTS))

test-threads:
	$(call test,$(THREADS_BUILD),$(THREADS_FLAGS),$(CHECKED_TESTS))

coverage:
	[ ! -d "$(COVERAGE_BUILD)" ] || find "$(COVERAGE_BUILD)" -name '*.gcda' -delete
	$(call test,$(COVERAGE_BUILD),$(COVERAGE_FLAGS),$(CHECKED_TESTS))
	scripts/venv.sh python scripts/line_coverage.py "$(COVERAGE_BUILD)"

fuzz:
	scripts/install_packages.sh build test fuzz
	$(call build,$(FUZZ_BUILD),$(FUZZ_FLAGS)) --target write_seed $(addprefix fuzz_,$(FUZZ_TARGETS))
	scripts/venv.sh python tests/fuzz/seeds.py "$(FUZZ_BUILD)" $(FUZZ_TARGETS)
	tests/fuzz/run.sh "$(FUZZ_BUILD)" $(FUZZ_SECONDS) $(FUZZ_TARGETS)

lint:
	scripts/install_packages.sh build test lint arm
	$(call configure,$(BUILD),-DDNK_BUILD_TESTS=ON)
	$(call configure,$(ARM_BUILD),$(ARM_FLAGS))
	scripts/venv.sh python scripts/lint.py --build "$(BUILD)" --arm-build "$(ARM_BUILD)" --jobs $(JOBS)

format:
	scripts/install_packages.sh lint
	scripts/venv.sh python scripts/lint.py --format

# Zsh and sh leave the tilde in PREFIX=~/DIR.
install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX:~/%=$(HOME)/%)"

clean:
	rm -rf "$(BUILD)" "$(SANITIZE_BUILD)" "$(THREADS_BUILD)" "$(COVERAGE_BUILD)" "$(ARM_BUILD)" "$(FUZZ_BUILD)"
