# Each TFX line is pinned for one Python. None has wheels for 3.14 or later.
PYTHON_FOR_1.21 := $(file < .python-version)
PYTHON_FOR_1.16 := 3.11

# TFX 1.21's wheels need glibc 2.39 (Debian 13, Ubuntu 24.04). TFX 1.16 installs elsewhere.
ifndef TFX
TFX := $(shell $(or $(PYTHON),python$(PYTHON_FOR_1.21)) -c "import os, sys; \
	glibc = tuple(map(int, os.confstr('CS_GNU_LIBC_VERSION').split()[1].split('.')[:2])); \
	sys.exit(glibc < (2, 39) or not sys.version.startswith('$(PYTHON_FOR_1.21).'))" 2>/dev/null && echo 1.21 || echo 1.16)
endif
PYTHON_VERSION := $(PYTHON_FOR_$(TFX))
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv

BIN := $(VENV)/bin
UV := .tools/uv/bin/uv
JOB_SERVERS := .tools/job-servers
INSTALLED := $(VENV)/installed-tfx-$(TFX)
REQUIRE_PYTHON := @$(PYTHON) -V 2>/dev/null | grep -qF ' $(PYTHON_VERSION).' || \
	{ echo 'TFX $(TFX) needs Python $(PYTHON_VERSION). Set PYTHON=/path/to/python$(PYTHON_VERSION).' >&2; exit 1; }

# Google's clients would otherwise look for a cloud metadata server.
export NO_GCE_CHECK := true

.PHONY: install demo test test-tft test-runners lint bench bench-interfaces constraints json-schema

install: $(INSTALLED)

# uv, because TFX 1.16 runs on Python 3.11 but declares that it does not, and pip believes it.
$(UV):
	$(REQUIRE_PYTHON)
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.1

$(INSTALLED): setup.py pyproject.toml constraints/tfx-$(TFX).txt | $(UV)
	$(REQUIRE_PYTHON)
	@rm -f $(BIN)/python $(BIN)/python3  # venv would keep the links to another Python
	$(PYTHON) -m venv --without-pip $(VENV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints/tfx-$(TFX).txt \
		--editable '.[tfx,dev]' pip setuptools wheel
	rm -f $(VENV)/installed-tfx-*
	touch $@

demo: install
	@$(BIN)/python -m pipelines.taxi.demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

test-tft: install
	$(BIN)/python tests/tft_suite.py $(ARGS)

# Needs Java 25 and Maven 3.10, and Go 1.27 for Prism. Where this user may, it runs in a network with only loopback.
test-runners: install $(JOB_SERVERS)/flink.classpath $(JOB_SERVERS)/spark.classpath $(JOB_SERVERS)/prism
	JOB_SERVERS=$(JOB_SERVERS) $(shell unshare --net true 2>/dev/null && echo tools/with-fake-gcs) \
		$(BIN)/python -m pytest -rs tests/runners $(ARGS)

$(JOB_SERVERS)/%.classpath: tools/job-servers.pom.xml
	mvn --batch-mode --quiet --file $< --activate-profiles $* dependency:build-classpath -Dmdep.outputFile=$(abspath $@)
	touch $@

# Debian's Go is too old to build Prism. Its tests then skip, by name.
$(JOB_SERVERS)/prism:
	-GOBIN=$(abspath $(JOB_SERVERS)) go install github.com/apache/beam/sdks/v2/go/cmd/prism@v2.79.0

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks.against_transform $(ARGS)
	$(BIN)/python -m benchmarks.against_table_tools
	$(BIN)/python -m benchmarks.against_itself

bench-interfaces: install
	$(BIN)/python -m benchmarks.scaling $(ARGS)
	$(BIN)/python -m benchmarks.steps
	$(BIN)/python -m benchmarks.tf_data
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.interfaces

constraints:
	sed -i '2,$$d' constraints/tfx-$(TFX).txt
	$(UV) pip freeze --quiet --python $(BIN)/python --exclude-editable --exclude pyfarmhash >> constraints/tfx-$(TFX).txt

json-schema: install
	$(BIN)/python -m tfx_remap.spec.json_schema > tfx_remap/spec.schema.json
