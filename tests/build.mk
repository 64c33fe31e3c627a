# `make test` installs what is missing; `make check` only builds and runs.
# FLAVOURED_PROGRAMS are built twice, plain and with sanitizers. TEST_PROGRAMS are built once.

PYTEST = $(OUT)/venv/bin/python -m pytest
JOBS := $(shell nproc)
# Every core, unless the user gave -j.
SUBMAKE_JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: test check flavour sanitized test-programs
test:
	tools/deps
	$(MAKE) $(SUBMAKE_JOBS) check

check: flavour sanitized test-programs
	CUDA_HOME='$(CUDA_HOME)' $(PYTEST) tests -n $(JOBS) $(PYTEST_FLAGS)

flavour: all $(FLAVOURED_PROGRAMS)

sanitized:
	$(MAKE) BUILD=$(OUT)/sanitize SANITIZE='$(SANITIZERS)' CFLAGS='-O1 -g' flavour

test-programs: $(TEST_PROGRAMS)
