PYTHON ?= python3
BIN := .venv/bin
# Most installed modules are never imported, and compiling them is the slow part of an install.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check \
	-c constraints.txt
# A test that hangs prints its stacks and fails, and the others go on.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder \
	-o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test faults bench lint

demo: .venv/installed
	$(BIN)/hitl serve --demo $(if $(PORT),--port $(PORT))

# The second pass repeats the database tests on PostgreSQL.
test: .venv/installed-dev .venv/node/installed
	$(PYTEST)
	TEST_DATABASE=postgres $(PYTEST)

# `make test` runs a seeded sample of these.
faults: .venv/installed-dev
	FAULTS=all LONG=1 $(BIN)/pytest tests/faults --verbose

# `make bench ONLY="latency pages"` takes only those measures.
bench: .venv/installed-dev .venv/node/installed
	$(BIN)/python -m tests.benchmarks $(ONLY)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time takes a minute or two."
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed

# Real MCP servers and clients. Without npm, the tests that need them are skipped.
.venv/node/installed: tests/gateway/package.json | $(BIN)/python
	@mkdir -p $(@D) && cp $< $(@D)
	if command -v npm >/dev/null; then npm install --prefix $(@D) --silent --no-package-lock --ignore-scripts && touch $@; fi
