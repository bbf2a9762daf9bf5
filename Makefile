PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test quick lint bench install

run: install
	$(BIN)/benchsys run $(ARGS)

# Hundreds of processes import benchsys: under PYTHONDONTWRITEBYTECODE each would compile it.
test: install
	$(BIN)/python -m compileall -q benchsys dashboards jobs migrations
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

quick:
	$(MAKE) test ARGS="-m 'not slow' $(ARGS)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[peers]'
	$(BIN)/python tests/perf/main.py $(ARGS)

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
