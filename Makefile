PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV ?= .venv
# TFX 1.21's wheels need glibc 2.39 (Debian 13, Ubuntu 24.04). TFX 1.16 installs elsewhere.
TFX ?= $(shell $(PYTHON) -c "import os; v = os.confstr('CS_GNU_LIBC_VERSION').split()[1].split('.'); \
	print('1.21' if tuple(map(int, v[:2])) >= (2, 39) else '1.16')")

BIN := $(VENV)/bin
UV := .tools/uv/bin/uv
INSTALLED := $(VENV)/installed-tfx-$(TFX)

# Google's clients would otherwise look for a cloud metadata server.
export NO_GCE_CHECK := true

.PHONY: install demo test lint bench bench-interfaces constraints json-schema

install: $(INSTALLED)

# uv, because TFX 1.16 runs on Python 3.11 but declares that it does not, and pip believes it.
$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.0

$(INSTALLED): setup.py constraints/tfx-$(TFX).txt | $(UV)
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info[:2] != (3, 11) and 'Python 3.11 is needed. Set PYTHON=/path/to/python3.11.')"
	$(PYTHON) -m venv --without-pip $(VENV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints/tfx-$(TFX).txt \
		--editable '.[tfx,dev]' pip setuptools wheel
	rm -f $(VENV)/installed-tfx-*
	touch $@

demo: install
	@$(BIN)/python -m pipelines.taxi.demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks.against_transform $(ARGS)
	$(BIN)/python -m benchmarks.tf_data
	$(BIN)/python -m benchmarks.serving

bench-interfaces: install
	$(BIN)/python -m benchmarks.scaling $(ARGS)
	$(BIN)/python -m benchmarks.steps
	$(BIN)/python -m benchmarks.interfaces

constraints:
	sed -i '2,$$d' constraints/tfx-$(TFX).txt
	$(UV) pip freeze --quiet --python $(BIN)/python --exclude-editable >> constraints/tfx-$(TFX).txt

json-schema: install
	$(BIN)/python -m tfx_remap.spec.json_schema > tfx_remap/spec.schema.json
