# Every target installs the packages that it lacks. Those that start containers need root, and ask
# for it through sudo.
ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=PATH,CI)
PREFIX ?= /usr/local
PYTHON := /usr/bin/python3 -B

.PHONY: all sanitized run test test-long test-vm test-cluster lint format bench fuzz image \
	install package clean

all: build/build.ninja
	@ninja -C build knap

sanitized: build/sanitize/build.ninja
	@ninja -C build/sanitize knap

build/build.ninja:
	@scripts/install build
	cmake -G Ninja -B build

build/sanitize/build.ninja:
	@scripts/install build
	cmake -G Ninja -B build/sanitize -DKNAP_SANITIZE=ON

build/hello.tar: examples/hello/hello.c examples/hello/build-image
	examples/hello/build-image $@

run: all
	@scripts/install run
	@$(MAKE) --no-print-directory build/hello.tar
	@$(ROOT) scripts/run-hello

test: all sanitized
	@scripts/install run test kubectl tools
	@ninja -C build unit
	@ninja -C build/sanitize unit
	$(ROOT) $(PYTHON) tests/run.py build build/sanitize

test-long: all
	@scripts/install run test kubectl tools
	@ninja -C build fuzz_corpus_test simulation_faults_test
	KNAP_LONG=1 build/tests/unit/fuzz_corpus_test
	KNAP_LONG=1 build/tests/unit/simulation_faults_test
	$(ROOT) env KNAP_LONG=1 $(PYTHON) -m pytest -m long tests/e2e

test-vm: package
	@scripts/install run test vm
	@$(MAKE) --no-print-directory build/hello.tar
	$(ROOT) tests/vm/run

test-cluster: all
	@scripts/install run test kubectl tools cluster
	$(ROOT) tests/cluster/run test

lint:
	@scripts/install build test lint
	scripts/lint

format:
	@scripts/install lint
	git ls-files -z '*.c' '*.h' | xargs -0 clang-format -i

bench: all
	@scripts/install run test bench kubectl cluster
	@$(MAKE) --no-print-directory build/hello.tar
	@ninja -C build lone_gateway
	$(ROOT) $(PYTHON) bench/run.py; status=$$?; $(ROOT) $(PYTHON) bench/kube.py && exit $$status

fuzz:
	@scripts/install build fuzz
	tests/fuzz/run

image: all
	@scripts/install run
	packaging/build-image build/knap build/knap-image.tar

install: all
	packaging/install-files build/knap '$(PREFIX)' '$(DESTDIR)'

package: all
	@scripts/install package
	@packaging/build-deb build/knap build/knap.deb

clean:
	$(ROOT) rm -rf build
