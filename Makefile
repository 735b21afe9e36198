PYTHON ?= python3
BIN := .venv/bin
# Most installed modules are never imported, and compiling them is the slow part of an install.
QUICKLY := --quiet --no-compile --disable-pip-version-check
INSTALL := $(BIN)/python -m pip install $(QUICKLY) -c constraints.txt
# The client's adapters each get an environment: OpenAI's package is named `agents`, as ours is.
FRAMEWORKS := langchain openai_agents pydantic_ai
FRAMEWORK_VENVS := $(FRAMEWORKS:%=.venv/frameworks/%/installed)
# The oldest Python that the client supports, if there is one. The variable is for pyenv's shims.
CLIENT_PYTHON ?= $(shell PYENV_VERSION=3.10 python3.10 -c 'import sys; print(sys.executable)' \
	2>/dev/null || echo $(BIN)/python)
# Aegra needs Python 3.12 or later.
AEGRA_PYTHON ?= $(shell for version in 3.12 3.13 3.14; do PYENV_VERSION=$$version \
	python$$version -c 'import sys; print(sys.executable)' 2>/dev/null && break; done)
CLIENT_MYPY := cd client && ../$(BIN)/mypy
# A test that hangs prints its stacks and fails, and the others go on.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder \
	-o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test faults bench lint lint-client frameworks

demo: .venv/installed
	$(BIN)/hitl serve --demo $(if $(PORT),--port $(PORT))

# The second pass repeats the database tests on PostgreSQL.
test: .venv/installed-dev .venv/node/installed .venv/mcp1/installed .venv/aegra/installed frameworks
	$(PYTEST)
	TEST_DATABASE=postgres $(PYTEST)

# `make test` runs a seeded sample of these.
faults: .venv/installed-dev
	FAULTS=all LONG=1 $(BIN)/pytest tests/faults --verbose

# `make bench ONLY="latency pages"` takes only those measures.
bench: .venv/installed-dev .venv/node/installed .venv/aegra/installed
	$(BIN)/python -m tests.benchmarks $(ONLY)

lint: .venv/installed-dev lint-client
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

lint-client: .venv/installed-dev frameworks
	$(CLIENT_MYPY) src $(FRAMEWORKS:%=--exclude %)
	for name in $(FRAMEWORKS); do \
		venv=../.venv/frameworks/$$name; \
		($(CLIENT_MYPY) --python-executable $$venv/bin/python --cache-dir $$venv/mypy \
			src/hitl_client/$$name*) || exit 1; \
	done

frameworks: | $(BIN)/python
	@$(MAKE) --no-print-directory --silent --jobs 3 $(FRAMEWORK_VENVS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time takes a minute or two."
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml client/pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]' -e ./client
	@touch $@ .venv/installed

.venv/frameworks/%/installed: client/pyproject.toml client/constraints.txt | $(BIN)/python
	$(CLIENT_PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D)/bin/python install $(QUICKLY) -c client/constraints.txt \
		-e './client[$(subst _,-,$*)]' $(if $(filter langchain,$*),langgraph-checkpoint-sqlite)
	@touch $@

# Version 1 of the MCP SDK, whose client gives up on a request without saying so.
.venv/mcp1/installed: tests/gateway/constraints.txt | $(BIN)/python
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D)/bin/python install $(QUICKLY) -c $< mcp
	@touch $@

# Another LangGraph server, to compare with and to attach to. Without it, those tests are skipped.
.venv/aegra/installed: tests/protocol/constraints.txt | $(BIN)/python
	if [ -n "$(AEGRA_PYTHON)" ]; then $(AEGRA_PYTHON) -m venv --clear --without-pip $(@D) && \
		$(BIN)/python -m pip --python $(@D)/bin/python install $(QUICKLY) -c $< aegra-api setuptools && \
		touch $@; fi

# Real MCP and LangGraph clients, and MCP servers. Without npm, the tests that need them are skipped.
.venv/node/installed: tests/package.json | $(BIN)/python
	@mkdir -p $(@D) && cp $< $(@D)
	if command -v npm >/dev/null; then npm install --prefix $(@D) --silent --no-package-lock --ignore-scripts && touch $@; fi
