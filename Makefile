PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# More than the cores, as lab tests often wait for a host.
WORKERS ?= $(shell echo $$(( $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 2 )))
PYTEST = $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: install lab docs lint unit test test-all demo picture bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "Hostler needs Python 3.11 or newer. Name one with: make PYTHON=python3.11 $(MAKECMDGOALS)" >&2; exit 1; }
	@echo "Installing with pip, into .venv: Hostler, its dependencies and its development tools"
	@if ! $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
	  package=$$($(PYTHON) -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])'); \
	  if [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then \
	    echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: sudo apt-get install $$package" >&2; \
	    exit 1; \
	  fi; \
	  echo "Installing with apt, to make .venv: $$package"; \
	  apt-get update -qq; \
	  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $$package; \
	fi
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

lab: install
	@PYTHONPATH=tests $(BIN)/python -m lab.install

docs: install
	@PYTHONPATH=tests $(BIN)/python -m generated_docs

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

unit: install
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/unit -m 'not long'

test: lab lint
	$(PYTEST) -m 'not long'

test-all: lab lint
	$(PYTEST)

demo: lab
	@$(BIN)/python tests/demo.py

picture: lab
	@$(BIN)/python tests/picture.py

bench: lab
	PYTHONPATH=tests:. $(BIN)/python -m benchmarks
