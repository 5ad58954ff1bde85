# The front door to the CMake build. Each target first installs what it needs and lacks.
JOBS ?= $(shell nproc)
VENV := .venv/bin
C_FILES = $(shell find src include runner tests bench -name '*.[ch]' | sort)
export CMAKE_GENERATOR ?= Ninja

.PHONY: all install wheel demo test fuzz bench bench-faults lint clean
.NOTPARALLEL:

all:
	@tools/setup.sh build
	@cmake -S . -B build $(if $(CI),-DOPBLAME_WERROR=ON) >/dev/null
	@cmake --build build -j $(JOBS)

PREFIX ?= /usr/local
install: all
	cmake --install build --prefix "$(PREFIX)"

wheel: all
	@tools/setup.sh wheel
	@tools/wheel.sh build dist

demo: all
	@tools/setup.sh demo
	@$(VENV)/python tools/demo.py build/opblame build/demo

CONFIGURE_CHECKED := cmake -S . -B build-san -DOPBLAME_SANITIZE=ON -DOPBLAME_TESTS=ON

test: all
	@tools/setup.sh test
	@tools/setup_gpu.sh
	@tools/setup_arm.sh
	@tools/setup_torch.sh
	@$(CONFIGURE_CHECKED) >/dev/null
	cmake --build build-san -j $(JOBS)
	ctest --test-dir build-san -j $(JOBS) --output-on-failure
	OPBLAME="$$PWD/build-san/opblame" $(VENV)/python -m pytest -q -n $(JOBS) $(PYTEST_ARGS)

FUZZ_SECONDS ?= 600
fuzz: all
	@tools/setup.sh fuzz
	@cmake -S . -B build-fuzz -DOPBLAME_SANITIZE=ON -DOPBLAME_TESTS=ON -DCMAKE_C_COMPILER=clang \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="-O1 -w -fsanitize=fuzzer-no-link" >/dev/null
	cmake --build build-fuzz -j $(JOBS) --target fuzzers
	$(VENV)/python tests/fuzz/fuzzing.py build-fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: all
	@tools/setup.sh bench
	@cmake --build build -j $(JOBS) --target oracle_speed_driver
	$(VENV)/python -m bench.speed $(BENCH_ARGS)

bench-faults: all
	@tools/setup.sh demo
	$(VENV)/python -m bench $(BENCH_ARGS)

lint:
	@tools/setup.sh lint
	@$(CONFIGURE_CHECKED) >/dev/null
	@cmake --build build-san --target onnx_proto >/dev/null
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/ruff format --check .
	$(VENV)/ruff check .
	$(VENV)/mypy $(shell find runner src tools -name '*.py' | sort)
	$(VENV)/mypy bench
	$(VENV)/mypy python/opblame
	$(VENV)/python tools/check_layers.py
	@echo clang-tidy; echo $(filter-out bench/%,$(filter %.c,$(C_FILES))) | xargs -n 4 -P $(JOBS) clang-tidy -p build-san --quiet
	@clang-tidy --quiet bench/delegate.c -- -D_GNU_SOURCE '-DSOURCE_ROOT="."'

include runner/cross/targets.mk

clean:
	rm -rf build build-san build-fuzz dist
